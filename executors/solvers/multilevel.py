"""An aggregation multigrid V-cycle, which preconditions a pencil and gives its first guess."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from smgp.executors.arrays.base import Block, Coarsening, Network, Step
from smgp.executors.operators.pencil import Pencil
from smgp.executors.solvers.small import small_problem
from smgp.hal.formats import Array

# Two Jacobi steps with these weights are the Chebyshev polynomial that damps the upper 3/4 of the spectrum.
_JACOBI_WEIGHTS = 0.56, 1.39
_COARSEST_NODES, _COARSEST_NODES_PER_COLUMN = 160, 4
_LEAST_SHRINKING = 0.8  # only nodes without edges stay apart, so a level that keeps more is mostly those
_MOST_ENTRY_SHARE = 0.6  # meshes and neighbour graphs keep under 0.4, and social networks about 0.8


@dataclass
class _Level:
    """A graph that is smoothed on, with the blocks that a cycle needs there."""

    network: Network
    masses: Block
    coarsening: Coarsening
    shifted: Network  # with the shift times the masses added to the shunts
    diagonal: Block  # that of `shifted`
    blocks: tuple[Block, ...] = ()  # two to smooth in, and the right-hand side for the next level


class Multilevel:
    """Approximates the inverse of K + shift * M. The shift keeps near-null vectors from swamping the others."""

    method = "multilevel"

    def __init__(self, pencil: Pencil, width: int) -> None:
        self._arrays = arrays = pencil.arrays
        self._levels: list[_Level] = []
        self._width = 0
        self._owned: list[Block] = []
        network, masses = pencil.surrogate or pencil.stiffness, pencil.masses
        coarsest = min(max(_COARSEST_NODES, _COARSEST_NODES_PER_COLUMN * width), arrays.most_whole_rows)
        while True:
            rows, coarsening = masses.shape[0], arrays.coarsen(network.edges, seed=len(self._levels))
            shifted = Network(network.edges, arrays.zeros(rows, 1, 1.0))
            self._levels.append(_Level(network, masses, coarsening, shifted, arrays.zeros(rows, 1, 1.0)))
            shunts = None if network.shunts is None else self._restricted(coarsening, network.shunts)
            network, masses = Network(coarsening.coarse, shunts), self._restricted(coarsening, masses)
            if not coarsest < coarsening.nodes <= _LEAST_SHRINKING * rows:
                break
        # Where coarsening stalls, the nodes that are left are hardly coupled, and smoothing is all that they need.
        # Otherwise the coarsest graph is solved whole, and its eigenvalues are rough estimates of the lowest ones.
        self.estimates, self._vectors = np.zeros(0), np.zeros((0, 0))
        if coarsening.nodes <= coarsest:
            self.estimates, self._vectors = self._dense_eigenpairs(network, masses)
        self._inverse: Block | None = None

    @property
    def coarsens_well(self) -> bool:
        """If not, the graph has an expander for its core, and cycles are both dearer and weaker."""
        return self._levels[0].coarsening.entry_share < _MOST_ENTRY_SHARE

    def guess(self, out: Block) -> None:
        """Fill `out` from the coarsest graph's eigenvectors, and with zeros past their number."""
        arrays, width = self._arrays, out.shape[1]
        self._fit(width)
        coarse = given = arrays.zeros(self._levels[-1].coarsening.nodes, width, 1.0)
        if count := min(len(self.estimates), width):
            arrays.store(arrays.columns(given, 0, count), self._vectors[:, :count])
        for level in reversed(self._levels):
            first, second, _ = level.blocks
            arrays.sparse_product(level.coarsening.prolongation, first, coarse)
            coarse = out if level is self._levels[0] else first
            self._smooth(level, second, first, None, _JACOBI_WEIGHTS[0])
            self._smooth(level, coarse, second, None, _JACOBI_WEIGHTS[1])
        arrays.free(given)

    def set_shift(self, shift: float) -> None:
        arrays = self._arrays
        for level in self._levels:
            arrays.axpby(level.shifted.shunts, shift, level.masses)
            if level.network.shunts is not None:
                arrays.axpby(level.shifted.shunts, 1.0, level.network.shunts, 1.0)
            arrays.axpby(level.diagonal, 1.0, level.shifted.shunts)
            arrays.axpby(level.diagonal, 1.0, level.coarsening.degrees, 1.0)
        if len(self.estimates):
            with small_problem(arrays):
                self._inverse = arrays.upload(self._vectors / (self.estimates + shift) @ self._vectors.T, 1.0)

    def apply(self, out: Block, residuals: Block) -> None:
        self._fit(out.shape[1])
        self._cycle(0, out, residuals)

    def _cycle(self, depth: int, out: Block, rhs: Block) -> None:
        arrays, level = self._arrays, self._levels[depth]
        first, second, coarse_rhs = level.blocks
        arrays.scale_rows(second, rhs, level.diagonal, _JACOBI_WEIGHTS[0], divide=True)
        self._smooth(level, first, second, rhs, _JACOBI_WEIGHTS[1])
        is_last = depth + 1 == len(self._levels)
        if not is_last or self._inverse is not None:
            arrays.laplacian_step(level.shifted, second, first, Step(-1.0, 0.0, 1.0), z=rhs)
            arrays.sparse_product(level.coarsening.restriction, coarse_rhs, second)
            if is_last:
                correction = self._owned[-1]
                arrays.matmul(correction, self._inverse, coarse_rhs)
            else:
                correction = self._levels[depth + 1].blocks[0]
                self._cycle(depth + 1, correction, coarse_rhs)
            arrays.sparse_product(level.coarsening.prolongation, first, correction, gamma=1.0)
        self._smooth(level, second, first, rhs, _JACOBI_WEIGHTS[0])
        self._smooth(level, out, second, rhs, _JACOBI_WEIGHTS[1])

    def _smooth(self, level: _Level, out: Block, x: Block, rhs: Block | None, weight: float) -> None:
        """One weighted Jacobi step."""
        self._arrays.laplacian_step(level.shifted, out, x, Step(-weight, 1.0, weight), z=rhs, divisor=level.diagonal)

    def _fit(self, width: int) -> None:
        if width == self._width:
            return
        self._arrays.free(*self._owned)
        self._width, self._owned = width, []
        for level in self._levels:
            sizes = level.masses.shape[0], level.masses.shape[0], level.coarsening.nodes
            level.blocks = tuple(self._arrays.empty(rows, width, 1.0) for rows in sizes)
            self._owned += level.blocks
        self._owned.append(self._arrays.empty(self._levels[-1].coarsening.nodes, width, 1.0))

    def _restricted(self, coarsening: Coarsening, column: Block) -> Block:
        sums = self._arrays.empty(coarsening.nodes, 1, 1.0)
        self._arrays.sparse_product(coarsening.restriction, sums, column)
        return sums

    def _dense_eigenpairs(self, network: Network, masses: Block) -> tuple[Array, Array]:
        arrays = self._arrays
        weights = arrays.download_sparse(network.edges).toarray()
        shunts = 0 if network.shunts is None else arrays.download(network.shunts)[:, 0]
        scale = arrays.download(masses).astype(np.float64) ** -0.5
        with small_problem(arrays):
            values, vectors = np.linalg.eigh(scale * (np.diag(weights.sum(axis=1) + shunts) - weights) * scale.T)
        return arrays.team.of_first(np.maximum(values, 0)), arrays.team.of_first(scale * vectors)
