"""Placing a graph's nodes on ranks so that neighbours share one, and finding its components on the way.

The graph is contracted until it is small. The coarse nodes are put in a line by recursive spectral bisection, each
one's members take its place, and the line is cut into equal parts. So the load is even whatever the degrees, and each
rank's rows also come in an order that suits its caches.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, laplacian

from smgp.executors.arrays.coarsening import aggregate
from smgp.executors.arrays.host_threads import one_blas_thread
from smgp.executors.ranks.rows import Move, Route, Rows, entry_rows, index_type
from smgp.executors.solvers.small import lowest_pairs
from smgp.hal.formats import Array

_ROW_LOAD = 16  # the entries that cost a solve as much as one row does
_COARSE_NODES, _COARSE_NODES_PER_RANK, _MOST_COARSE_NODES = 400, 32, 4000
_PIECES_PER_RANK = 8  # a smaller piece is not bisected


class _Level(NamedTuple):
    nodes: Rows
    graph: sp.csr_array  # an entry counts the edges that it stands for; there are no loops
    loads: Array
    lowest: Array  # the lowest of the given nodes in each


def partition(nodes: Rows, symmetric: sp.csr_array) -> tuple[Move, Array | None]:
    """Where the rows are to go, and each one's component, named by its lowest node; None if there is only one."""
    team, loads = nodes.team, np.diff(symmetric.indptr) + np.int64(_ROW_LOAD)
    level = _Level(nodes, _edge_counts(nodes, symmetric), loads, nodes.numbers)
    descents: list[tuple[Route, Array]] = []
    most = min(max(_COARSE_NODES, _COARSE_NODES_PER_RANK * team.size), _MOST_COARSE_NODES)
    while team.sum(np.count_nonzero(np.diff(level.graph.indptr))) > most:
        level, route, offsets = _contracted(level, seed=len(descents))
        descents.append((route, offsets))
    places, roots = _line_up(level)
    for route, offsets in reversed(descents):
        places, roots = route.reply(places[route.rows] + offsets), route.reply(roots[route.rows])

    route = Route(Rows(1, team), (places / team.sum(loads.sum()) * team.size).astype(np.int32))
    placed = Rows(len(route.rows), team)
    numbers = np.empty(placed.own, placed.index_type)
    numbers[np.argsort(route.send(places))] = placed.numbers
    numbers = route.reply(numbers)
    return Move(placed, numbers, Route(placed, numbers)), roots if team.max(roots.any()) else None


def _edge_counts(nodes: Rows, symmetric: sp.csr_array) -> sp.csr_array:
    """Integers keep every level exactly symmetric. Otherwise the pointers to neighbours could form a circle."""
    is_edge = symmetric.indices != np.repeat(nodes.numbers, np.diff(symmetric.indptr))
    counts, has_loops = is_edge.astype(index_type(nodes.team.sum(symmetric.nnz))), not is_edge.all()
    graph = sp.csr_array((counts, symmetric.indices, symmetric.indptr), symmetric.shape, copy=has_loops)
    if has_loops:
        graph.eliminate_zeros()
    return graph


def _contracted(level: _Level, seed: int) -> tuple[_Level, Route, Array]:
    """The next level, the nodes' way to their aggregates, and for each that arrives the load before it in its own."""
    nodes, graph, loads, lowest = level
    rows, cols = entry_rows(graph), graph.indices
    at_cols, lightness = nodes.lookup(cols), (1 / loads).astype(np.float32)
    # Light nodes join first, so that aggregates grow evenly.
    strengths = lightness[rows]
    strengths *= at_cols(lightness)
    strengths *= graph.data
    aggregates, _, found = aggregate(nodes, rows, cols, strengths, seed, at_cols)
    del strengths
    coarse, sources, targets = Rows.even(found, nodes.team), aggregates[rows], at_cols(aggregates)
    crossing = sources != targets
    del rows, at_cols
    sources, targets = sources[crossing], targets[crossing]
    graph = coarse.assemble(graph.data[crossing], sources, targets, coarse)

    route = Route(coarse, aggregates)
    arrived, order = route.send(loads), np.argsort(route.rows, kind="stable")
    totals = np.bincount(route.rows, arrived, coarse.own).astype(np.int64)
    offsets, least = np.empty_like(arrived), np.full(coarse.own, np.iinfo(lowest.dtype).max, lowest.dtype)
    offsets[order] = _before(arrived[order]) - _before(totals)[route.rows[order]]
    np.minimum.at(least, route.rows, route.send(lowest))
    return _Level(coarse, graph, totals, least), route, offsets


def _line_up(level: _Level) -> tuple[Array, Array]:
    """Each node's place, as the load before it, and its root. The nodes without edges, however many, come last."""
    nodes, graph, loads, lowest = level
    team, has_edges = nodes.team, np.diff(graph.indptr) > 0
    numbers, all_loads, all_lowest = (team.joined(each[has_edges]) for each in (nodes.numbers, loads, lowest))
    rows, cols = np.repeat(nodes.numbers, np.diff(graph.indptr)), graph.indices
    weights = np.zeros((len(numbers), len(numbers)))
    weights[numbers.searchsorted(team.joined(rows)), numbers.searchsorted(team.joined(cols))] = team.joined(graph.data)

    order = np.arange(len(numbers))
    if not team.rank:  # on its own, since ties could fall otherwise on another kind of CPU
        with one_blas_thread():
            order = _bisected(weights, all_loads, all_loads.sum() / (_PIECES_PER_RANK * team.size))
    order, places_of_all = team.of_first(order.astype(np.int64)), np.empty_like(all_loads)
    places_of_all[order] = _before(all_loads[order])
    count, labels = connected_components(sp.csr_array(weights))
    least = np.full(count, np.iinfo(lowest.dtype).max, lowest.dtype)
    np.minimum.at(least, labels, all_lowest)

    alone, own = np.where(has_edges, 0, loads), numbers.searchsorted(nodes.numbers[has_edges])
    places, roots = all_loads.sum() + team.earlier(alone.sum()) + _before(alone), lowest.copy()
    places[has_edges], roots[has_edges] = places_of_all[own], least[labels[own]]
    return places, roots


def _bisected(weights: Array, loads: Array, least_load: float) -> Array:
    """The nodes in an order in which any range has a small cut."""
    if len(loads) <= 2 or loads.sum() <= least_load:
        return np.arange(len(loads))
    count, labels = connected_components(sp.csr_array(weights))
    parts = [np.flatnonzero(labels == label) for label in range(count)]
    if count == 1:
        scale = loads**-0.5
        order = np.argsort(lowest_pairs(scale[:, None] * laplacian(weights) * scale, 2)[1][:, 1] * scale)
        parts = np.split(order, [1 + np.abs(loads[order].cumsum()[:-1] - loads.sum() / 2).argmin()])
    return np.concatenate([part[_bisected(weights[np.ix_(part, part)], loads[part], least_load)] for part in parts])


def _before(loads: Array) -> Array:
    return np.asarray(loads.cumsum() - loads)
