"""Graph preparation on the host: checking, symmetrising and finding components."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from smgp.executors.operators.components import Ranking, component_roots
from smgp.executors.ranks.partition import partition
from smgp.executors.ranks.rows import Rows
from smgp.executors.ranks.team import ALONE, Team
from smgp.hal.formats import Array, Format
from smgp.hal.host import require_host_memory

MAX_NODES = 2**31 - 3
MAX_ENTRIES = 2**30 - 1
# Weights are scaled so that the lightest is above 2^-900, if the heaviest then stays below 2^960. Sums of 2^31 of them
# cannot overflow, and none is subnormal unless they span more than this many binary orders, which is about 1e596.
_LIGHTEST_EXPONENT, _HEAVIEST_EXPONENT, _MAX_ORDERS = -900, 960, 1980
# A pencil's degrees may span this many times a format's largest exponent. That reaches from a subnormal degree to a
# hub's, and leaves room at both ends for sums over all nodes.
_PENCIL_RANGE = 11 / 8
# The host's peak for each node and for each stored entry, in bytes: to convert a matrix to CSR, and to prepare it.
_CONVERTING_BYTES, _PREPARING_BYTES = (8, 12), (48, 44)


@dataclass
class GraphFacts:
    """What the solver needs to know of an undirected graph besides its Laplacian. Arrays are for this rank's nodes."""

    nodes: Rows
    degrees: Array  # up to a common factor
    edges: int  # distinct, loops included
    loops: int
    roots: Array | None  # each node's component, named by its lowest node; None if there is only one

    @cached_property
    def ranking(self) -> Ranking:
        """Of a graph that has several components."""
        assert self.roots is not None
        return Ranking.of(self.nodes, self.roots)

    @property
    def components(self) -> int:
        return 1 if self.roots is None else int(self.ranking.counts.sum())

    @cached_property
    def largest_degree(self) -> float:
        return float(self.nodes.team.max(float(self.degrees.max(initial=0))))

    @cached_property
    def degree_exponents(self) -> tuple[int, int]:
        """The binary exponents of the least positive degree and of the largest."""
        degrees = self.degrees if self.roots is None else self.degrees[self.degrees > 0]
        least = self.nodes.team.min(float(degrees.min(initial=math.inf)))
        return math.frexp(least)[1], math.frexp(self.largest_degree)[1]

    @property
    def degree_unit(self) -> tuple[float, float]:
        """The power of two that brings the unnormalized spectrum into [0, upper], and upper, from 1 to 2."""
        mantissa, exponent = math.frexp(self.largest_degree or 1.0)
        return math.ldexp(1.0, exponent), 2 * mantissa

    def null_vectors(self, count: int, normalized: bool) -> Array:
        """Orthonormal, non-negative null vectors of the Laplacian, one for each of the largest components."""
        n = len(self.degrees)
        masses = self.degrees if normalized else np.ones(n)
        if self.roots is None:
            return np.asarray(np.sqrt(masses)[:, None] / math.sqrt(self.nodes.team.sum(masses.sum(dtype=np.float64))))
        masses = np.where(masses > 0, masses, 1)
        vectors = self.indicators(count, masses)
        vectors *= np.sqrt(masses, dtype=np.float64)[:, None]
        return vectors

    def indicators(self, count: int, masses: Array) -> Array:
        """Columns that are constant on each of the largest components, and of unit length under these masses."""
        nodes = np.flatnonzero(self.ranking.places < count)
        columns, vectors = self.ranking.places[nodes], np.zeros((len(masses), count))
        totals = self.nodes.team.sum(np.bincount(columns, masses[nodes], count).astype(np.float64))
        vectors[nodes, columns] = 1 / np.sqrt(totals)[columns]
        return vectors


def as_adjacency(matrix: Any, team: Team = ALONE) -> sp.csr_array:
    """A square, real CSR matrix, or a rank's rows of one. One that is CSR already is neither copied nor scanned."""
    if not sp.issparse(matrix):
        matrix = np.asarray(matrix)
    check_adjacency(matrix, team)
    if not sp.issparse(matrix):
        _require_room(matrix, int(np.count_nonzero(matrix)), _PREPARING_BYTES)  # SciPy lists 64-bit coordinates first
    elif matrix.format != "csr":
        _require_room(matrix, matrix.nnz, _CONVERTING_BYTES)
    return sp.csr_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)


def check_adjacency(matrix: Any, team: Team = ALONE) -> None:
    """Its shape, type and size. The limits hold for each rank."""
    if team.size > 1:
        shapes = team.gathered(tuple(map(int, matrix.shape)))
        if {shape[1:] for shape in shapes} != {(sum(shape[0] for shape in shapes if shape),)}:
            raise ValueError(
                "each rank must pass its own rows of the adjacency matrix, with all the columns, so that together they "
                f"are square; their shapes are {', '.join(map(str, shapes))[:300]}"
            )
    elif matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, not of shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"edge weights must be real numbers, not {matrix.dtype}")
    if matrix.shape[0] > MAX_NODES or getattr(matrix, "nnz", 0) > MAX_ENTRIES:
        raise ValueError(f"a graph may have at most {MAX_NODES:,} nodes and {MAX_ENTRIES:,} stored edges")


