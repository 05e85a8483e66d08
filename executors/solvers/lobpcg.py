"""The lowest eigenpairs of a pencil by LOBPCG (Knyazev, 2001), in the basis of Hetmaniuk and Lehoucq (2006)."""

from __future__ import annotations

import itertools
import math

import numpy as np

from smgp.executors.arrays.base import Block
from smgp.executors.operators.pencil import Pencil
from smgp.executors.room import require_vectors
from smgp.executors.solvers.convergence import Goal, Verdict
from smgp.executors.solvers.results import Basis, Reporter
from smgp.executors.solvers.schedule import MAX_EXTRA_COLUMNS
from smgp.executors.solvers.search_space import Preconditioner, SearchSpace
from smgp.executors.solvers.small import small_problem
from smgp.executors.solvers.subspace import block_width
from smgp.hal.formats import Array

_MAX_ITERATIONS = 2000
_PATIENCE, _PATIENCE_AT_ROUNDING = 12, 3  # iterations without progress
_SLOW_ITERATIONS = 40


def lobpcg(
    pencil: Pencil,
    preconditioner: Preconditioner,
    k: int,
    goal: Goal,
    reporter: Reporter,
    null_vectors: Block,
    start: Block | None = None,
) -> Basis:
    """The null vectors come first in the result, unchanged. `start` holds guesses at the vectors after them."""
    width = block_width(k, 0, pencil.rows)
    require_vectors(pencil.arrays, pencil.rows, k, (3 * width, 3 * width, 2 * width), 3 * width)
    search = SearchSpace(pencil, preconditioner, goal, null_vectors, width, start)
    nulls, widest = null_vectors.shape[1], min(int(pencil.rows), search.width + MAX_EXTRA_COLUMNS)
    watch, is_relaxing = _StallWatch(goal), False
    for iteration in itertools.count():
        measures = search.measure()
        verdict = Verdict(goal, measures, search.shift, is_complete=search.width == pencil.rows)
        if start is not None:
            verdict.await_spare_pairs(k)
        shortfalls = verdict.shortfalls[nulls:k]
        reporter.measured(nulls + int((shortfalls <= 1).sum()), float(measures.residuals[:k].max()))
        reporter.count_step()
        stalled = watch.stalled_iterations(measures.values[nulls:k], float(shortfalls.max()))
        at_rounding = bool(verdict.at_rounding[nulls:k][shortfalls > 1].all())
        is_within_tolerance = measures.residuals[:k].max() <= goal.residual_limit
        patience = _PATIENCE_AT_ROUNDING if at_rounding and is_within_tolerance else 2 * _PATIENCE
        if shortfalls.max() <= 1 or stalled >= patience or iteration == _MAX_ITERATIONS:
            break
        if search.width < widest and (stalled == _PATIENCE or watch.iterations == _SLOW_ITERATIONS):
            # The block probably ends inside a cluster.
            search.widen(min(widest, 2 * search.width))
            watch = _StallWatch(goal)
            continue
        is_relaxing = at_rounding and (stalled <= 1 if is_relaxing else stalled == 2 * _PATIENCE_AT_ROUNDING)
        if is_relaxing:
            search.relax()
            continue
        with small_problem(pencil.arrays):
            has_advanced = stalled != _PATIENCE and search.advance(verdict.active(nulls, k))
        if not has_advanced:
            search.restart()
    return Basis(search.leading(k), nulls, measures.values[:k], verdict.errors[:k], verdict.relative.part(k))


class _StallWatch:
    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._values: Array | float = math.inf
        self._shortfall = math.inf
        self._stalled = self.iterations = 0

    def stalled_iterations(self, values: Array, shortfall: float) -> int:
        """For how long neither a value nor the worst residual has fallen by much."""
        self.iterations += 1
        self._stalled += 1
        if shortfall < 0.7 * self._shortfall or (values < self._values - self._goal.allowed_errors(values)).any():
            self._values, self._shortfall = np.minimum(self._values, values), min(self._shortfall, shortfall)
            self._stalled = 0
        return self._stalled
