"""The multiplier lanes that all engines share, with their way to and from memory."""
