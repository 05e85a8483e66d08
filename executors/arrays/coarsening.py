"""Aggregation coarsening of a weighted graph, on the host. GPUs have kernels for the same method.

Each node points at its strongest neighbour, and each tree of pointers becomes one coarse node. Weights hardly fall on
the way to a tree's root, so an aggregate never joins two heavy parts across a weak edge. A tree may span ranks, and
its coarse node is on the rank of its root.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Coarsening
from smgp.executors.ranks.rows import Rows
from smgp.golden_models.memory import mix_bits
from smgp.hal.device import PATH_SHARE
from smgp.hal.formats import Array


@np.errstate(over="ignore")  # a subnormal weight has an infinite resistance
def coarsen(arrays: Arrays, graph: sp.csr_array, seed: int, nodes: Rows | None = None) -> Coarsening:
    """The graph must be symmetric, with sorted rows. Loops and weights that are not positive are ignored."""
    arrays.stats.host["coarsen"] += 1
    nodes = Rows(graph.shape[0]) if nodes is None else nodes
    n, team, rows, cols, weights = nodes.own, nodes.team, graph.tocoo(copy=False).row, graph.indices, graph.data
    if not (kept := (rows + nodes.index_type(nodes.first) != cols) & (weights > 0)).all():
        rows, cols, weights = rows[kept], cols[kept], weights[kept]
    at_cols, degrees = nodes.lookup(cols), np.bincount(rows, weights, n)
    aggregates, depths, count = aggregate(nodes, rows, cols, weights, seed, at_cols)

    # Summed weights would make the coarse graph too stiff, as if no aggregate had any resistance inside it.
    sources, targets = aggregates[rows], at_cols(aggregates)
    crossing = np.flatnonzero(sources != targets)
    weights, paths = weights[crossing], depths[rows[crossing]] + at_cols(depths)[crossing]
    in_series = weights / (1 + PATH_SHARE * weights * paths)
    in_series = np.maximum(in_series, np.finfo(arrays.format.storage).tiny)  # underflow must not split a component
    coarse = count.assemble(in_series, sources[crossing], targets[crossing], count)
    entry_share = team.sum(coarse.nnz) / max(team.sum(graph.nnz), 1)
    # Sums in different orders round differently, and coarsening again needs exact symmetry.
    coarse = coarse.maximum(count.transposed(coarse, count))
    prolongation = sp.csr_array((np.ones(n), aggregates, np.arange(n + 1)), (n, int(count)))
    if count.is_shared and count <= arrays.most_whole_rows:
        # From here on a level's messages would cost more than its work, so each rank does all of that.
        count, coarse = Rows(count), sp.vstack(team.gathered(coarse), "csr")
    restriction = nodes.transposed(prolongation, count) if count.is_shared else prolongation.T.tocsr()
    matrices = (nodes, count, prolongation), (count, nodes, restriction), (count, count, coarse)
    blocks = [arrays.upload_sparse_share(*matrix, 1.0) for matrix in matrices]
    return Coarsening(count, entry_share, arrays.upload_share(nodes, degrees[:, None], 1.0), *blocks)


def aggregate(
    nodes: Rows, rows: Array, cols: Array, weights: Array, seed: int, at_cols: Callable[[Array], Array]
) -> tuple[Array, Array, Rows]:
    """Each node's aggregate; its resistance to the middle of that; and the aggregates' rows.

    The edges are sorted, with `rows` among this rank's own. `at_cols` is the lookup for `cols`.
    """
    # A random factor from 1 to 2 breaks ties, and also the long chains that smoothly varying weights would form.
    keys = mix_bits(mix_bits(np.array([seed], np.uint32)) + nodes.numbers.astype(np.uint32))
    strengths = (keys[rows] + at_cols(keys) >> 9) / 2**23 + 1
    strengths *= weights
    chosen = _strongest_edges(nodes.own, rows, strengths)
    parents, resistances = nodes.numbers, np.zeros(nodes.own)
    parents[rows[chosen]], resistances[rows[chosen]] = cols[chosen], 1 / weights[chosen]
    roots, depths = _follow_to_roots(nodes, parents, resistances)
    is_root = roots == nodes.numbers
    count = Rows(int(is_root.sum()), nodes.team)
    return nodes.lookup(roots)(np.cumsum(is_root, dtype=count.index_type) + (count.first - 1)), depths, count


def _strongest_edges(n: int, rows: Array, strengths: Array) -> Array:
    """One for each node that has any."""
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    strongest = np.zeros(n)
    strongest[rows[starts]] = np.maximum.reduceat(strengths, starts)
    # Of equals the lowest column wins, which orders all edges, so the only cycles are pairs.
    chosen = np.flatnonzero(strengths == strongest[rows])
    return chosen[np.diff(rows[chosen], prepend=-1) > 0]


def _follow_to_roots(nodes: Rows, parents: Array, resistances: Array) -> tuple[Array, Array]:
    """Each node's root, the lower node of its tree's pair, and its resistance to the middle of that pair."""
    in_pair = nodes.lookup(parents)(parents) == nodes.numbers
    ends, depths = np.where(in_pair, nodes.numbers, parents), np.where(in_pair, 0, resistances)
    while not nodes.team.min((at_ends := nodes.lookup(ends))(in_pair).all()):
        ends, depths = at_ends(ends), depths + at_ends(depths)
    return np.minimum(ends, at_ends(parents)), depths + at_ends(resistances) / 2
