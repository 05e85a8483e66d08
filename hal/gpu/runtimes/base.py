"""What a vendor's runtime must supply. All of its work goes to one in-order stream."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from smgp.hal.formats import Array, Format

GROUP_SIZE = 256  # the threads in a group, on a device that allows that many

Memory = Any  # released, in stream order, when the last reference goes
Event = Callable[[], bool]  # whether the work before it has finished
Stamp = Any  # the device's time when the work before it finished
Launch = Callable[[], None]
# Launches a grid of groups, each a block of threads, with these arguments. Returns a quicker way to do that again.
Kernel = Callable[[tuple[int, ...], tuple[int, ...], Sequence[Any]], Launch]


class DeviceArray(NamedTuple):
    """A kernel's array argument. Offset and stride count elements, which for packed bits are words."""

    memory: Memory
    offset: int = 0
    stride: int = 0

    def starting_at(self, row: int, col: int = 0) -> DeviceArray:
        """The part of the array from this row and column on. An absent array stays absent."""
        return self if self is ABSENT else DeviceArray(self.memory, self.offset + row * self.stride + col, self.stride)


ABSENT = DeviceArray(None)


class Gemm(NamedTuple):
    """Row-major `out = alpha * a b + beta * out`, `repeats` times, each array moving on by its step.

    In a fixed-point format, which needs `multiplies_bytes`, the elements of a and b are int8 and those of out int32.
    """

    format: Format
    rows: int
    cols: int
    terms: int
    a: DeviceArray
    b: DeviceArray
    out: DeviceArray
    transpose_a: bool
    transpose_b: bool
    alpha: float = 1.0
    beta: float = 0.0
    repeats: int = 1
    steps: tuple[int, int, int] = (0, 0, 0)


class DeviceFacts(Protocol):
    """All that the choice of a kernel's configuration may know of a device."""

    language: str  # "cuda" or "opencl"
    on_cpu: bool
    group_size: int  # a power of two, up to GROUP_SIZE
    cache_bytes: int  # of the last level; 0 if unknown
    multiplies_bits: bool  # whether it has NVIDIA's tensor cores for single bits
    multiplies_bytes: bool  # whether `gemm` has tensor cores for int8
    gemm: Callable[[Gemm], None] | None  # the vendor's BLAS, if there is one


def suits_tiles(device: DeviceFacts) -> bool:
    """Whether to use the kernels whose groups share tiles. They need whole groups, and barriers that are cheap."""
    return not device.on_cpu and device.group_size == GROUP_SIZE


def group_sizes(device: DeviceFacts, can_be_large: bool = False) -> list[int]:
    """The sizes worth trying, for a kernel whose threads share nothing. One with few registers `can_be_large`."""
    most = 4 * GROUP_SIZE if can_be_large and device.group_size == GROUP_SIZE else device.group_size
    return [size for size in ((16, 64, 256, 1024) if device.on_cpu else (64, 128, 256, 512, 1024)) if size <= most]


def widest_pack(format: Format, device: DeviceFacts) -> int:
    """How many elements one thread loads at once. A pack is that many neighbours in a row, as one vector."""
    return (32 if device.on_cpu else 16) // format.storage.itemsize


def usual_pack(format: Format, aligned: int, device: DeviceFacts) -> int:
    """For rows that allow packs of `aligned`. Each width is a kernel to compile; on a GPU one between gains little."""
    return aligned if device.on_cpu or aligned == widest_pack(format, device) else 1


class Runtime(DeviceFacts, Protocol):
    """One device, through its vendor's library."""

    upload_inline: Callable[[Memory, int, Array], None] | None  # queues a copy of unpinned bytes, if it can

    def allocate(self, size: int, zeroed: bool) -> Memory:
        """`size` bytes, or a DeviceMemoryError."""

    def allocate_pinned(self, size: int) -> Array:
        """Page-locked host bytes that live as long as the array."""

    def upload(self, memory: Memory, offset: int, pinned: Array) -> Event: ...

    def download(self, memory: Memory, offset: int, pinned: Array) -> Event: ...

    def event(self) -> Event: ...

    def stamp(self) -> Stamp: ...

    def milliseconds_between(self, start: Stamp, end: Stamp) -> float:
        """The device time between two stamps. Call it once their work has finished."""

    def build(self, source: str, name: str, shared_bytes: int = 0) -> Kernel:
        """Compile the kernel of this name, or raise a CompileError.

        In CUDA the name may have template arguments, and each group gets `shared_bytes` of dynamic shared memory.

        Its arguments are Memory or None, Python ints for i64, and NumPy scalars. Each must keep the type that it
        has in the first launch.
        """

    def release_pool(self) -> None:
        """Give back the memory that is held for reuse."""

    def close(self) -> None: ...
