"""The block of vectors that the eigensolver improves, and the vectors it has finished with."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from smgp.executors.arrays.base import Block, Step
from smgp.executors.operators.base import Operator
from smgp.executors.solvers.convergence import Ritz
from smgp.executors.solvers.schedule import Filter
from smgp.executors.solvers.small import eigenvalues_exceed, inverse_cholesky, small_problem
from smgp.hal.formats import Array

# Blocks are padded with zero columns to a multiple of this, so that rows are whole 32-byte sectors.
COLUMN_GRANULE = 8
_MAX_PASSES = 8
_WELL_CONDITIONED = 0.1  # the least eigenvalue of the unit columns' Gram matrix
_SHORTEST = 1e-12


def padded(width: int) -> int:
    return -(-width // COLUMN_GRANULE) * COLUMN_GRANULE


def block_width(k: int, nulls: int, rows: int) -> int:
    """The columns to iterate on, beside `nulls` that are set aside. Spare ones add speed, and show a gap."""
    wanted = k - nulls
    return min(rows - nulls, padded(wanted + max(8, wanted // 4)))


def chebyshev_recurrence(
    operator: Operator,
    x: Block,
    spare: Block,
    filter: Filter,
    on_step: Callable[[], None],
    deflate: Callable[[Block], None] | None = None,
) -> tuple[Block, Block]:
    """Multiply by a Chebyshev polynomial that is from 1/2 to 1 at the anchor, and small from the cutoff upwards.

    Returns the two blocks, the product first.
    """
    centre, radius = (filter.upper + filter.cutoff) / 2, (filter.upper - filter.cutoff) / 2
    # Undoing the anchor's growth at a constant rate makes the steps all alike, so a GPU plans only two.
    ratio = -math.exp(-float(filter.rate(filter.anchor)))
    first, later = ratio / radius, 2 * ratio / radius
    deflations = range(filter.deflate_every, filter.degree, filter.deflate_every) if deflate else range(0)
    for start, stop in itertools.pairwise(sorted({0, min(1, filter.degree), *deflations, filter.degree})):
        if deflate and start in deflations:
            deflate(x)
            deflate(spare)
        step = Step(later, -later * centre, -ratio * ratio) if start else Step(first, -first * centre, 0.0)
        operator.recur(spare, x, step, stop - start, on_step)
        if (stop - start) % 2:
            x, spare = spare, x
    return x, spare


def _orthonormaliser(gram: Array, floor: float, drop_lost: bool) -> tuple[Array, bool, bool]:
    """What to multiply columns by; whether that makes them usable; whether they were well conditioned."""
    scale = 1 / np.sqrt(np.diag(gram))
    unit = scale[:, None] * gram * scale
    if eigenvalues_exceed(unit, 30 * floor * float(np.linalg.norm(unit))):
        return scale[:, None] * inverse_cholesky(unit), True, eigenvalues_exceed(unit, _WELL_CONDITIONED)
    squares, axes = np.linalg.eigh(unit)
    transform = scale[:, None] * axes / np.sqrt(np.maximum(squares, floor * squares[-1]))
    usable = squares[0] > 30 * floor * squares[-1]
    if drop_lost:
        # Directions lost in rounding have had their chance to be magnified; random ones follow.
        transform[:, squares < floor * squares[-1]] = 0
    return transform, usable, False


class Subspace:
    """`width` active columns, kept orthogonal to the locked ones. No entry is expected to pass `bound`."""

    def __init__(self, operator: Operator, nulls: int, k: int, bound: float) -> None:
        self._arrays = arrays = operator.arrays
        self._operator = operator
        self._rows, self._locked_count = operator.rows, nulls
        self._bound = 2 * bound  # L may double a vector
        peak = 0.0 if bound >= 1 else arrays.team.max(float(operator.null_vectors(nulls).max(initial=0)))
        self._locked_bound = 2 * max(bound, peak)
        self._seeds = itertools.count()
        self.width = 0
        self._x, self._spare = self._new_block(0), self._new_block(0)
        self._locked = arrays.zeros(self._rows, k, self._locked_bound)
        given = operator.null_block(nulls, self._locked_bound)
        arrays.axpby(arrays.columns(self._locked, 0, self._locked_count), 1.0, given)
        arrays.free(given)

    @property
    def noise(self) -> float:
        """The norm of the rounding error in a column, as far as it does not shrink with the column."""
        return self._arrays.resolution(self._x) * math.sqrt(self._rows) / 2

    def start(self, width: int, given: Block | None) -> None:
        """Begin with these columns, which are then freed, and random ones after them."""
        self.widen(width)
        if given is not None:
            self._arrays.axpby(self._arrays.columns(self._x, 0, given.shape[1]), 1.0, given)
            self._arrays.free(given)

    def widen(self, width: int) -> None:
        """Add random columns."""
        old_width = self.width
        self._repack(0, width)
        self._randomise(old_width, width)

    def lock(self, count: int) -> None:
        """Finish with the first active columns."""
        arrays, start = self._arrays, self._locked_count
        arrays.axpby(arrays.columns(self._locked, start, start + count), 1.0, arrays.columns(self._x, 0, count))
        self._locked_count += count
        self._repack(count, self.width - count)

    def apply(self, filter: Filter, on_step: Callable[[], None]) -> Filter:
        """Filter the active columns. Returns the filter used: a shorter one, if fixed point needed that."""
        arrays = self._arrays
        if not arrays.format.is_fixed:
            self._recur(filter, on_step)
            return filter
        # An eigenvalue below the anchor outgrows the bound, and clamping would wipe out all trace of it.
        saved = self._new_block(self.width)
        arrays.axpby(saved, 1.0, self._x)
        self._recur(filter, on_step)
        while arrays.forgive_clamping() and filter.degree > 1:
            filter = filter._replace(degree=filter.degree // 2)
            arrays.axpby(self._x, 1.0, saved)
            self._recur(filter, on_step)
        arrays.free(saved)
        return filter

    def rayleigh_ritz(self, tolerance: float) -> Ritz:
        """Turn the active columns into Ritz vectors.

        Their orthonormality follows the conditioning of the columns they are made from, so a poorly
        conditioned pass is repeated if any of its pairs could be accepted.
        """
        floor = 16 * self._arrays.precision.epsilon
        for attempt in itertools.count():
            gram, projected = self._project()
            with small_problem(self._arrays):
                transform, usable, well_conditioned = _orthonormaliser(gram, floor, drop_lost=1 < attempt < _MAX_PASSES)
                if usable := usable or attempt >= _MAX_PASSES:
                    values, rotation = np.linalg.eigh(transform.T @ projected @ transform)
                    transform = transform @ rotation
            self._transform(transform)
            if usable:
                residuals = self._operator.residual_norms(self._x, self._spare, values)
                if well_conditioned or residuals.min() > tolerance or attempt >= _MAX_PASSES:
                    break
        return Ritz(values, residuals)

    def finish(self) -> tuple[Block, float]:
        """The locked vectors, and their bound."""
        self._arrays.free(self._x, self._spare)
        return self._locked, self._locked_bound

    def free(self) -> None:
        self._arrays.free(self._x, self._spare, self._locked)

    def _recur(self, filter: Filter, on_step: Callable[[], None]) -> None:
        overlap = self._new_overlap()
        deflate = partial(self._deflate, overlap=overlap)
        self._x, self._spare = chebyshev_recurrence(self._operator, self._x, self._spare, filter, on_step, deflate)
        self._arrays.free(overlap)

    def _project(self) -> tuple[Array, Array]:
        """XᵀX and XᵀLX, once X is orthogonal to the locked vectors and each column has a usable length."""
        width, overlap = self.width, self._new_overlap()
        for attempt in range(_MAX_PASSES):
            self._deflate(self._x, overlap)
            # One binary point cannot serve the products of long and short columns.
            if attempt or self._arrays.format.is_fixed:
                self._normalise(overlap)
            # Removing a large share of locked vectors leaves its rounding errors behind.
            self._deflate(self._x, overlap)
            gram, projected = (matrix[:width, :width] for matrix in self._operator.project(self._x, self._spare))
            if np.isfinite([gram, projected]).all() and np.diag(gram).min() > _SHORTEST**2:
                break
        self._arrays.free(overlap)
        return (gram + gram.T) / 2, (projected + projected.T) / 2

    def _normalise(self, overlap: Block) -> None:
        """Give each column unit length, replacing those that have vanished or overflowed."""
        for _ in range(_MAX_PASSES):
            # So far the block is only a guess. What follows must be exact for its verdict to count.
            self._arrays.forgive_clamping()
            norms = self._arrays.column_norms(self._x, 4 * self._bound * math.sqrt(self._rows))[: self.width]
            dead = np.flatnonzero(~(np.isfinite(norms) & (norms > 4 * self.noise + _SHORTEST)))
            if not len(dead):
                break
            for column in dead.tolist():
                self._randomise(column, column + 1)
            self._deflate(self._x, overlap)
        self._arrays.scale_columns_by(self._x, self._x, 1 / norms)

    def _deflate(self, block: Block, overlap: Block) -> None:
        if not self._locked_count:
            return
        locked = self._arrays.columns(self._locked, 0, self._locked_count)
        self._arrays.inner_products(overlap, locked, block)
        self._arrays.matmul(block, locked, overlap, subtract=True)

    def _transform(self, matrix: Array) -> None:
        square = np.zeros((padded(self.width),) * 2)
        square[: self.width, : self.width] = matrix
        block = self._arrays.upload(square, max(1.0, float(np.abs(matrix).max())))
        self._arrays.matmul(self._spare, self._x, block)
        self._arrays.free(block)
        self._swap()

    def _repack(self, first: int, width: int) -> None:
        """Move the columns from `first` on into blocks that fit `width`."""
        arrays, kept = self._arrays, self.width - first
        arrays.free(self._spare)
        old, self._x = self._x, self._new_block(width)
        if kept:
            arrays.axpby(arrays.columns(self._x, 0, kept), 1.0, arrays.columns(old, first, self.width))
        arrays.free(old)
        self._spare, self.width = self._new_block(width), width

    def _randomise(self, start: int, stop: int) -> None:
        self._arrays.random(self._arrays.columns(self._x, start, stop), 1 / math.sqrt(self._rows), next(self._seeds))

    def _new_block(self, width: int) -> Block:
        return self._arrays.zeros(self._rows, padded(width), self._bound)

    def _new_overlap(self) -> Block:
        return self._arrays.empty(self._locked_count, padded(self.width), 2.0)

    def _swap(self) -> None:
        self._x, self._spare = self._spare, self._x
