"""The NetworkX back end `smgp`. NetworkX loads this module when the back end is first asked for."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import chain, compress, pairwise
from operator import methodcaller
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from smgp.executors import Eigenpairs, Executor
from smgp.executors.base import in_format
from smgp.executors.dispatch.choice import executor_for
from smgp.executors.operators.components import component_roots
from smgp.executors.operators.graphs import weight_problem
from smgp.executors.ranks.rows import entry_rows
from smgp.hal.formats import Array, Format
from smgp.hal.isa import MAX_BATCH_NODES

_METHODS = ("tracemin", "tracemin_pcg", "tracemin_lu", "lanczos", "lobpcg")
_LEAST_TOL = 1e-12  # NetworkX takes any tolerance down to 0, which asks for all that the precision allows
# An entry decides a vector's sign if it is at least this share of the largest. Rounding could flip a smaller one.
_CLEAR_SHARE = 1e-3


class ConvertedGraph:
    """A NetworkX graph, for one call."""

    __networkx_backend__ = "smgp"

    def __init__(self, source: nx.Graph) -> None:
        self.source = source
        self.nodes = list(source)

    def adjacency(self, weight: Hashable) -> sp.csr_array:
        """Symmetric, without loops or zeros. The magnitudes of parallel and opposite edges add up."""
        matrix = self._magnitudes(weight)
        matrix = matrix + matrix.T if self.source.is_directed() else matrix
        matrix.eliminate_zeros()
        return matrix

    def _magnitudes(self, weight: Hashable) -> sp.csr_array:
        """Only iterators that are written in C touch each edge."""
        nodes, values = self.nodes, methodcaller("values")
        neighbours = list(map(dict(self.source.adjacency()).__getitem__, nodes))
        numbers = dict(zip(nodes, range(len(nodes)), strict=True))
        indptr = np.cumsum([0, *map(len, neighbours)])
        indices = np.fromiter(map(numbers.__getitem__, chain.from_iterable(neighbours)), np.int32, indptr[-1])
        edges: Iterator[Any] = chain.from_iterable(map(values, neighbours))
        if self.source.is_multigraph():
            parallel = list(edges)
            counts = np.fromiter(map(len, parallel), np.intp)
            indptr, indices = np.r_[0, np.cumsum(counts)][indptr], np.repeat(indices, counts)
            edges = chain.from_iterable(map(values, parallel))
        weights = np.fromiter(map(abs, map(methodcaller("get", weight, 1.0), edges)), np.float64, len(indices))
        matrix = sp.csr_array((weights, indices, indptr), shape=(len(nodes), len(nodes)))
        rows = entry_rows(matrix)
        matrix.data[rows == indices] = 0
        for entry in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
            edge = nodes[rows[entry]], nodes[indices[entry]]
            raise ValueError(f"{weight_problem(matrix.data[entry])} on the edge {edge!r}")
        matrix.sum_duplicates()
        return matrix


class Backend:
    """NetworkX takes every attribute that has the name of one of its functions for that function, so this is a class.

    The functions have NetworkX's parameters. `method` is only checked, and `seed` is not needed.
    """

    @staticmethod
    def convert_from_nx(graph: nx.Graph, *_: object, **__: object) -> ConvertedGraph:
        # Detach the cache in which NetworkX is about to store the result. It would miss `G[u][v]["weight"] = 2`
        # and changes behind a view, and would be pickled with the user's graph.
        (getattr(graph, "__networkx_cache__", None) or {}).get("backends", {}).pop("smgp", None)
        return ConvertedGraph(graph)

    @staticmethod
    def convert_to_nx(result: Any, **_: object) -> Any:
        return result.source if isinstance(result, ConvertedGraph) else result

    @staticmethod
    def algebraic_connectivity(
        G: ConvertedGraph,
        weight: Hashable = "weight",
        normalized: bool = False,
        tol: float = 1e-8,
        method: str = "tracemin_pcg",
        seed: object = None,
    ) -> float:
        if (adjacency := _if_connected(G, weight)) is None:
            return 0.0
        if len(G.nodes) == 2:
            return 2.0 if normalized else 2.0 * float(adjacency[0, 1])
        _check_method(method)
        return float(_two_lowest(adjacency, normalized, tol).values[1])

    @staticmethod
    def fiedler_vector(
        G: ConvertedGraph,
        weight: Hashable = "weight",
        normalized: bool = False,
        tol: float = 1e-8,
        method: str = "tracemin_pcg",
        seed: object = None,
    ) -> Array:
        if (adjacency := _if_connected(G, weight)) is None:
            raise nx.NetworkXError("graph is not connected.")
        if len(G.nodes) == 2:
            return np.array([1.0, -1.0])
        _check_method(method)
        return _fiedler(_two_lowest(adjacency, normalized, tol))

    @staticmethod
    def spectral_bisection(G: ConvertedGraph, *arguments: Any, **options: Any) -> tuple[set[Any], set[Any]]:
        if G.source.is_directed():
            raise nx.NetworkXNotImplemented("not implemented for directed type")
        is_negative = Backend.fiedler_vector(G, *arguments, **options) < 0
        return set(compress(G.nodes, is_negative)), set(compress(G.nodes, ~is_negative))

    @staticmethod
    def spectral_ordering(
        G: ConvertedGraph,
        weight: Hashable = "weight",
        normalized: bool = False,
        tol: float = 1e-8,
        method: str = "tracemin_pcg",
        seed: object = None,
    ) -> list[Any]:
        if not G.nodes:
            raise nx.NetworkXError("graph is empty.")
        adjacency = G.adjacency(weight)
        _check_method(method)
        # SciPy numbers the components in the order of their first nodes, which is NetworkX's.
        count, labels = connected_components(adjacency, directed=False)
        order, bounds = np.argsort(labels, kind="stable"), np.r_[0, np.cumsum(np.bincount(labels))].tolist()
        grouped = adjacency[order][:, order] if count > 1 else adjacency
        spans = [slice(start, stop) for start, stop in pairwise(bounds) if stop - start > 2]
        small = [span for span in spans if span.stop - span.start <= MAX_BATCH_NODES]
        large = [span for span in spans if span.stop - span.start > MAX_BATCH_NODES]
        blocks = [grouped[span, span] for span in small]
        with _executor(sum(block.nnz for block in blocks)) as executor:
            solved = list(executor.eigenpairs_batch(blocks, 2, normalized=normalized))
        solved += [_two_lowest(grouped[span, span], normalized, tol) for span in large]
        for span, pairs in zip(small + large, solved, strict=True):
            order[span] = order[span][np.argsort(_fiedler(pairs), kind="stable")]
        return [G.nodes[node] for node in order.tolist()]


def _if_connected(graph: ConvertedGraph, weight: Hashable) -> sp.csr_array | None:
    if len(graph.nodes) < 2:
        raise nx.NetworkXError("graph has less than two nodes.")
    adjacency = graph.adjacency(weight)
    return adjacency if component_roots(adjacency) is None else None


def _check_method(method: str) -> None:
    if method not in _METHODS:
        raise nx.NetworkXError(f"unknown method {method!r}.")


@contextmanager
def _executor(entries: int) -> Iterator[Executor]:
    """It computes in float64, as NetworkX does."""
    with executor_for(None, entries, Format.FLOAT64) as chosen:
        yield in_format(chosen, Format.FLOAT64)


def _two_lowest(adjacency: sp.csr_array, normalized: bool, tol: float) -> Eigenpairs:
    with _executor(adjacency.nnz) as executor:
        return executor.eigenpairs(adjacency, 2, normalized=normalized, tol=max(tol, _LEAST_TOL))


def _fiedler(pairs: Eigenpairs) -> Array:
    """Its first entry that is clearly not zero is negative, as in the examples of NetworkX's manual."""
    vector = pairs.vectors[:, 1]
    first = np.argmax(np.abs(vector) >= _CLEAR_SHARE * np.abs(vector).max())
    return np.asarray(-np.sign(vector[first]) * vector)
