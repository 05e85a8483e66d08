"""Spectral graph analysis and matmul on interchangeable devices."""

__version__ = "0.1.0"
