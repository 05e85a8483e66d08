"""`optimize`: a plain function, run wherever it is fastest."""
