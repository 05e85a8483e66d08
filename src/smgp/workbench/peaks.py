"""A device's ceilings: measured, or for the card projected from its lanes and its port."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from smgp.hal.descriptors import describe
from smgp.hal.device import Device, DeviceInfo
from smgp.hal.formats import WORD_BYTES, Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.gpu.launcher import joined
from smgp.hal.gpu.runtimes.base import GROUP_SIZE
from smgp.hal.isa import Batch, Op, View
from smgp.workbench.clocks import CPU_STREAM_BYTES, SHARE_OF_MEMORY, Clock, Work, stream, stream_bytes
from smgp.workbench.compiling import portable_prelude
from smgp.workbench.description import TEMPLATES

# How many arrays each memory benchmark moves. An array that is both read and written counts twice.
_STREAMS = {"copy": 2, "read_three": 3, "write_one": 1, "update": 2, "accumulate": 3, "add": 3}
_LONG_ENOUGH_MS = 5.0
_FIRST_SIDE, _LAST_SIDE = 512, 8192
# Independent multiply-add chains: enough to keep two FMA units busy, and few enough for AVX2's 16 registers.
_CHAINS = 12
_CPU_VECTOR_BYTES = (32, 64)
_BUDGET_SECONDS, _FEWEST_ROUNDS = 0.4, 3

FIGURES = ("peak_gflops", "arithmetic_gflops", "peak_gbps", "streaming_gbps", "knee")
Probe = tuple[Work, float]  # a microbenchmark, and the operations or bytes of one run


class Peaks(NamedTuple):
    """The rates that a matmul and a copy reach, and the ceilings that no kernel can pass. These differ only on a GPU.

    A multiply-add counts as two operations, in fixed point as in floats.
    """

    gflops: float  # of a large matmul
    arithmetic_gflops: float  # of bare multiply-adds, or of the matmul if special units make that quicker
    gbps: float  # of a copy, read plus written
    streaming_gbps: float  # of the quickest mix of reads and writes

    @property
    def knee(self) -> float:
        """The roofline's ridge point: the operations per byte above which work is compute-bound."""
        return self.gflops / self.gbps

    def facts(self) -> dict[str, float]:
        """The figures, under their JSON keys."""
        return dict(zip(FIGURES, (*self, self.knee), strict=True))

    def at_least(self, other: Peaks) -> Peaks:
        return Peaks(*map(max, self, other))


def measure(clock: Clock, format: Format) -> Peaks:
    """Measure the peaks. Each is the best of many short runs, since noise can only slow a run down."""
    device = clock.device
    if device.info.lanes:
        return _from_counters(device)
    if not isinstance(device, GpuDevice):
        return _of_the_host(clock, format)
    arithmetic = _best_rate(clock, _arithmetic_probes(clock, device, format))
    copy, *others = _memory_probes(device)
    streaming = max(_best_rate(clock, others), clock.swept_gbps)
    if device.runtime.on_cpu:
        # On a CPU our own matmul and copy kernels fall short of the hardware, so they are not used as peaks.
        return Peaks(arithmetic, arithmetic, streaming, streaming)
    gflops, gbps = _matmul_rate(clock, format), _best_rate(clock, [copy])
    return Peaks(gflops, max(gflops, arithmetic), gbps, max(gbps, streaming))


