"""The SMGPU card, in Amaranth. `card.Card` is the top."""
