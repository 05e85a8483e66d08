"""An open /dev/smgpuN, and its ioctls by name. The structs come from the driver's own header."""

from __future__ import annotations

import fcntl
import re
from functools import cache
from importlib.resources import files
from typing import Any

from cffi import FFI

from smgp.hal.card import abi

_DIRECTIONS = {"W": 1, "R": 2, "WR": 3}


@cache
def ffi() -> Any:
    header = (files("smgp.driver") / "smgpu_ioctl.h").read_text()
    declared = FFI()
    declared.cdef("typedef uint32_t __u32; typedef uint64_t __u64;")
    declared.cdef("".join(re.findall(r"^struct .*?^};\n", header, re.MULTILINE | re.DOTALL)))
    return declared


@cache
def request_number(name: str) -> int:
    """As Linux's _IOC makes it on x86, Arm and RISC-V."""
    direction, struct, _ = abi.IOCTLS[name]
    size = int(ffi().sizeof(f"struct {struct}"))
    return _DIRECTIONS[direction] << 30 | size << 16 | abi.IOCTL_TYPE << 8 | list(abi.IOCTLS).index(name)


def ioctl(file: Any, name: str, /, **fields: int) -> Any:
    """The struct as the driver left it. A signal whose handler raises nothing does not end the call."""
    struct = ffi().new(f"struct {abi.IOCTLS[name].struct} *", fields)
    while True:
        try:
            fcntl.ioctl(file, request_number(name), ffi().buffer(struct))
        except InterruptedError:
            continue
        return struct
