"""Compiling and launching the kernels under `ops/`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from smgp.hal.device import DeviceInfo
from smgp.hal.formats import WORD_BYTES, Format
from smgp.hal.gpu.matrix_cache import MatrixCache
from smgp.hal.gpu.runtimes.base import GROUP_SIZE, DeviceArray, Kernel, Launch, Runtime, widest_pack
from smgp.hal.gpu.runtimes.transfers import Transfers
from smgp.hal.isa import Op
from smgp.hal.tuning import winners
from smgp.hal.tuning.spaces import C, Choice, Config, Space
from smgp.hal.tuning.winners import Knobs
from smgp.hal.workers import parallel_map, worker_count

T = TypeVar("T")
C_TYPES = {Format.FLOAT32: "float", Format.FLOAT64: "double"} | dict.fromkeys(
    (Format.Q8_24, Format.Q16_16, Format.INDEX, Format.BITS), "int"
)
_FOLDER = Path(__file__).parent
DIALECT, *HEADERS = (_FOLDER / name for name in ("dialect.h", "numbers.h", "helpers.h"))
# A kernel is named "file.function", so no two kernel files may share a name.
KERNEL_FILES = {path.stem: path for path in sorted(_FOLDER.glob("ops/**/*.cl"))}


def source_of(file: str, format: Format, **defines: object) -> str:
    """The whole text of a kernel file, specialised for one format."""
    defines.setdefault("GROUP_THREADS", GROUP_SIZE)
    defines |= {"NUMBER": C_TYPES[format], "FIXED": int(C_TYPES[format] == "int")}
    return joined(defines, [DIALECT, *HEADERS, KERNEL_FILES[file]])


def joined(defines: Mapping[str, object], files: Iterable[Path] = ()) -> str:
    """A #define for each, and then the files' text."""
    header = "".join(f"#define {name} {value}\n" for name, value in defines.items())
    return header + "".join(path.read_text() for path in files)


def sum_bytes(format: Format) -> int:
    """The size of the kernels' `sum` type."""
    return 16 if format.is_fixed else format.storage.itemsize


class Variant(NamedTuple):
    """A kernel, named "file.function", as it is compiled."""

    kernel: str
    format: Format
    defines: Mapping[str, object]


@dataclass
class Recording:
    """Calls that launch the same kernels again. They keep their arrays alive."""

    launches: list[Launch] = field(default_factory=list)
    scratch_bytes: int = 0
    # For tuning: knobs to take in place of the stored winner, and the kernels that were then launched.
    knobs: Knobs | None = None
    variants: list[Variant] = field(default_factory=list)

    def replay(self) -> None:
        for launch in self.launches:
            launch()


class Launcher:
    """What every launch function is given: it compiles and starts kernels, and hands out scratch memory."""

    def __init__(self, info: DeviceInfo, runtime: Runtime, transfers: Transfers) -> None:
        self.runtime = runtime
        self.transfers = transfers
        self.group_size = runtime.group_size
        self.matrices = MatrixCache(self.unrecorded)
        self._kernels: dict[tuple[object, ...], Kernel] = {}
        self._families: set[Hashable] = set()
        self._recording: Recording | None = None
        self.latest: tuple[Choice, Config] | None = None
        stored = winners.configurations()
        self._chosen = lru_cache(1024)(lambda c: c.config(stored.get(c.key(info)) if stored else None, runtime))

    def configure(self, space: Space[C], op: Op, format: Format, *given: Hashable) -> C:
        """The stored winner for this launch, or else the space's default."""
        choice, recording = Choice(space, op, format, given), self._recording
        if recording is not None and recording.knobs is not None:
            self.latest = choice, choice.config(recording.knobs, self.runtime)
        else:
            self.latest = choice, self._chosen(choice)
        return cast(C, self.latest[1])

    def launch(
        self, kernel: str, format: Format, threads: int, *arguments: Any, group: Any = None, **defines: object
    ) -> None:
        """Run `file.name` on at least this many threads. EACH_LANE needs the default `group`."""
        if not threads:
            return
        group = group or self.group_size
        key = kernel, format, *defines, *defines.values()
        if key not in self._kernels:
            self._kernels[key] = self._build(Variant(kernel, format, defines))
        if self._recording is not None and self._recording.knobs is not None:
            self._recording.variants.append(Variant(kernel, format, defines))
        flat: list[Any] = []
        for argument in arguments:
            if type(argument) is DeviceArray:
                flat += argument
            else:
                flat.append(argument)
        self._record(self._kernels[key]((-(-threads // group),), (group,), flat))

    def launch_groups(self, kernel: str, format: Format, groups: int, *arguments: Any, **defines: Any) -> None:
        """Run `file.name` on this many groups, of whatever size the device allows."""
        self.launch(kernel, format, groups * self.group_size, *arguments, **defines)

    def compile_family(self, name: Hashable, variants: Callable[[], Iterable[Variant]]) -> None:
        """The first time that a family is named, compile all of it, so that no later shape has to wait.

        Only CUDA compiles in parallel. Other runtimes compile each variant when it is first launched.
        """
        if self.runtime.language != "cuda" or name in self._families:
            return
        keyed = {(v.kernel, v.format, *v.defines, *v.defines.values()): v for v in variants()}
        kernels = parallel_map(self._build, keyed.values(), worker_count(len(keyed)))
        self._kernels.update(zip(keyed, kernels, strict=True))
        self._families.add(name)

    def start(self, launch: Launch) -> None:
        """Run and record work that is not one of our kernels, such as a BLAS call."""
        launch()
        self._record(launch)

    def record(self, work: Callable[[], None], knobs: Knobs | None = None) -> Recording:
        """Do some work, and return the launches that it made."""
        recording = Recording(knobs=knobs)
        try:
            self._recording = recording
            work()
        finally:
            self._recording = None
        return recording

    def unrecorded(self, set_up: Callable[[], T]) -> T:
        """Do work that a replay need not repeat."""
        recording, self._recording = self._recording, None
        result = set_up()  # if it raises, the recording is not kept anyway
        self._recording = recording
        return result

    def aligned_pack(self, format: Format, cols: int, *arrays: DeviceArray) -> int:
        """The widest pack such that the rows of these arrays are whole, aligned packs."""
        sizes = (size for array in arrays for size in (array.offset, array.stride))
        return math.gcd(widest_pack(format, self.runtime), cols, *sizes)

    def scratch(self, count: int, item_bytes: int = WORD_BYTES, zeroed: bool = False) -> DeviceArray:
        """Device memory for `count` items, released once nothing refers to it and its kernels have run."""
        if self._recording is not None:
            self._recording.scratch_bytes += count * item_bytes
        return DeviceArray(self.runtime.allocate(max(count, 1) * item_bytes, zeroed))

    def read_ints(self, array: DeviceArray, count: int = 1, start: int = 0) -> list[int]:
        """Download int32 values, which waits for the kernels launched so far."""
        return list(self.transfers.download(array.memory, start * WORD_BYTES, count, np.int32).tolist())

    def _build(self, variant: Variant) -> Kernel:
        file, name = variant.kernel.split(".")
        source = source_of(file, variant.format, **variant.defines, GROUP_THREADS=self.group_size)
        return self.runtime.build(source, name)

    def _record(self, launch: Launch) -> None:
        if self._recording is not None:
            self._recording.launches.append(launch)
