"""Whether a solve or a product fits in memory, on the host and on the device, which is asked before the work starts.

The figures are a little below the measured peaks, so that work which would fit is not refused.
"""

from __future__ import annotations

from collections.abc import Sequence

from smgp.executors.arrays.base import Arrays
from smgp.executors.arrays.device import DeviceArrays
from smgp.executors.ranks.arrays import MpiArrays
from smgp.hal.host import require_host_memory

_HOST_TEMPORARIES = 1.5  # NumPy's intermediate results, beside the blocks themselves
_FLOAT64_BYTES = 8
_SMALL_MATRICES = 4  # that the host holds for a Rayleigh-Ritz step


def require_blocks(arrays: Arrays, blocks: Sequence[int], what: str, result: int = 0, host_bytes: int = 0) -> None:
    """Raise MemoryError unless blocks of these many elements fit together. `what` starts the message.

    A `result` of that many elements is copied from a device to the host, which also needs `host_bytes`.
    """
    size = arrays.format.storage.itemsize
    if isinstance(arrays, MpiArrays):
        ranks, local = arrays.team.size, arrays.local
        what, blocks = f"{what} on {ranks} ranks, each", [block // ranks for block in blocks]
        require_blocks(local, blocks, what, result // ranks, host_bytes)
        if not local.is_gpu:
            require_host_memory(sum(blocks) * size + host_bytes, what, arrays.team.size_on_host)
        return
    if not isinstance(arrays, DeviceArrays):
        require_host_memory(sum(blocks) * size + host_bytes, what)
        return
    host_bytes += result * (size + _FLOAT64_BYTES if arrays.format.is_fixed else size)
    arrays.session.hal.back_end.require_room(sum(blocks) * size, max(blocks) * size, what, host_bytes)


def require_vectors(arrays: Arrays, rows: int, k: int, blocks: Sequence[int] = (), projected: int = 0) -> None:
    """As `require_blocks`, for k vectors and a solver's blocks of these widths, which it projects onto that many."""
    elements = [rows * width for width in (k, *blocks)]
    host_bytes = _SMALL_MATRICES * _FLOAT64_BYTES * projected**2
    if blocks and arrays.is_host:
        host_bytes += int((_HOST_TEMPORARIES - 1) * sum(elements) * arrays.format.storage.itemsize / arrays.team.size)
    require_blocks(arrays, elements, f"finding {k:,} vectors of {rows:,} rows", rows * k, host_bytes)
