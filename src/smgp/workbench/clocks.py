"""Timing work with each device's own clock."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from smgp.hal.device import Counters, Device
from smgp.hal.errors import DeviceTimeoutError
from smgp.hal.formats import WORD_BYTES, Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.gpu.launcher import joined
from smgp.hal.gpu.runtimes.base import Launch, Memory, Runtime
from smgp.workbench.compiling import portable_prelude
from smgp.workbench.description import TEMPLATES

# Queues the work to be timed. It need not wait for the device.
Work = Callable[[], object]

SHARE_OF_MEMORY = 1 / 8  # the most device memory that one array of a microbenchmark may take
CPU_STREAM_BYTES, _GPU_STREAM_BYTES = 64 << 20, 1 << 30
_GROUP_BYTES = 4096  # how much of each array one work group of a memory benchmark covers
_BUDGET_SECONDS, _WARM_UP_SECONDS = 2.0, 0.05
_FEWEST_RUNS, _MOST_RUNS = 5, 200
_DELAY_STEPS = 100_000  # the delay kernel then runs for some hundreds of microseconds
_QUEUE_MS, _MOST_QUEUED = 5.0, 50


class Clock(ABC):
    cache_bytes = 0  # 0 if unknown, so that no data count as fitting in the cache
    last_ms = 0.0
    swept_gbps = 0.0  # on a CPU, the best memory bandwidth seen while flushing the cache

    def __init__(self, device: Device) -> None:
        self.device = device
        self.timeout = device.timeout  # seconds, for one run of a kernel

    def time(self, work: Work, cold: bool = False) -> float:
        """Run the work once, and return its time in milliseconds. With `cold`, flush the cache first."""
        self.last_ms = self._time(work, cold)
        return self.last_ms

    @abstractmethod
    def _time(self, work: Work, cold: bool) -> float: ...

    def launch_ms(self) -> float:
        """The launch overhead: the time of an empty kernel."""
        return 0.0

    def sample(self, work: Work, cold: bool, runs: int | None) -> list[float]:
        """Warm up, then return the times of `runs` runs, or by default of as many as fit in the time budget.

        Slow work gets no further warm-up than the run that validated it.
        """
        start = time.monotonic()
        while time.monotonic() - start + self.last_ms / 1e3 < _WARM_UP_SECONDS:
            self.time(work, cold)
        times: list[float] = []
        start = time.monotonic()
        while len(times) < (runs or _FEWEST_RUNS) or (
            not runs and len(times) < _MOST_RUNS and time.monotonic() - start < _BUDGET_SECONDS
        ):
            times.append(self.time(work, cold))
        return times


class HostClock(Clock):
    """Wall-clock time, for the model. It reports no cache, so its data never count as fitting in one."""

    def _time(self, work: Work, cold: bool) -> float:
        start = time.perf_counter()
        work()
        self.device.wait()
        return (time.perf_counter() - start) * 1e3


class CycleClock(Clock):
    """Time projected from the card's cycle counter and its nominal clock rate."""

    spent = Counters()  # what the last run added to the counters

    def _time(self, work: Work, cold: bool) -> float:
        before = vars(self.device.counters())
        work()
        self.device.wait()
        self.spent = Counters(**{name: count - before[name] for name, count in vars(self.device.counters()).items()})
        return self.spent.cycles / self.device.info.clock_mhz / 1e3

    def sample(self, work: Work, cold: bool, runs: int | None) -> list[float]:
        """Reuse the validation run as the first sample: cycle counts are repeatable, and slow to simulate."""
        return [self.last_ms, *(self.time(work) for _ in range(1, runs or 1))]


