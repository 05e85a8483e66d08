"""The kernel workbench: validating and timing kernels, and placing them on a measured roofline."""
