"""An embedding's rows as points on a device, and one step of Lloyd's method on them."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Block
from smgp.executors.ranks.rows import Rows
from smgp.hal.formats import Array

_ALIGNMENT = 8  # products of such widths have the quickest kernels
_NEVER_NEAREST = -1e37


class Points:
    """A block whose rows are the coordinates, then a 1, then zeros.

    Through the 1, one product scores all centres, and a second gives each cluster's size beside its sum.
    """

    def __init__(self, arrays: Arrays, block: Block, dimensions: int, weighted: Block | None = None) -> None:
        self.arrays, self.block, self.dimensions = arrays, block, dimensions
        self.coordinates = arrays.columns(block, 0, dimensions)
        self.rows: int = block.shape[0]
        self._weighted = block if weighted is None else weighted
        self._members = self._room = arrays.empty(self.rows, 0, 1.0)

    @classmethod
    def scaled(cls, arrays: Arrays, vectors: Block, factors: Array) -> Points:
        """The vectors' rows, each times its factor."""
        rows, dimensions = vectors.shape
        points = cls(arrays, arrays.zeros(rows, aligned(dimensions + 1), 1.0), dimensions)
        column, ones = arrays.upload_share(rows, factors[:, None], 1.0), arrays.full(rows, 1, 1.0)
        arrays.scale_rows(points.coordinates, vectors, column)
        arrays.axpby(arrays.columns(points.block, dimensions, dimensions + 1), 1.0, ones)
        arrays.free(column, ones)
        return points

    def normalise(self) -> None:
        """Bring each point to unit length. One at the origin stays there."""
        arrays = self.arrays
        norms, least = arrays.empty(self.rows, 1, 1.0), arrays.full(self.rows, 1, 1e-30)
        arrays.row_norms(norms, self.coordinates)
        arrays.axpby(norms, 1.0, least, 1.0)
        arrays.scale_rows(self.coordinates, self.coordinates, norms, divide=True)
        arrays.free(norms, least)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Points, Array, Array]:
        """About this many points, weighted so that they stand for all; and their coordinates and weights.

        Half are drawn by squared length. A small cluster lies far from the origin, so it is not missed.
        """
        arrays, team = self.arrays, self.arrays.team
        if self.rows <= count:
            coordinates = team.joined(arrays.download(self.block)[:, : self.dimensions])
            return self, coordinates.astype(np.float64), np.ones(self.rows)
        norms = arrays.empty(self.rows, 1, 1.0)
        arrays.row_norms(norms, self.coordinates)
        shares = np.square(arrays.download(norms)[:, 0], dtype=np.float64)
        shares += team.sum(shares.sum()) / self.rows
        starts = np.cumsum([0.0, *team.gathered(shares.sum())])  # of each rank's shares
        spacing = starts[-1] / count
        marks = (np.arange(count) + rng.random(count)) * spacing
        marks = marks[starts[1:-1].searchsorted(marks, "right") == team.rank] - starts[team.rank]
        drawn, times = np.unique(shares.cumsum()[:-1].searchsorted(marks), return_counts=True)
        weights, places = team.joined(times * spacing / shares[drawn]), Rows(len(drawn), team).numbers
        selection = sp.csr_array((np.ones(len(drawn)), (places, drawn)), (len(weights), len(shares)))
        block = arrays.empty(len(weights), self.block.shape[1], 1.0)
        arrays.sparse_product(arrays.upload_sparse_share(len(weights), self.rows, selection, 1.0), block, self.block)
        arrays.free(norms)
        rows = arrays.download(block).astype(np.float64)
        sample = Points(arrays, block, self.dimensions, arrays.upload(rows * weights[:, None], 1.0))
        return sample, rows[:, : self.dimensions], weights

    def assign(self, centres: Array) -> tuple[Array, Array]:
        """Give each point to its nearest centre. Returns the sum of each centre's points, and their number.

        `centres` is a stack of sets. Each set is a clustering of its own, and all share one round trip to the device.
        """
        arrays, (sets, count, dimensions), width = self.arrays, centres.shape, self.block.shape[1]
        size = aligned(count)
        if self._room.shape[1] < sets * size:
            arrays.free(self._room)
            self._room = arrays.empty(self.rows, sets * size, 1.0)
        self._members = arrays.columns(self._room, 0, sets * size)
        # The nearest centre c has the largest x·c - |c|²/2.
        scoring = np.zeros((sets, size, width))
        scoring[:, :count, :dimensions] = centres
        scoring[:, :count, dimensions] = -np.square(centres).sum(axis=2) / 2
        scoring[:, count:, dimensions] = _NEVER_NEAREST
        factors, totals = arrays.upload(scoring.reshape(-1, width).T, 1.0), arrays.empty(sets * size, width, 1.0)
        arrays.matmul(self._members, self.block, factors)
        for start in range(0, sets * size, size):
            arrays.hardmax(arrays.columns(self._members, start, start + size))
        arrays.inner_products(totals, self._members, self._weighted)
        sums = arrays.download(totals).reshape(sets, size, width)[:, :count].astype(np.float64)
        arrays.free(factors, totals)
        return sums[..., :dimensions], sums[..., dimensions]

    def labels(self) -> Array:
        """Each point's centre in the last assignment, which must have been to one set."""
        arrays = self.arrays
        numbers, column = (
            arrays.upload(np.arange(self._members.shape[1])[:, None], 1.0),
            arrays.empty(self.rows, 1, 1.0),
        )
        arrays.matmul(column, self._members, numbers)
        labels = arrays.download(column)[:, 0].astype(np.intp)
        arrays.free(numbers, column)
        return labels


def aligned(width: int) -> int:
    return -(-width // _ALIGNMENT) * _ALIGNMENT
