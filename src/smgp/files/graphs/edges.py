"""What every reader returns, and its way into a graph's tables: repeated edges, directions and sides."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.core.attributes import Attributes
from smgp.core.tables import EdgeTable, NodeTable
from smgp.executors.operators.graphs import MAX_ENTRIES, MAX_NODES, weight_problem
from smgp.executors.ranks.rows import Route, Rows
from smgp.executors.ranks.team import ALONE, Team
from smgp.files.graphs.reading import Options, Reading
from smgp.hal.formats import Array
from smgp.hal.memory_limits import require_memory

# Peak bytes, as far as the list of ids and the adjacency matrix.
_NODE_BYTES, _EDGE_BYTES = 100, 64


class Direction(Enum):
    UNSTATED = auto()  # as in an edge list; each edge is stored as it is written
    DIRECTED = auto()
    UNDIRECTED = auto()  # each edge is stored in both directions


class Edges(NamedTuple):
    """Sources and targets are positions in `ids`.

    Across ranks, each has some of the edges and a range of the ids, and the positions count through all ranges.
    """

    ids: Sequence[Hashable]
    sources: Array
    targets: Array
    weights: Array
    direction: Direction = Direction.UNSTATED
    node_data: Sequence[dict[str, Any]] = ()
    edge_data: Sequence[dict[str, Any]] = ()

    def at(self, rows: Array) -> Edges:
        data = [self.edge_data[row] for row in rows.tolist()] if self.edge_data else ()
        return self._replace(
            sources=self.sources[rows], targets=self.targets[rows], weights=self.weights[rows], edge_data=data
        )


def require_room(nodes: int, edges: int, options: Options) -> None:
    """A few bytes can declare any size, so it is checked before any memory is taken."""
    sizes = [
        f"{count:,} {unit}{'' if count == 1 else 's'}" for count, unit in ((nodes, "node"), (edges, "edge")) if count
    ]
    what = f"a graph of {' and '.join(sizes)}"
    what += " with its eigenvectors" if nodes and options.vectors else ""
    team, need = options.team, nodes * (_NODE_BYTES + 8 * min(options.vectors, 2 * nodes)) + edges * _EDGE_BYTES
    what += f" on {team.size} ranks, each" if team.size > 1 else ""
    require_memory(need / team.size, what, team.size_on_host)
    if nodes > MAX_NODES * team.size or edges > MAX_ENTRIES * team.size:
        raise ValueError(f"{what} is past the limits of {MAX_NODES:,} nodes and {MAX_ENTRIES:,} edges")


def weights_of(values: Any, place: Callable[[int], str]) -> Array:
    """The values as float64. If one cannot be a weight, `place` names its position for the error."""

    def number(position: int) -> float:
        try:
            return float(values[position])
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{place(position)}: the weight is not a number: {values[position]!r:.80}") from None

    if not isinstance(values, np.ndarray) or values.dtype.kind in "OUS":
        weights = np.fromiter(map(number, range(len(values))), np.float64)
    elif values.dtype.kind in "biuf":
        weights = values.astype(np.float64)
    else:
        raise ValueError(f"weights must be real numbers, not {values.dtype}")
    for bad in np.flatnonzero(~(weights >= 0) | np.isinf(weights))[:1].tolist():
        raise ValueError(f"{place(bad)}: {weight_problem(weights[bad])}")
    return weights


def two_sided(
    left: Sequence[Hashable], right: Sequence[Hashable], edges: Edges, reading: Reading, team: Team = ALONE
) -> Edges:
    """A bipartite graph, from edges whose sources are positions in `left` and whose targets are in `right`."""
    reading.bipartite = True
    lefts, rights = Rows(len(left), team), Rows(len(right), team)
    nodes = Rows.even(lefts + rights, team)
    if nodes.is_shared:  # all left nodes come first, so the ranges are dealt anew
        left = Route(nodes, lefts.numbers).send(np.array(left, np.int64)).tolist()
        right = Route(nodes, rights.numbers + nodes.index_type(lefts)).send(np.array(right, np.int64)).tolist()
    ids = [*(f"left:{node}" for node in left), *(f"right:{node}" for node in right)]
    return edges._replace(ids=ids, targets=edges.targets + nodes.index_type(lefts))


def with_sides_apart(edges: Edges, reading: Reading, team: Team = ALONE) -> Edges:
    """Make the sources and the targets separate nodes, even where they share an id."""
    nodes = Rows(len(edges.ids), team)

    def side(end: Array) -> tuple[list[Hashable], Array]:
        is_used = nodes.are_among(end)
        positions = np.cumsum(is_used, dtype=nodes.index_type) + (team.earlier(int(is_used.sum())) - 1)
        return [edges.ids[row] for row in np.flatnonzero(is_used).tolist()], nodes.lookup(end)(positions)

    (left, sources), (right, targets) = side(edges.sources), side(edges.targets)
    return two_sided(left, right, edges._replace(sources=sources, targets=targets), reading, team)


def as_tables(edges: Edges, options: Options, reading: Reading) -> tuple[NodeTable, EdgeTable]:
    edges = _with_repeats_settled(edges, Rows(len(edges.ids)), options, reading)
    if edges.direction is Direction.UNDIRECTED:
        edges = mirrored(edges)
    nodes, table = NodeTable(edges.ids), EdgeTable(edges.sources, edges.targets, edges.weights)
    _fill(nodes.attributes, edges.node_data, "label")
    _fill(table.attributes, edges.edge_data, "relation")
    return nodes, table


def as_rows(edges: Edges, options: Options, reading: Reading) -> sp.csr_array:
    """Across ranks: this one's rows of a matrix with the heaviest edge of each pair of nodes, in one direction."""
    nodes = Rows(len(edges.ids), options.team)
    require_room(nodes, nodes.team.sum(len(edges.weights)), options)
    route = Route(nodes, _homes(edges, nodes))
    sources, targets, weights = map(route.send, (edges.sources, edges.targets, edges.weights))
    edges = edges._replace(sources=sources, targets=targets, weights=weights)
    edges = _with_repeats_settled(edges, nodes, options, reading)
    homes, others = _pairs(edges, nodes)
    keys = homes.astype(np.int64) * nodes + (others >> 1)
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    firsts, weights = order[starts], np.maximum.reduceat(edges.weights[order], starts)
    return sp.csr_array((weights, (homes[firsts], others[firsts] >> 1)), (nodes.own, int(nodes)))


