"""The meaning of every instruction in plain NumPy, the `model` device, and the diff against it."""
