"""What a run of `smgp tune` found, and whether one kernel beats another by more than the noise."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scipy.stats import binomtest

from smgp.hal.tuning.winners import Knobs
from smgp.workbench.roofline import Timing

LEAST_GAIN = 1.03
_CHANCE = 0.01  # of keeping one that gains no more than that
FEWEST_ROUNDS, _MOST_ROUNDS, _RACE_SECONDS = 7, 31, 2.0  # with fewer, even winning all could be chance


class Rejection(NamedTuple):
    contender: Knobs | int  # a configuration, or a proposal's number
    error: str


@dataclass
class Outcome:
    timing: Timing  # says what ran
    default_ms: float | None = None  # None in Triton's interpreter
    best_ms: float | None = None
    configuration: Knobs = field(default_factory=dict)
    is_kept: bool = False
    has_dropped: bool = False  # a stored winner that is wrong or slow now
    tried: int = 0  # apart from the default
    rejections: list[Rejection] = field(default_factory=list)
    candidates: int | None = None  # all that could be tried
    file: Path | None = None  # of the proposal that is kept
    shapes: int | None = None  # at which proposals were checked


def rounds_for(round_ms: float) -> int:
    return min(max(int(_RACE_SECONDS * 1e3 / max(round_ms, 1e-3)), FEWEST_ROUNDS), _MOST_ROUNDS)


def beats(challenger: Sequence[float], holder: Sequence[float]) -> bool:
    """By a sign test on runs that were taken in pairs."""
    wins = sum(new * LEAST_GAIN < old for new, old in zip(challenger, holder, strict=True))
    is_faster = statistics.median(challenger) * LEAST_GAIN < statistics.median(holder)
    return is_faster and bool(binomtest(wins, len(holder), alternative="greater").pvalue < _CHANCE)
