"""The `cocotb` device: the exported Verilog as a PCIe endpoint, behind a model of a root complex."""
