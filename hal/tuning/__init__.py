"""The configurations that `smgp tune` has found, and how they are stored and looked up."""
