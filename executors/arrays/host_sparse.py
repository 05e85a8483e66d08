"""Sparse steps in SciPy, arranged for a CPU's caches and shared out over its cores."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from smgp.executors.arrays.base import Step
from smgp.executors.arrays.host_threads import Threads, bands_of
from smgp.hal.formats import Array

_SMALL_BYTES = 1 << 20  # a block this small is quicker in one piece
# The columns go through in panels, so that a band's sums stay in the cache.
_PANEL_BYTES, _LOCAL_PANEL_BYTES = 128, 256
_NEAR_ROWS = 8192
# The share of the entries that another order must bring near their rows, beyond those that already are.
_WORTHWHILE = 0.4


class _Band(NamedTuple):
    """Its entries are in column order, so a product reads the block from top to bottom, not at random."""

    rows: slice
    matrix: sp.coo_array
    diagonal: Array  # the places of its entries, of which each row has one

    def times(self, alpha: float, beta: float) -> _Band:
        """Of alpha * A + beta * I."""
        matrix = copy(self.matrix)  # shares the indices, which a constructor would check again
        matrix.data = matrix.data * alpha
        matrix.data[self.diagonal] += beta
        return self._replace(matrix=matrix)

    def step(self, out: Array, x: Array, gamma: float) -> None:
        total, part = self.matrix @ x, out[self.rows]
        if gamma:
            part *= gamma
            part += total
        else:
            part[...] = total


def _cut_into_bands(entries: sp.coo_array) -> list[_Band]:
    """Each band keeps its entries' order."""
    n, bands = entries.shape[0], []
    slices = bands_of(n)
    numbers = (entries.row // slices[0].stop).astype(np.min_scalar_type(len(slices)))  # narrow, for a radix sort
    members = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    for rows, chosen in zip(slices, members, strict=True):
        row, col = entries.row[chosen], entries.col[chosen]
        matrix = sp.coo_array((entries.data[chosen], (row - rows.start, col)), (min(rows.stop, n) - rows.start, n))
        bands.append(_Band(rows, matrix, np.flatnonzero(row == col)))
    return bands


def _rows_in(order: Array | slice, panel: Array) -> Array:
    """Contiguous. `take` is several times as quick as indexing."""
    return np.ascontiguousarray(panel) if isinstance(order, slice) else panel.take(order, axis=0)


class HostMatrix:
    """A sparse matrix. The number of cores changes no bit of a result."""

    def __init__(self, whole: sp.csr_array) -> None:
        self.whole, self.shape = whole, whole.shape
        self._scaled: tuple[object, list[_Band]] = None, []

    def steps(
        self, threads: Threads, out: Array, x: Array, step: Step, count: int, on_step: Callable[[], None]
    ) -> None:
        """The blocks change roles after each step."""
        alpha, beta, gamma = step
        if x.nbytes <= _SMALL_BYTES:
            for _ in range(count):
                out[...] = self.whole @ x * alpha + beta * x + (gamma * out if gamma else 0)
                out, x = x, out
                on_step()
            return

        order, is_local = self._order
        if (alpha, beta) != self._scaled[0]:  # across ranks, a filter's steps come one at a time
            self._scaled = (alpha, beta), [band.times(alpha, beta) for band in self._bands]
        bands = self._scaled[1]
        width = (_LOCAL_PANEL_BYTES if is_local else _PANEL_BYTES) // x.itemsize
        panels = [slice(start, start + width) for start in range(0, x.shape[1], width)]
        for number, panel in enumerate(panels):
            source = _rows_in(order, x[:, panel])
            target = _rows_in(order, out[:, panel]) if gamma else np.empty_like(source)
            pair = target, source
            for done in range(number * count, (number + 1) * count):
                list(threads.map(partial(_Band.step, out=target, x=source, gamma=gamma), bands))
                target, source = source, target
                if done % len(panels) == 0:  # `count` times in all
                    on_step()
            out[order, panel] = pair[0]
            if count > 1:
                x[order, panel] = pair[1]

    def multiply_by_bands(self, threads: Threads, x: Array, store: Callable[[slice, Array], None]) -> None:
        """Hands each band of the product to `store` while it is still in the cache."""
        block = np.ascontiguousarray(x)
        bands = self._row_bands
        threads.over_bands(self.shape[0], lambda rows: store(rows, bands[rows.start or 0] @ block))

    @cached_property
    def core(self) -> tuple[Array, Array, sp.csr_array] | None:
        """The rows and columns that have entries, and the matrix of those; None unless they are a small share."""
        whole = self.whole
        rows = np.flatnonzero(np.diff(whole.indptr))
        if 2 * len(rows) >= whole.shape[0] and 2 * whole.nnz >= whole.shape[1]:
            return None
        cols, places = np.unique(whole.indices, return_inverse=True)
        return (
            rows,
            cols,
            sp.csr_array((whole.data, places, np.r_[whole.indptr[rows], whole.nnz]), (len(rows), len(cols))),
        )

    @cached_property
    def laplacian(self) -> HostMatrix:
        """That of the graph with these weights. Loops are dropped first, since they would cancel inexactly."""
        weights = self.whole - sp.diags_array(self.whole.diagonal())
        return HostMatrix((sp.diags_array(weights.sum(axis=1)) - weights).tocsr())

    @cached_property
    def _row_bands(self) -> dict[int, sp.csr_array]:
        return {rows.start: self.whole[rows] for rows in bands_of(self.shape[0])} or {0: self.whole}

    @cached_property
    def _bands(self) -> list[_Band]:
        n, entries = self.whole.shape[0], self.whole.tocoo()
        nodes = np.arange(n, dtype=entries.row.dtype)
        ranks = np.empty_like(nodes)
        ranks[self._order[0]] = nodes
        places = np.r_[ranks[entries.row], nodes], np.r_[ranks[entries.col], nodes]
        return _cut_into_bands(sp.csc_array((np.r_[entries.data, np.zeros(n, entries.dtype)], places), (n, n)).tocoo())

    @cached_property
    def _order(self) -> tuple[Array | slice, bool]:
        """The rows' order, and whether neighbours come together in it, so that their rows are still in the cache."""
        samples = np.arange(0, self.whole.nnz, max(1, self.whole.nnz // 4096))
        rows, cols = np.searchsorted(self.whole.indptr, samples, "right") - 1, self.whole.indices[samples]
        if not len(rows) or (needed := np.mean(abs(rows - cols) < _NEAR_ROWS) + _WORTHWHILE) > 1:
            return slice(None), True
        order: Array = reverse_cuthill_mckee(self.whole, symmetric_mode=True)
        ranks = np.argsort(order)
        is_local = np.mean(abs(ranks[rows] - ranks[cols]) < _NEAR_ROWS) >= needed
        return (order, True) if is_local else (slice(None), False)