class EventClock(Clock):
    """Time between two events in the device's queue, one before the work and one after."""

    device: GpuDevice

    def __init__(self, device: GpuDevice) -> None:
        super().__init__(device)
        runtime = device.runtime
        self.cache_bytes = runtime.cache_bytes
        # Allocate the flush buffer now, so that running out of memory is not reported as the kernel's failure.
        self._swept = runtime.allocate(stream_bytes(device), False)
        self._sweep: Launch | None = None
        delay, cell = runtime.build(probe_source(runtime.on_cpu), "delay"), runtime.allocate(WORD_BYTES, True)
        self._delay, self._nothing = (delay((1,), (1,), [cell, np.int32(steps)]) for steps in (_DELAY_STEPS, 0))

    def _time(self, work: Work, cold: bool) -> float:
        if cold:
            self._sweep_cache()
        # A delay kernel keeps the device busy while the host queues the work, so launch overhead is not timed.
        self._delay()
        return self.between_events(work)

    def between_events(self, work: Work) -> float:
        runtime = self.device.runtime
        start = runtime.stamp()
        work()
        end = runtime.stamp()
        self._finish()
        return runtime.milliseconds_between(start, end)

    def launch_ms(self) -> float:
        return min(self.time(self._nothing) for _ in range(2 * _FEWEST_RUNS))

    def _sweep_cache(self) -> None:
        """Flush the cache by writing a large buffer.

        The work then pays for evicting as many dirty lines as it leaves behind, as it would in a steady state.
        """
        runtime, size = self.device.runtime, stream_bytes(self.device)
        self._sweep = self._sweep or stream(runtime, "update", [self._swept] * 3, size)
        if runtime.on_cpu:
            # A shared CPU's memory bandwidth drifts, so each flush also serves as a measurement of it.
            self.swept_gbps = max(self.swept_gbps, 2 * size / self._time(self._sweep, False) / 1e6)
        else:
            self._sweep()

    def _finish(self) -> None:
        """Wait for the device by sleeping. Spinning would take a core from a CPU device."""
        runtime, start = self.device.runtime, time.monotonic()
        finished = runtime.event()
        while not finished():
            if (waited := time.monotonic() - start) > self.timeout:
                raise DeviceTimeoutError(f"it did not finish in {self.timeout:g} s")
            time.sleep(min(max(waited / 4, 3e-4), 0.05))
        self.device.wait()


class QueueClock(Clock):
    """The time of one run among several that are queued back to back. Launches count if the device must wait for them.

    Work that is long enough to hide its launches runs only once.
    """

    def __init__(self, events: EventClock) -> None:
        super().__init__(events.device)
        self._events, self.cache_bytes, self.last_ms = events, events.cache_bytes, events.last_ms

    def _time(self, work: Work, cold: bool) -> float:
        alone = self._events.time(work, cold)
        count = int(_QUEUE_MS / max(alone, _QUEUE_MS / _MOST_QUEUED))
        return alone if count < 2 else self._events.between_events(lambda: [work() for _ in range(count)]) / count


def clock_for(device: Device) -> Clock:
    if isinstance(device, GpuDevice):
        return EventClock(device)
    return CycleClock(device) if device.info.lanes else HostClock(device)


def stream_bytes(device: GpuDevice) -> int:
    """The array size for memory benchmarks: far larger than the cache, and enough to hide launch overhead."""
    runtime = device.runtime
    wanted = max(4 * runtime.cache_bytes, CPU_STREAM_BYTES if runtime.on_cpu else _GPU_STREAM_BYTES)
    return int(min(wanted, device.info.memory_bytes * SHARE_OF_MEMORY)) // _GROUP_BYTES * _GROUP_BYTES


def stream(runtime: Runtime, name: str, arrays: list[Memory], size: int) -> Launch:
    """Launch one of the memory probes over `size` bytes of each array, in whole groups."""
    block = _GROUP_BYTES // (64 if runtime.on_cpu else 16)
    return runtime.build(probe_source(runtime.on_cpu), name)((size // _GROUP_BYTES,), (block,), arrays)


def probe_source(on_cpu: bool) -> str:
    macros = {"PACK": "float16" if on_cpu else "float4"}
    return portable_prelude(Format.FLOAT32) + joined(macros, [TEMPLATES / "memory_probes.cl"])
