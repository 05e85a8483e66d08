"""Graphs, and spectral methods on them."""
