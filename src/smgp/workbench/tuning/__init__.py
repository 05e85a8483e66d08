"""`smgp tune`: searching configurations and judging proposals, on the validation and timing of the workbench."""
