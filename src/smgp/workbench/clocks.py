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
from smgp.hal.gpu.runtime import GROUP_SIZE, Launch
from smgp.workbench.description import TEMPLATES
from smgp.workbench.source import portable_prelude

Work = Callable[[], object]  # queues it, and need not wait

PACK_BYTES = 16  # what each thread of a memory probe moves
_BUDGET_SECONDS, _WARM_UP_SECONDS = 2.0, 0.05
_FEWEST_RUNS, _MOST_RUNS = 5, 200
_DELAY_STEPS = 100_000  # some hundreds of microseconds
# NVIDIA's OpenCL reports a cache far smaller than the real one.
_LEAST_GPU_SWEEP_BYTES = 256 << 20


class Clock(ABC):
    cache_bytes = 0
    last_ms = 0.0

    def __init__(self, device: Device) -> None:
        self.device = device
        self.timeout = device.timeout  # seconds, for one run of a kernel

    def time(self, work: Work, cold: bool = False) -> float:
        """Run it once; in milliseconds. With `cold`, none of its data start in the cache."""
        self.last_ms = self._time(work, cold)
        return self.last_ms

    @abstractmethod
    def _time(self, work: Work, cold: bool) -> float: ...

    def launch_ms(self) -> float:
        """What a kernel that does nothing takes."""
        return 0.0

    def sample(self, work: Work, cold: bool, runs: int | None) -> list[float]:
        """After a warm-up, which for slow work is the run that was validated. By default, what fits in the budget."""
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
    """For the model, which runs on the host. It is taken to have no cache, as copying a little would flatter it."""

    def _time(self, work: Work, cold: bool) -> float:
        start = time.perf_counter()
        work()
        self.device.wait()
        return (time.perf_counter() - start) * 1e3


class CycleClock(Clock):
    """The card's cycle counter, at its nominal clock."""

    spent = Counters()  # by the last run

    def _time(self, work: Work, cold: bool) -> float:
        before = vars(self.device.counters())
        work()
        self.device.wait()
        self.spent = Counters(**{name: count - before[name] for name, count in vars(self.device.counters()).items()})
        return self.spent.cycles / self.device.info.clock_mhz / 1e3

    def sample(self, work: Work, cold: bool, runs: int | None) -> list[float]:
        """Cycles repeat, and are slow to simulate, so the run that was validated counts."""
        return [self.last_ms, *(self.time(work) for _ in range(1, runs or 1))]


class EventClock(Clock):
    """Events in the device's queue, on either side of the work."""

    device: GpuDevice

    def __init__(self, device: GpuDevice) -> None:
        super().__init__(device)
        runtime = device.runtime
        self.cache_bytes = runtime.cache_bytes
        self._sweep: Launch | None = None
        delay, cell = runtime.build(probe_source(), "delay"), runtime.allocate(WORD_BYTES, True)
        self._delay, self._nothing = (delay((1,), (1,), [cell, np.int32(steps)]) for steps in (_DELAY_STEPS, 0))

    def _time(self, work: Work, cold: bool) -> float:
        runtime = self.device.runtime
        if cold:
            self._sweep_cache()
        # While the device is busy the host queues the rest, so that its own delays are not timed.
        self._delay()
        start = runtime.stamp()
        work()
        end = runtime.stamp()
        self._finish()
        return runtime.milliseconds_between(start, end)

    def launch_ms(self) -> float:
        return min(self.time(self._nothing) for _ in range(2 * _FEWEST_RUNS))

    def _sweep_cache(self) -> None:
        """By writing, so that the work pays to evict as many dirty lines as it leaves behind."""
        if self._sweep is None:
            runtime = self.device.runtime
            size = max(2 * self.cache_bytes, 0 if runtime.on_cpu else _LEAST_GPU_SWEEP_BYTES)
            groups = size // (PACK_BYTES * GROUP_SIZE) + 1
            memory = runtime.allocate(groups * GROUP_SIZE * PACK_BYTES, True)
            self._sweep = runtime.build(probe_source(), "negate")((groups,), (GROUP_SIZE,), [memory] * 3)
        self._sweep()

    def _finish(self) -> None:
        """Sleeps, as a CPU device needs every core."""
        runtime, start = self.device.runtime, time.monotonic()
        finished = runtime.event()
        while not finished():
            if (waited := time.monotonic() - start) > self.timeout:
                raise DeviceTimeoutError(f"it did not finish in {self.timeout:g} s")
            time.sleep(min(max(waited / 4, 3e-4), 0.05))
            if waited > 0.2:
                runtime.event()  # after a fault CUDA's events never finish, but making one raises it
        self.device.wait()


def clock_for(device: Device) -> Clock:
    if isinstance(device, GpuDevice):
        return EventClock(device)
    return CycleClock(device) if device.info.lanes else HostClock(device)


def probe_source() -> str:
    return portable_prelude(Format.FLOAT32) + (TEMPLATES / "memory_probes.cl").read_text()
