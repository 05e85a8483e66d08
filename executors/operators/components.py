"""A graph's connected components, ranked by size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from smgp.executors.ranks.rows import Route, Rows
from smgp.hal.formats import Array


def component_roots(symmetric: sp.csr_array) -> Array | None:
    """Each node's component, named by its lowest node; None if there is only one."""
    # In a symmetric matrix strong components are the weak ones, and SciPy finds them without transposing.
    count, labels = connected_components(symmetric, connection="strong")
    return np.unique(labels, return_index=True)[1][labels] if count > 1 else None


class Ranking(NamedTuple):
    """The components by falling size, equal sizes in node order. There may be too many for one rank to list."""

    places: Array  # of each node's component, from 0
    sizes: Array  # the distinct ones
    counts: Array  # of the components that have each size

    @classmethod
    def of(cls, nodes: Rows, roots: Array) -> Ranking:
        team, (names, members) = nodes.team, nodes.distinct(roots)
        route = Route(nodes, names)
        size_at = np.bincount(route.rows, route.send(np.bincount(members)), nodes.own).astype(np.int64)
        own = np.flatnonzero(size_at)
        own = own[np.argsort(-size_at[own], kind="stable")]
        sizes = np.unique(team.joined(np.unique(size_at[own])))[::-1]
        kinds = np.searchsorted(-sizes, -size_at[own])
        here = np.bincount(kinds, minlength=len(sizes))
        counts = team.sum(here)
        # Before a component come all larger ones, and those of its size on earlier ranks.
        elsewhere = (counts - here).cumsum() - (counts - here) + team.earlier(here)
        place_at = np.zeros(nodes.own, np.int64)
        place_at[own] = np.arange(len(own)) + elsewhere[kinds]
        return cls(route.reply(place_at[route.rows])[members], sizes, counts)

    def largest_sizes(self, count: int) -> Array:
        """Those of the first components."""
        return np.repeat(self.sizes, np.diff(np.minimum(self.counts.cumsum(), count), prepend=0))

    def size_at(self, place: int) -> int:
        return int(self.sizes[self.counts.cumsum().searchsorted(place, "right")])
