"""Facts about the machine that this process runs on."""

from __future__ import annotations

import psutil

from smgp.hal.memory_limits import require_memory

# Reading the limits takes as long as a small solve, and a process that lacks this much is lost anyway.
_UNCHECKED_BYTES = 64 << 20


def host_memory() -> int:
    """The machine's physical memory, in bytes."""
    return int(psutil.virtual_memory().total)


def require_host_memory(need: int, what: str, processes: int = 1) -> None:
    """As `memory_limits.require_memory`, but quick enough to precede every solve."""
    if need > _UNCHECKED_BYTES:
        require_memory(need, what, processes)
