"""The RTL as a device: compiled, or under cocotb behind a PCIe root complex."""