def _require_room(matrix: Any, entries: int, costs: tuple[int, int]) -> None:
    nodes = matrix.shape[0]
    require_host_memory(costs[0] * nodes + costs[1] * entries, f"a graph of {nodes:,} nodes and {entries:,} entries")


def checked_weights(adjacency: sp.csr_array, first_row: int = 0) -> sp.csr_array:
    """A float64 copy with repeated entries added up; ValueError for damage or a weight that no edge can have."""
    try:
        sp.csr_array(adjacency).check_format()
    except ValueError as error:
        raise ValueError(f"the adjacency matrix is damaged: {error}") from error
    for entry in np.flatnonzero(~(adjacency.data >= 0) | np.isinf(adjacency.data))[:1]:
        row = np.searchsorted(adjacency.indptr, entry, side="right") - 1
        place = f"row {first_row + row}, column {adjacency.indices[entry]}"
        raise ValueError(f"{weight_problem(adjacency.data[entry])} at {place} of the adjacency matrix")
    weights = adjacency.astype(np.float64)
    weights.sum_duplicates()
    return weights


def weight_problem(weight: float) -> str:
    if math.isnan(weight):
        return "the weight is NaN"
    return "the weight is infinite" if math.isinf(weight) else f"the weight {weight:g} is negative"


def undirected(adjacency: sp.csr_array, team: Team = ALONE) -> sp.csr_array:
    """max(A, Aᵀ) in float64, with sorted rows and no stored zeros."""
    nodes = Rows(adjacency.shape[0], team)
    weights = checked_weights(adjacency, nodes.first)
    weights = weights.maximum(nodes.transposed(weights, nodes))
    weights.eliminate_zeros()
    return weights


def subgraph(adjacency: sp.csr_array, kept: Array, team: Team = ALONE) -> sp.csr_array:
    """The graph on the nodes that each rank keeps of its own, in their order."""
    if team.size == 1:
        return adjacency[kept][:, kept]
    nodes, fewer, entries = Rows(adjacency.shape[0], team), Rows(len(kept), team), adjacency[kept].tocoo()
    numbers = np.full(nodes.own, -1, fewer.index_type)
    numbers[kept] = fewer.numbers
    cols = nodes.lookup(entries.col)(numbers)
    return sp.csr_array((entries.data[cols >= 0], (entries.row[cols >= 0], cols[cols >= 0])), (fewer.own, int(fewer)))


def prepare(adjacency: sp.csr_array, normalized: bool, team: Team = ALONE) -> tuple[sp.csr_array, GraphFacts, float]:
    """The undirected weights divided by a power of two; facts; that power.

    The largest weight comes into [1, 2), or higher if the least would then be near underflow.
    Loops cancel out of the unnormalized Laplacian, so they are dropped for it.
    """
    _require_room(adjacency, adjacency.nnz, _PREPARING_BYTES)
    nodes, weights = Rows(adjacency.shape[0], team), undirected(adjacency, team)
    loops = weights.diagonal(nodes.first)
    loop_count = team.sum(int(np.count_nonzero(loops)))
    edges = (team.sum(weights.nnz) + loop_count) // 2
    if not normalized and loop_count:
        weights = weights - diagonal_matrix(loops, nodes)
    scale = 1.0
    if heaviest := team.max(float(weights.data.max(initial=0))):
        scale = _weight_unit(team.min(float(weights.data.min(initial=math.inf))), heaviest)
        weights.data /= scale
    nodes.moved, roots = partition(nodes, weights) if nodes.is_shared else (None, component_roots(weights))
    return weights, GraphFacts(nodes, weights.sum(axis=1), int(edges), loop_count, roots), scale


def _weight_unit(lightest: float, heaviest: float) -> float:
    top = math.frexp(heaviest)[1] - 1
    orders = top - (math.frexp(lightest)[1] - 1)
    if orders > _MAX_ORDERS:
        raise ValueError(f"the weights, from {lightest:g} to {heaviest:g}, span more than 1e596")
    return math.ldexp(1.0, top - min(max(orders + _LIGHTEST_EXPONENT, 0), _HEAVIEST_EXPONENT))


def edge_scale(graph: GraphFacts, normalized: bool, format: Format) -> float:
    """The power of two by which a pencil scales the weights; 0 if the format cannot hold the degrees' range."""
    if format.is_fixed:
        return 0.0
    if not normalized:
        return 1 / graph.degree_unit[0]
    lowest, highest = graph.degree_exponents
    fits = highest - lowest <= _PENCIL_RANGE * np.finfo(format.storage).maxexp
    return math.ldexp(1.0, -(lowest + highest) // 2) if fits else 0.0


def diagonal_matrix(entries: Array, rows: Rows) -> sp.csr_array:
    """This rank's rows of it, in a fraction of the time that `diags_array` and its conversion take on a small graph."""
    return sp.csr_array((entries, rows.numbers, np.arange(rows.own + 1, dtype=np.int32)), (rows.own, int(rows)))
