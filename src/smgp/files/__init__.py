"""Reading graph files, and writing results."""
