from smgp.executors import HWExecutor, SoftwareExecutor

__all__ = ["HWExecutor", "SoftwareExecutor"]
