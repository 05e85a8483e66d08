"""A timing, and where it lies under the device's ceilings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from smgp.hal.device import Counters, DeviceInfo
from smgp.hal.formats import Format
from smgp.hal.tuning.winners import Knobs
from smgp.workbench.peaks import Peaks


class Shape(NamedTuple):
    """The launch configuration of a user's kernel."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    uses_shared_memory: bool

    def __str__(self) -> str:
        grid, block = (" x ".join(map(str, axes)) for axes in (self.grid, self.block))
        return f"{grid} {'group' if grid == '1' else 'groups'} of {block} threads"


@dataclass(frozen=True)
class Timing:
    device: DeviceInfo
    operator: str
    format: Format
    sizes: dict[str, float]
    times_ms: list[float]  # none in Triton's interpreter
    flops: float
    bytes: float
    fits_in_cache: bool
    cache_bytes: int
    launch_ms: float
    shape: Shape | None = None
    counters: Counters | None = None  # on the card, from whose cycles the times are projected
    configuration: Knobs | None = None  # if there was a choice
    is_tuned: bool = False

    def percentile(self, share: float) -> float:
        return float(np.percentile(self.times_ms, share))

    @property
    def gflops(self) -> float:
        return self.flops / self.percentile(50) / 1e6

    @property
    def gbps(self) -> float:
        return self.bytes / self.percentile(50) / 1e6


class Roofline(NamedTuple):
    timing: Timing
    peaks: Peaks

    @property
    def intensity(self) -> float:
        return self.timing.flops / self.timing.bytes

    @property
    def is_memory_bound(self) -> bool:
        return self.intensity < self.peaks.knee

    @property
    def ceiling_gflops(self) -> float:
        return min(self.peaks.arithmetic_gflops, self.intensity * self.peaks.streaming_gbps)

    @property
    def share(self) -> float:
        """The efficiency, from 0 to 1: the larger of the fractions of peak bandwidth and peak arithmetic reached."""
        return max(self.timing.gbps / self.peaks.streaming_gbps, self.timing.gflops / self.peaks.arithmetic_gflops)

    def facts(self) -> dict[str, Any]:
        return {
            "arithmetic_intensity": self.intensity,
            "regime": "memory_bound" if self.is_memory_bound else "compute_bound",
            "efficiency_percent": None if self.is_impossible else 100 * self.share,
            "ceiling_gflops": self.ceiling_gflops,
            "flops": self.timing.flops,
            "bytes": self.timing.bytes,
            **self.peaks.facts(),
        }

    @property
    def is_impossible(self) -> bool:
        """Whether the timing beats a ceiling. Data that fit in the cache may rightly beat that of memory."""
        timing = self.timing
        return timing.gflops > self.peaks.arithmetic_gflops if timing.fits_in_cache else self.share > 1
