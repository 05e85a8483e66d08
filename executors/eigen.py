"""The smallest eigenpairs of a Laplacian, by Chebyshev-filtered block iteration."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smgp.executors.schedule import MAX_EXTRA_COLUMNS, Goal, Ritz, Schedule
from smgp.executors.subspace import Subspace, padded
from smgp.executors.workspace import PRECISION, ClampedError, Laplacian, Workspace
from smgp.hal.formats import Array, Format

_MAX_STALLED_ROUNDS = 8
_MAX_ROUNDS = 500
_NEAR = 50  # tolerances
# A locked vector's error stays in all later ones, so locking asks for more than convergence does.
_LOCK_SHARE = 0.25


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


class _AtRoundingError(Exception):
    """A trial in a narrow format has met its rounding errors, and the wide one will be quicker from here."""


def smallest_eigenpairs(
    space: Workspace, laplacian: Laplacian, k: int, tolerance: float, report: Callable[[Progress], None] | None
) -> Eigenpairs:
    least = space.precision.least_tolerance
    # Half of `upper` is the largest degree, which the norm is at least; for the normalized Laplacian, 1.
    norm = laplacian.upper / 2
    solver = _Solver(space, laplacian, k, max(tolerance, least) * norm, report)
    if tolerance >= PRECISION[Format.FLOAT32].default_tolerance and (narrow := space.narrowed(laplacian)):
        trial = _Solver(*narrow, k, solver.tolerance, report, is_trial=True)
        with suppress(_AtRoundingError), np.errstate(over="ignore", invalid="ignore"):
            pairs = _polished(space, laplacian, trial.solve(1.0))
            if pairs.residuals.max() <= solver.tolerance * laplacian.unit:
                return pairs
        solver.progress = trial.progress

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


def _polished(space: Workspace, laplacian: Laplacian, rough: Eigenpairs) -> Eigenpairs:
    """Orthonormal in the workspace's format, with residuals measured in it."""
    (n, k), graph = rough.vectors.shape, laplacian.graph
    nulls = min(graph.components, k)
    given = rough.vectors.astype(np.float64)
    given[:, :nulls] = graph.null_vectors(nulls, laplacian.normalized)
    scratch, vectors, gram = space.upload(given, 1.0), space.empty(n, k, 1.0), space.empty(k, k, 1.0)
    space.matmul(gram, scratch, scratch, transpose_a=True)
    # A triangular correction leaves the null vectors, which come first, as they are.
    correction = np.triu(np.linalg.inv(np.linalg.cholesky(space.download(gram)).T))
    space.matmul(vectors, scratch, space.upload(correction, 2.0))
    space.scale_columns(scratch, vectors, space.upload(rough.values[None] / laplacian.unit, 2.0))
    space.step(laplacian, scratch, 1.0, 0.0, vectors, -1.0)
    residuals = space.column_norms(scratch, 2.0) * laplacian.unit
    return replace(rough, vectors=space.download(vectors), residuals=residuals)


@dataclass
class _Solver:
    space: Workspace
    laplacian: Laplacian
    k: int
    tolerance: float
    report: Callable[[Progress], None] | None
    is_trial: bool = False
    progress: Progress = field(default_factory=lambda: Progress(0, 0, math.inf, 0))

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
        widest = subspace.width + MAX_EXTRA_COLUMNS
        goal = Goal(self.tolerance, precision.least_tolerance * self.laplacian.upper / 4, n)
        new_schedule = partial(Schedule, self.laplacian.upper, precision.epsilon, self.tolerance)
        schedule, watch = new_schedule(), _StallWatch(self.tolerance)
        self.progress = self.progress._replace(converged=len(locked.values), wanted=self.k)

        for _ in range(_MAX_ROUNDS):
            room = n - len(locked.values)
            if (width := min(room, widest, padded(schedule.better_width))) > subspace.width:
                subspace.widen(width)
                schedule, watch = new_schedule(), _StallWatch(self.tolerance)
                schedule.filters = []
            if subspace.width < room:
                schedule.filters = [subspace.apply(stage, self._count_step) for stage in schedule.filters]
            active = subspace.rayleigh_ritz(self.tolerance)
            values, residuals = active.part(0, wanted)
            gaps = schedule.gaps(active)[:wanted]
            targets, in_cluster = goal.residual_targets(values, gaps), goal.in_cluster(values, gaps)
            converged = residuals <= targets
            self.progress = self.progress._replace(
                converged=len(locked.values) + int(converged.sum()), residual=residuals.max() * self.laplacian.unit
            )

            degree = sum(stage.degree for stage in schedule.filters)
            is_over = converged.all() or watch.gives_up(locked.joined(active.part(0, wanted)), degree)
            if self.is_trial and (watch.is_stalled_near_the_end or is_over) and not residuals.max() <= self.tolerance:
                raise _AtRoundingError
            if is_over:
                suspects = Ritz(values[in_cluster], residuals[in_cluster])
                finished = subspace.width == room or residuals.max() > self.tolerance
                if finished or not schedule.search(suspects, float(values[0]), locked, goal):
                    break
                if self.is_trial:
                    raise _AtRoundingError
                watch.forgive()
                continue
            if count := int(np.argmin(converged & ~in_cluster & (residuals <= _LOCK_SHARE * self.tolerance))):
                subspace.lock(count)
                locked, active = locked.joined(active.part(0, count)), active.part(count)
                targets, wanted = targets[count:], wanted - count
            schedule.advance(active, targets, locked, subspace.noise)

        subspace.lock(wanted)
        return locked.joined(active.part(0, wanted))

    def _count_step(self) -> None:
        if self.report:
            self.progress = self.progress._replace(steps=self.progress.steps + 1)
            self.report(self.progress)


class _StallWatch:
    """Notices when rounding errors keep both the residuals and the Ritz values from falling."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._least_residual = self._least_sum = math.inf
        self._longest = self._stalled_rounds = 0
        self.is_stalled_near_the_end = False

    def forgive(self) -> None:
        """Give a search time to bring something out."""
        self._stalled_rounds = 0

    def gives_up(self, pairs: Ritz, degree: int) -> bool:
        residual, total = float(pairs.residuals.max()), float(pairs.values.sum())
        improved = residual < 0.8 * self._least_residual or total < self._least_sum - self._tolerance / 2
        self._least_residual = min(self._least_residual, residual)
        self._least_sum = min(self._least_sum, total)
        self.is_stalled_near_the_end = not improved and self._tolerance < self._least_residual < _NEAR * self._tolerance
        # While the filters still grow, they may just have been too short.
        if improved or degree > 2 * self._longest:
            self._stalled_rounds = 0
        else:
            self._stalled_rounds += 1
        self._longest = max(self._longest, degree)
        # Well within the tolerance, though, longer ones would only add rounding errors.
        return (not improved and residual <= self._tolerance / 3) or self._stalled_rounds >= _MAX_STALLED_ROUNDS
