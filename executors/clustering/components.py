"""Which components of a graph deserve clusters of their own."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from smgp.executors.operators.graphs import GraphFacts
from smgp.executors.ranks.rows import Rows
from smgp.executors.ranks.team import Team
from smgp.executors.solvers.results import AccuracyWarning
from smgp.hal.formats import Array
from smgp.hal.user_warnings import warn_user

_TINY_SHARE = 0.01


def are_tiny(sizes: Array, clusters: int) -> Array:
    """Which groups have under half the square root of the largest one's nodes, or under 1% of a cluster of that one."""
    largest = int(sizes.max())
    return np.asarray(sizes < max(math.sqrt(largest) / 2, _TINY_SHARE * largest / clusters))


def label_by_components(graph: GraphFacts, clusters: int, divide: Callable[[Array | None], Array]) -> Array:
    """Labels in order of first appearance. Tiny components join the largest cluster.

    If the others are too few to be the clusters, `divide` labels their nodes. It is given those, or None for all.
    """
    nodes = graph.nodes
    if graph.roots is None:
        return in_order_of_appearance(divide(None) if clusters > 1 else np.zeros(nodes.own, np.intp), nodes)
    places, sizes, counts = ranking = graph.ranking
    # Tiny components count after all where the others have too few nodes.
    needed = np.searchsorted(ranking.largest_sizes(clusters).cumsum(), clusters) + 1
    count = int(max(counts[~are_tiny(sizes, clusters)].sum(), needed))
    kept = np.flatnonzero(places < count)
    part = kept if count < graph.components else None
    found = divide(part) if count < clusters else np.minimum(places[kept], clusters - 1)
    if count > clusters > 1:
        warn_user(
            f"Graph is not fully connected: it has {count:,} components of {ranking.size_at(count - 1):,} or more "
            f"nodes, and only {clusters:,} clusters, so the last {count - clusters + 1:,} by size share one. Ask "
            "for more clusters, or join the components with more edges",
            AccuracyWarning,
        )
    labels = np.full(nodes.own, cluster_sizes(found, nodes.team).argmax())
    labels[kept] = found
    return in_order_of_appearance(labels, nodes)


def cluster_sizes(labels: Array, team: Team) -> Array:
    return np.asarray(team.sum(np.bincount(labels, minlength=team.max(labels.max(initial=0)) + 1)))


def in_order_of_appearance(labels: Array, nodes: Rows) -> Array:
    first_seen = np.full(nodes.team.max(labels.max(initial=0)) + 1, nodes, nodes.index_type)
    np.minimum.at(first_seen, labels, nodes.numbers)
    return np.asarray(np.argsort(np.argsort(nodes.team.min(first_seen)))[labels])
