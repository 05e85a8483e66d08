"""The instruction set, the Device contract, and the HAL and mapper above it."""

from smgp.hal.client import SMGPU_HAL
from smgp.hal.errors import (
    ClampWarning,
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    DeviceNotFoundError,
    DeviceTimeoutError,
)
from smgp.hal.formats import Format
from smgp.hal.isa import Engine, Flag, Irq, Op, Opcode
from smgp.hal.mapper import MemoryMapper

__all__ = [
    "SMGPU_HAL",
    "ClampWarning",
    "DeviceError",
    "DeviceFaultError",
    "DeviceMemoryError",
    "DeviceNotFoundError",
    "DeviceTimeoutError",
    "Engine",
    "Flag",
    "Format",
    "Irq",
    "MemoryMapper",
    "Op",
    "Opcode",
]
