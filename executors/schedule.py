"""The eigensolver's decisions: when a pair has converged, and which filter to apply next.

They depend on Ritz values and residuals alone, so devices that give the same bits take the same path.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from smgp.hal.formats import Array

_FIRST_DEGREE = 5
_BLUNT_DEGREE = 6
# Early Ritz values are far too high, and a long filter built on them is wasted.
_DEGREE_GROWTH = 3
_MAX_DEGREE = 50_000
_GAP_SHRINK = 16
# Rounding errors resonate at the very end of a filter's interval, which is where bipartite graphs have
# eigenvalues.
_UPPER_PADDING = 1.02
# A block ends inside a cluster if its gap is this small a share of the eigenvalue, and that makes it this slow.
_CLUSTER_WIDTH = 1e-3
_SLOW_STEPS = 400
# Residuals are measured again at the end, in other roundings.
_MARGIN = 0.9


class Filter(NamedTuple):
    """A Chebyshev polynomial that damps [cutoff, upper] and is scaled to 1 at the anchor."""

    anchor: float
    cutoff: float
    upper: float
    degree: int
    deflate_every: int

    def rate(self, values: Array | float) -> Array:
        """The logarithm of the growth in one step at these eigenvalues."""
        depth = np.maximum(self.cutoff - np.asarray(values), 0) / (self.upper - self.cutoff)
        return np.asarray(2 * np.arcsinh(np.sqrt(depth)))

    def stages(self) -> list[Filter]:
        """This filter, and after a sharp one a short, blunt one.

        Residuals weigh errors by their eigenvalue, and a sharp filter leaves rounding errors all over
        the spectrum. A few more steps remove those that weigh most.
        """
        blunt = Filter(self.anchor, self.upper / 16, self.upper, _BLUNT_DEGREE, _BLUNT_DEGREE)
        return [self, blunt] if self.cutoff < blunt.cutoff / 32 else [self]


class Ritz(NamedTuple):
    values: Array
    residuals: Array

    def part(self, start: int, stop: int | None = None) -> Ritz:
        return Ritz(self.values[start:stop], self.residuals[start:stop])

    def joined(self, other: Ritz) -> Ritz:
        return Ritz(np.r_[self.values, other.values], np.r_[self.residuals, other.residuals])


def residual_targets(values: Array, tolerance: float, least: float) -> Array:
    """The residuals at which each Ritz value is within the tolerance of the eigenvalue of its own rank.

    A residual only shows that some eigenvalue is near. Where the gap to the block's end is several
    residuals wide, the error is about residual² / gap; where not, it can be twice the residual. A value
    below the tolerance is safe, since no eigenvalue is negative.
    """
    gaps = values[-1] - values
    by_gap = np.maximum(np.minimum(np.sqrt(tolerance * gaps / 4), gaps / 5), max(tolerance / 6, least / 2))
    return np.where(values <= tolerance, _MARGIN * tolerance, np.minimum(by_gap, _MARGIN * tolerance))


class Schedule:
    def __init__(self, upper: float, epsilon: float) -> None:
        self._upper = upper * _UPPER_PADDING
        self._epsilon = epsilon
        self.filter = Filter(0.0, upper / 2, upper, _FIRST_DEGREE, _FIRST_DEGREE)
        self.inside_cluster = False  # whether a wider block is likely to pay
        self._longest = _FIRST_DEGREE
        self._last_residual = math.inf

    def advance(self, active: Ritz, targets: Array, locked: Ritz, noise: float) -> None:
        """Choose the next filter. `targets` has one entry for each active pair that is wanted."""
        wanted = active.part(0, len(targets))
        top = float(wanted.values[-1])
        cutoff = top + max(self._gap(active, wanted), float(targets[-1]))
        shape = Filter(min(float(active.values[0]), cutoff), cutoff, max(self._upper, cutoff * 1.05), 0, 0)
        rates = shape.rate(wanted.values)

        # A Chebyshev polynomial grows as cosh, which starts a factor of two behind the exponential.
        unconverged = wanted.residuals > targets
        needed = np.arccosh(np.maximum(1.3 * wanted.residuals / targets, 1.5)) / rates
        steps_to_go = float(needed[unconverged].max(initial=1))
        # The lowest vectors grow fastest, in all columns, and must not drown them.
        limit = float((np.log(self._headroom(wanted, cutoff) * 1e3) / rates).min())
        if noise:
            # Columns that shrink lose bits, which must not be the ones about to be gained.
            limit = min(limit, math.log(max(wanted.residuals.max() / noise, 10)) / rates[0])
        limit = max(1, min(limit, _DEGREE_GROWTH * self._longest, _MAX_DEGREE))
        rounds = math.ceil(steps_to_go / limit)
        degree = math.ceil(steps_to_go if rounds == 1 else limit)

        # What is left of a locked vector grows faster still, and is projected out before it matters.
        excess = np.maximum(shape.rate(locked.values) - rates[-1], 1e-9)
        deflate_every = max(1, int((np.log(np.maximum(self._headroom(locked, cutoff) / 10, 10)) / excess).min()))
        self.filter = shape._replace(degree=degree, deflate_every=deflate_every)
        self._longest = max(self._longest, degree)
        self._last_residual = float(wanted.residuals.max())
        self.inside_cluster = steps_to_go > _SLOW_STEPS and cutoff - top < _CLUSTER_WIDTH * top

    def _headroom(self, pairs: Ritz, cutoff: float) -> Array:
        """1 / the share of each pair's true eigenvector that is left in vectors orthogonal to the pair."""
        distances = np.maximum(cutoff - pairs.values, self._epsilon)
        return np.asarray(1 / np.clip(pairs.residuals / distances, 4 * self._epsilon, 1))

    def _gap(self, active: Ritz, wanted: Ritz) -> float:
        """How far above the wanted values to put the cutoff.

        The block's last Ritz value is the classic choice, but inside a repeated eigenvalue it leaves no
        gap and nothing converges. So a wider gap is kept while it works, and otherwise narrowed by steps.
        """
        top = float(wanted.values[-1])
        spread, old_gap = float(active.values[-1]) - top, self.filter.cutoff - top
        promised = float(self.filter.rate(top)) * self.filter.degree - math.log(2)
        worked = wanted.residuals.max() < self._last_residual * math.exp(-0.6 * promised) < math.inf
        return old_gap if worked and old_gap > 3 * spread else max(spread, old_gap / _GAP_SHRINK)
