"""The smallest eigenpairs of a Laplacian, by Chebyshev-filtered block iteration."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smgp.executors.schedule import Ritz, Schedule, residual_targets
from smgp.executors.subspace import Subspace, padded
from smgp.executors.workspace import ClampedError, Laplacian, Workspace
from smgp.hal.formats import Array

_MAX_STALLED_ROUNDS = 8
_MAX_ROUNDS = 500
# A locked vector's error stays in all later ones, so locking asks for more than convergence does.
_LOCK_SHARE = 0.25
_WIDEN_STEPS = 300
_MAX_EXTRA_COLUMNS = 128


@dataclass(frozen=True)
class Eigenpairs:
    """Eigenvalues in ascending order, their vectors as columns, and the norms of `L v - value * v`."""

    values: Array
    vectors: Array
    residuals: Array
    components: int
    edges: int


class Progress(NamedTuple):
    converged: int
    wanted: int
    residual: float
    steps: int


class ConvergenceError(RuntimeError):
    """The tolerance was not reached. `partial` holds the best pairs found, with their residuals."""

    def __init__(self, message: str, partial: Eigenpairs) -> None:
        super().__init__(message)
        self.partial = partial

    def __reduce__(self) -> tuple[type, tuple[str, Eigenpairs]]:
        return type(self), (str(self), self.partial)


def smallest_eigenpairs(
    space: Workspace, laplacian: Laplacian, k: int, tolerance: float, report: Callable[[Progress], None] | None
) -> Eigenpairs:
    least = space.precision.least_tolerance
    # Half of `upper` is the largest degree, which the norm is at least; for the normalized Laplacian, 1.
    norm = laplacian.upper / 2
    solver = _Solver(space, laplacian, k, max(tolerance, least) * norm, report)

    # Entries of a large graph's eigenvectors are mostly tiny, and fixed point gains a bit for each
    # halving of their bound. If a vector turns out to be concentrated, the solve starts again.
    bound = 128 / math.sqrt(len(laplacian.graph.degrees)) if space.format.is_fixed else 1.0
    try:
        pairs = solver.solve(min(bound, 1.0))
    except ClampedError:
        if bound >= 1:
            raise
        space.forgive_clamping()
        pairs = solver.solve(1.0)

    reached = float(pairs.residuals.max()) / (norm * laplacian.unit)
    if tolerance < least:
        raise ConvergenceError(f"tol={tolerance:g} is out of reach: the limit of {space.format} is {least:g}", pairs)
    if not reached <= tolerance:
        raise ConvergenceError(
            f"the residual stopped falling at {reached:.1e}, above tol={tolerance:g}; "
            f"for this graph that is the limit of {space.format}",
            pairs,
        )
    return pairs


@dataclass
class _Solver:
    space: Workspace
    laplacian: Laplacian
    k: int
    tolerance: float
    report: Callable[[Progress], None] | None

    def solve(self, bound: float) -> Eigenpairs:
        laplacian, graph = self.laplacian, self.laplacian.graph
        nulls = min(graph.components, self.k)
        subspace = Subspace(self.space, laplacian, graph.null_vectors(nulls, laplacian.normalized), self.k, bound)
        locked = Ritz(np.zeros(nulls), np.zeros(nulls))
        if nulls < self.k:
            locked = self._iterate(subspace, locked)
        values, vectors, residuals = subspace.finish(np.clip(locked.values, 0, laplacian.upper))
        return Eigenpairs(values * laplacian.unit, vectors, residuals * laplacian.unit, graph.components, graph.edges)

    def _iterate(self, subspace: Subspace, locked: Ritz) -> Ritz:
        """Lock vectors until there are k, converged or not."""
        n, precision = len(self.laplacian.graph.degrees), self.space.precision
        wanted = self.k - len(locked.values)
        subspace.widen(min(n - len(locked.values), padded(wanted + max(8, wanted // 4))))
        schedule = Schedule(self.laplacian.upper, precision.epsilon)
        progress = Progress(len(locked.values), self.k, math.inf, 0)
        best, lowest_sum, stalled = math.inf, math.inf, 0

        def on_step() -> None:
            nonlocal progress
            progress = progress._replace(steps=progress.steps + 1)
            if self.report:
                self.report(progress)

        for _ in range(_MAX_ROUNDS):
            room = n - len(locked.values)
            whole_space = subspace.width == room
            if not whole_space:
                subspace.apply(schedule.filter, on_step if self.report else lambda: None)
            active = Ritz(*subspace.rayleigh_ritz())
            targets = residual_targets(active.values, self.tolerance, precision.least_tolerance)[:wanted]
            residuals = active.residuals[:wanted]
            converged = residuals <= (self.tolerance if whole_space else targets)
            import os
            if os.environ.get("DBG"): print(f"   w={subspace.width} want={wanted} deg={schedule.filter.degree}/{schedule.filter.deflate_every} cut={schedule.filter.cutoff:.6g} th={active.values[0]:.6g} {active.values[wanted-1]:.6g} {active.values[-1]:.6g} r={residuals[0]:.1e} {residuals[-1]:.1e} max {residuals.max():.1e} togo={schedule.steps_to_go:.0f}")

            worst, total = float((residuals / targets).max()), float(locked.values.sum() + active.values[:wanted].sum())
            stalled = 0 if worst < 0.8 * best or total < lowest_sum - self.tolerance else stalled + 1
            best, lowest_sum = min(best, worst), min(lowest_sum, total)
            if converged.all() or stalled == _MAX_STALLED_ROUNDS:
                break
            progress = progress._replace(
                converged=len(locked.values) + int(converged.sum()), residual=float(residuals.max()) * self.laplacian.unit
            )

            count = int(np.argmin(converged & (residuals <= _LOCK_SHARE * self.tolerance)))
            if count:
                subspace.lock(count)
                locked = Ritz(*map(np.concatenate, zip(locked, active.part(0, count), strict=True)))
                active, targets, wanted = active.part(count), targets[count:], wanted - count
            schedule.advance(active, targets, locked, subspace.noise)

        subspace.lock(wanted)
        return Ritz(*map(np.concatenate, zip(locked, active.part(0, wanted), strict=True)))
