"""The fused sparse step in SciPy, in bands of rows that stay in a core's cache and share out over the cores."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from smgp.executors.graphs import entry_rows
from smgp.hal.formats import Array

_BAND_ROWS = 2048
_SMALL_BYTES = 2 << 20  # a block this small is quicker in one piece
_NEAR_ROWS = 8192
# The share of the entries that another order must bring near their rows, beyond those that already are.
_WORTHWHILE = 0.4

Band = tuple[slice | Array, sp.csr_array]


class BandedMatrix:
    """A symmetric matrix. How its rows are banded changes no bit of a result."""

    def __init__(self, whole: sp.csr_array) -> None:
        self.whole = whole

    def step(self, threads: ThreadPoolExecutor, out: Array, alpha: float, beta: float, x: Array, gamma: float) -> None:
        x = np.ascontiguousarray(x)

        def step_band(band: Band) -> None:
            rows, matrix = band
            total = matrix @ x
            total *= alpha
            if gamma:
                total += gamma * out[rows]
            total += beta * x[rows]
            out[rows] = total

        if x.nbytes <= _SMALL_BYTES:
            step_band((slice(None), self.whole))
        else:
            list(threads.map(step_band, self._bands))

    @cached_property
    def _bands(self) -> list[Band]:
        order = self._local_order()
        bands = (slice(start, start + _BAND_ROWS) for start in range(0, self.whole.shape[0], _BAND_ROWS))
        return [(rows, self.whole[rows]) for rows in (band if order is None else order[band] for band in bands)]

    def _local_order(self) -> Array | None:
        """An order in which neighbours come together, so that their rows are still in the cache; if there is one."""
        every = max(1, self.whole.nnz // 4096)
        rows, cols = entry_rows(self.whole)[::every], self.whole.indices[::every]
        if not len(rows) or (needed := np.mean(abs(rows - cols) < _NEAR_ROWS) + _WORTHWHILE) > 1:
            return None
        order: Array = reverse_cuthill_mckee(self.whole, symmetric_mode=True)
        ranks = np.argsort(order)
        return order if np.mean(abs(ranks[rows] - ranks[cols]) < _NEAR_ROWS) >= needed else None


def new_threads() -> ThreadPoolExecutor:
    """They start when they are first needed."""
    return ThreadPoolExecutor(min(16, os.cpu_count() or 1))
