from pathlib import Path

# These tests load and unload the module, so they run only where `smgp vm` has put it.
collect_ignore = [] if Path("/dev/smgp/smgpu_pci.ko").exists() else ["in_guest"]
