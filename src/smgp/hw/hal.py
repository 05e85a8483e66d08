from smgp.hal import SMGPU_HAL

__all__ = ["SMGPU_HAL"]