def projected(info: DeviceInfo, memory_bits: int) -> Peaks:
    """The card's peaks, if in each cycle every lane does a multiply-add and the memory port a read and a write."""
    gflops, gbps = (2 * each * info.clock_mhz / 1e3 for each in (info.lanes, memory_bits // 8))
    return Peaks(gflops, gflops, gbps, gbps)


def _from_counters(card: Device) -> Peaks:
    with _random_matrices(card, 1, card.info.native_format, 1):
        card.wait()
    spent = card.counters()
    return projected(card.info, (spent.hbm_reads + spent.hbm_writes) // spent.noc_flits * WORD_BYTES * 8)


def _of_the_host(clock: Clock, format: Format) -> Peaks:
    """The model's peaks: those of NumPy's matrix product and of its simplest loops."""
    matrix = np.ones((1024, 1024), np.float32 if format is Format.FLOAT32 else np.float64)
    block = np.ones((2, CPU_STREAM_BYTES // WORD_BYTES), np.float32)
    gflops = _best_rate(clock, [(lambda: matrix @ matrix, 2 * len(matrix) ** 3)])
    streams = [lambda: np.copyto(block[0], block[1]), lambda: np.negative(block[0], out=block[0])]
    gbps = _best_rate(clock, [(work, block.nbytes) for work in streams])
    return Peaks(gflops, gflops, gbps, gbps)


def _best_rate(clock: Clock, probes: Sequence[Probe]) -> float:
    """The best rate of any probe, in billions a second. They take turns, so a busy spell cannot spoil just one."""

    def rate(probe: Probe) -> float:
        return probe[1] / clock.time(probe[0]) / 1e6

    bests = np.max([list(map(rate, probes)) for _ in range(_FEWEST_ROUNDS)], axis=0)
    best, leaders, start = float(bests.max()), [probes[i] for i in np.argsort(-bests)[:2]], time.monotonic()
    while time.monotonic() - start < _BUDGET_SECONDS:
        best = max(best, *map(rate, leaders))
    return best


def _matmul_rate(clock: Clock, format: Format) -> float:
    """The matmul rate in GFLOP/s, at the smallest size that runs long enough to hide launch overhead."""
    device, side = clock.device, _FIRST_SIDE
    while True:
        with _random_matrices(device, side, format, 3) as (a, b, out):
            work = partial(device.execute, Batch().add(Op.MATMUL, describe(Op.MATMUL, a=a, b=b, out=out)))
            next_bytes = 4 * out.span * WORD_BYTES
            is_last = side == _LAST_SIDE or next_bytes > device.info.memory_bytes * SHARE_OF_MEMORY
            if min(clock.time(work) for _ in range(_FEWEST_ROUNDS)) >= _LONG_ENOUGH_MS or is_last:
                return _best_rate(clock, [(work, 2 * side**3)])
        side *= 2


@contextmanager
def _random_matrices(device: Device, side: int, format: Format, count: int) -> Iterator[list[View]]:
    """Allocate matrices of random values. On zeros a GPU draws less power, and so clocks higher than on real data."""
    views = [View(device.alloc(side * side * format.words), 0, side, side, side, format) for _ in range(count)]
    try:
        for seed, view in enumerate(views):
            device.execute(Batch().add(Op.RANDOM, describe(Op.RANDOM, out=view, alpha=0.25, seed=seed)))
        yield views
    finally:
        for view in views:
            device.free(view.handle)


def _memory_probes(device: GpuDevice) -> list[Probe]:
    runtime, size = device.runtime, stream_bytes(device)
    arrays = [runtime.allocate(size, True) for _ in range(3)]
    return [(stream(runtime, name, arrays, size), streams * size) for name, streams in _STREAMS.items()]


def _arithmetic_probes(clock: Clock, device: GpuDevice, format: Format) -> list[Probe]:
    runtime, probes = device.runtime, []
    factor = np.uint64(0x9E3779B1) if format.is_fixed else format.storage.type(0.3)
    groups, block, repeats = (512, 4, 1) if runtime.on_cpu else (8192, GROUP_SIZE, 16)
    for width in [size // factor.itemsize for size in _CPU_VECTOR_BYTES] if runtime.on_cpu else [1]:
        kernel = runtime.build(arithmetic_source(format, width, repeats), "multiply_add")
        out = runtime.allocate(groups * block * width * factor.itemsize, False)
        steps, work = _lengthened(clock, partial(kernel, (groups,), (block,)), [out, factor])
        probes.append((work, 2.0 * groups * block * width * _CHAINS * repeats * steps))
    return probes


def _lengthened(clock: Clock, start: Callable[[list[object]], Work], arguments: list[object]) -> tuple[int, Work]:
    steps = 1
    while True:
        work = start([*arguments, np.int32(steps)])
        if min(clock.time(work) for _ in range(2)) >= _LONG_ENOUGH_MS and steps >= 16:
            return steps, work
        steps *= 2


def arithmetic_source(format: Format, width: int, repeats: int) -> str:
    scalar = "u64" if format.is_fixed else "double" if format is Format.FLOAT64 else "float"
    vector = scalar if width == 1 else f"{'ulong' if format.is_fixed else scalar}{width}"
    macros = {"SCALAR": scalar, "VECTOR": vector, "CHAINS": _CHAINS, "REPEATS": repeats, "FIXED": int(format.is_fixed)}
    return portable_prelude(format) + joined(macros, [TEMPLATES / "arithmetic_probe.cl"])
