"""Graph preparation on the host: checking, symmetrising and finding components."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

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
    """What the solver needs to know of an undirected graph besides its Laplacian."""

    degrees: Array  # up to a common factor
    edges: int  # distinct, loops included
    loops: int
    roots: Array | None  # each node's component, named by its lowest node; None if there is only one

    @cached_property
    def largest_components(self) -> Array:
        """The components' names by falling size, equal sizes in node order."""
        if self.roots is None:
            return np.zeros(1, np.intp)
        sizes = np.bincount(self.roots)
        names = np.flatnonzero(sizes)
        return np.asarray(names[np.argsort(-sizes[names], kind="stable")])

    @property
    def components(self) -> int:
        return len(self.largest_components)

    @cached_property
    def degree_exponents(self) -> tuple[int, int]:
        """The binary exponents of the least positive degree and of the largest."""
        degrees = self.degrees if self.roots is None else self.degrees[self.degrees > 0]
        return (math.frexp(degrees.min())[1], math.frexp(degrees.max())[1]) if len(degrees) else (0, 0)

    def null_vectors(self, count: int, normalized: bool) -> Array:
        """Orthonormal, non-negative null vectors of the Laplacian, one for each of the largest components."""
        n = len(self.degrees)
        masses = self.degrees if normalized else np.ones(n)
        if (roots := self.roots) is None:
            return np.asarray(np.sqrt(masses)[:, None] / math.sqrt(masses.sum(dtype=np.float64)))
        masses = np.where(masses > 0, masses, 1)
        column_of = np.full(n, -1)
        column_of[self.largest_components[:count]] = np.arange(count)
        nodes = np.flatnonzero(column_of[roots] >= 0)
        vectors, totals = np.zeros((n, count)), np.sqrt(np.bincount(roots, masses)[roots[nodes]])
        vectors[nodes, column_of[roots[nodes]]] = np.sqrt(masses[nodes], dtype=np.float64) / totals
        return vectors


def as_adjacency(matrix: Any) -> sp.csr_array:
    """A square, real CSR matrix. One that is CSR already is neither copied nor scanned."""
    if not sp.issparse(matrix):
        matrix = np.asarray(matrix)
    check_adjacency(matrix)
    if not sp.issparse(matrix):
        _require_room(matrix, int(np.count_nonzero(matrix)), _PREPARING_BYTES)  # SciPy lists 64-bit coordinates first
    elif matrix.format != "csr":
        _require_room(matrix, matrix.nnz, _CONVERTING_BYTES)
    return sp.csr_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)


def check_adjacency(matrix: Any) -> None:
    """Its shape, type and size."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, not of shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"edge weights must be real numbers, not {matrix.dtype}")
    if matrix.shape[0] > MAX_NODES or getattr(matrix, "nnz", 0) > MAX_ENTRIES:
        raise ValueError(f"a graph may have at most {MAX_NODES:,} nodes and {MAX_ENTRIES:,} stored edges")


def _require_room(matrix: Any, entries: int, costs: tuple[int, int]) -> None:
    nodes = matrix.shape[0]
    require_host_memory(costs[0] * nodes + costs[1] * entries, f"a graph of {nodes:,} nodes and {entries:,} entries")


def checked_weights(adjacency: sp.csr_array) -> sp.csr_array:
    """A float64 copy with repeated entries added up; ValueError for damage or a weight that no edge can have."""
    try:
        sp.csr_array(adjacency).check_format()
    except ValueError as error:
        raise ValueError(f"the adjacency matrix is damaged: {error}") from error
    for entry in np.flatnonzero(~(adjacency.data >= 0) | np.isinf(adjacency.data))[:1]:
        row = np.searchsorted(adjacency.indptr, entry, side="right") - 1
        place = f"row {row}, column {adjacency.indices[entry]}"
        raise ValueError(f"{weight_problem(adjacency.data[entry])} at {place} of the adjacency matrix")
    weights = adjacency.astype(np.float64)
    weights.sum_duplicates()
    return weights


def weight_problem(weight: float) -> str:
    if math.isnan(weight):
        return "the weight is NaN"
    return "the weight is infinite" if math.isinf(weight) else f"the weight {weight:g} is negative"


def undirected(adjacency: sp.csr_array) -> sp.csr_array:
    """max(A, Aᵀ) in float64, with sorted rows and no stored zeros."""
    weights = checked_weights(adjacency)
    weights = weights.maximum(weights.T)
    weights.eliminate_zeros()
    return weights


def component_roots(symmetric: sp.csr_array) -> Array | None:
    # In a symmetric matrix strong components are the weak ones, and SciPy finds them without transposing.
    count, labels = connected_components(symmetric, connection="strong")
    return np.unique(labels, return_index=True)[1][labels] if count > 1 else None


def prepare(adjacency: sp.csr_array, normalized: bool) -> tuple[sp.csr_array, GraphFacts, float]:
    """The undirected weights divided by a power of two; facts; that power.

    The largest weight comes into [1, 2), or higher if the least would then be near underflow.
    Loops cancel out of the unnormalized Laplacian, so they are dropped for it.
    """
    _require_room(adjacency, adjacency.nnz, _PREPARING_BYTES)
    weights = undirected(adjacency)
    loops = weights.diagonal()
    loop_count = int(np.count_nonzero(loops))
    edges = (weights.nnz + loop_count) // 2
    if not normalized and loop_count:
        weights = weights - diagonal_matrix(loops)
    scale = 1.0
    if weights.nnz:
        scale = _weight_unit(float(weights.data.min()), float(weights.data.max()))
        weights.data /= scale
    return weights, GraphFacts(weights.sum(axis=1), int(edges), loop_count, component_roots(weights)), scale


def _weight_unit(lightest: float, heaviest: float) -> float:
    top = math.frexp(heaviest)[1] - 1
    orders = top - (math.frexp(lightest)[1] - 1)
    if orders > _MAX_ORDERS:
        raise ValueError(f"the weights, from {lightest:g} to {heaviest:g}, span more than 1e596")
    return math.ldexp(1.0, top - min(max(orders + _LIGHTEST_EXPONENT, 0), _HEAVIEST_EXPONENT))


def degree_unit(degrees: Array) -> tuple[float, float]:
    """The power of two that brings the unnormalized spectrum into [0, upper], and upper, from 1 to 2."""
    mantissa, exponent = math.frexp(float(degrees.max()) or 1.0)
    return math.ldexp(1.0, exponent), 2 * mantissa


def edge_scale(graph: GraphFacts, normalized: bool, format: Format) -> float:
    """The power of two by which a pencil scales the weights; 0 if the format cannot hold the degrees' range."""
    if format.is_fixed:
        return 0.0
    if not normalized:
        return 1 / degree_unit(graph.degrees)[0]
    lowest, highest = graph.degree_exponents
    fits = highest - lowest <= _PENCIL_RANGE * np.finfo(format.storage).maxexp
    return math.ldexp(1.0, -(lowest + highest) // 2) if fits else 0.0


def entry_rows(matrix: sp.csr_array) -> Array:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def diagonal_matrix(entries: Array) -> sp.csr_array:
    """In a fraction of the time that `diags_array` and its conversion take on a small graph."""
    places = np.arange(len(entries) + 1, dtype=np.int32)
    return sp.csr_array((entries, places[:-1], places), shape=(len(entries),) * 2)
