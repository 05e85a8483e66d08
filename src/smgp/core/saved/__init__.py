"""Files that hold a whole graph: our archive, which docs/files.md describes, and SMGP's JSON form."""

FORMAT, VERSION = "smgp-graph", 1
