"""CUDA and OpenCL devices: one set of kernels and launches over two thin runtimes."""