def _with_repeats_settled(edges: Edges, nodes: Rows, options: Options, reading: Reading) -> Edges:
    """Count the repeated edges, and add them up or warn of them. Each edge must be on the rank of its home."""
    counts = len(edges.weights), np.count_nonzero(edges.weights), *_count_repeats(edges, nodes)
    total, weighted, repeated, reading.reversed = map(int, nodes.team.sum(counts))
    reading.zero_weights, reading.repeats = total - weighted, options.repeats or reading.repeats
    reading.repeated += repeated
    if options.repeats == "sum" and repeated + reading.reversed:
        return _summed(edges, nodes)
    if options.repeats is None and repeated:
        reading.warnings.append(
            f"{repeated:,} of the {total:,} edges repeat an earlier one, which leaves "
            f"{total - repeated - reading.reversed:,} pairs of nodes, and of each pair's edges only the "
            "heaviest counts; --repeats sum adds them up, and --repeats max keeps this (repeats= in Python)"
        )
    return edges


def mirrored(edges: Edges) -> Edges:
    """The edges, and then the reverse of each one that is not a loop."""
    back = edges.at(np.flatnonzero(edges.sources != edges.targets))
    return edges._replace(
        sources=np.r_[edges.sources, back.targets],
        targets=np.r_[edges.targets, back.sources],
        weights=np.r_[edges.weights, back.weights],
        direction=Direction.DIRECTED,
        edge_data=[*edges.edge_data, *back.edge_data],
    )


def _homes(edges: Edges, nodes: Rows) -> Array:
    """One end of each edge, the same in both directions. Always the lower one would load the first ranks most."""
    lower = np.minimum(edges.sources, edges.targets)
    if not nodes.is_shared:
        return np.asarray(lower)
    both = edges.sources ^ edges.targets
    return np.where(np.bitwise_count(both) & 1, lower, both ^ lower)


def _pairs(edges: Edges, nodes: Rows) -> tuple[Array, Array]:
    """Each edge's home, among this rank's nodes; and twice its other end, plus 1 if it is directed towards its home."""
    homes = _homes(edges, nodes)
    others: Array = 2 * (edges.sources ^ edges.targets ^ homes).astype(
        np.int32 if nodes < 2**30 else np.int64, copy=False
    )
    if edges.direction is not Direction.UNDIRECTED:
        others += edges.sources != homes
    homes -= nodes.first
    return homes, others


def _count_repeats(edges: Edges, nodes: Rows) -> tuple[int, int]:
    """How many edges have the ends of an earlier one, and how many more have them in reverse."""
    # SciPy merges a sparse matrix's entries in half the time that sorting them takes.
    count = len(edges.sources)
    pattern = sp.csr_array((np.ones(count, bool), _pairs(edges, nodes)), shape=(nodes.own, 2 * nodes))
    distinct = pattern.nnz
    pairs = sp.csr_array((pattern.data, pattern.indices >> 1, pattern.indptr), shape=(nodes.own, int(nodes)))
    pairs.sum_duplicates()
    return count - distinct, distinct - pairs.nnz


def _summed(edges: Edges, nodes: Rows) -> Edges:
    """The first edge in each direction, with its pair's total weight, or in a directed graph its direction's."""
    homes, others = _pairs(edges, nodes)
    keys = homes.astype(np.int64) * 2 * nodes + others
    groups = np.unique(keys if edges.direction is Direction.DIRECTED else keys >> 1, return_inverse=True)[1]
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    totals = np.bincount(groups, edges.weights)[groups[firsts]]
    if np.isinf(totals).any():
        raise ValueError("the sum of a repeated edge's weights is too large for float64")
    return edges.at(firsts)._replace(weights=totals)


def _fill(attributes: Attributes, data: Sequence[dict[str, Any]], name: str) -> None:
    for slot, values in enumerate(data):
        if properties := dict(values):
            attributes.set(slot, properties.pop(name, ""), properties)
