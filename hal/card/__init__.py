"""The host's side of the SMGPU card: its registers and commands, and a Device that speaks them."""
