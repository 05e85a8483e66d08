"""A virtual machine whose PCIe card is the compiled RTL, behind the real driver."""
