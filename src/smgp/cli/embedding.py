"""The embedding that `smgp spectral --plot` draws."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from smgp.executors import Eigenpairs
from smgp.executors.operators import graphs
from smgp.executors.ranks.team import ALONE, Team
from smgp.files.spectrum_plot import Embedding
from smgp.hal.formats import Array

_VECTORS = 3  # the null vector, and one for each axis
_STRAY_SHARE = 1e-6  # of a vector's squared length, that may lie in the wrong component
_MOST_GATHERED = 2_000_000


def embed_largest_component(
    adjacency: sp.csr_array,
    pairs: Eigenpairs,
    normalized: bool,
    solve: Callable[[sp.csr_array, int], Eigenpairs],
    team: Team = ALONE,
) -> Embedding:
    """`pairs` are the whole graph's. If too few of them belong to that component, it is solved on its own."""
    _, facts, scale = graphs.prepare(adjacency, normalized, team)
    nodes, values, vectors = np.arange(adjacency.shape[0]), pairs.values, pairs.vectors
    if facts.roots is not None:
        nodes = np.flatnonzero(facts.ranking.places == 0)
        values, vectors = _pairs_within(pairs, nodes, team)
    if (size := team.sum(len(nodes))) == 1:
        return Embedding(nodes, np.zeros((len(nodes), 2)), np.zeros(1), normalized)
    if len(values) < min(_VECTORS, size):
        own = solve(graphs.subgraph(adjacency, nodes, team), max(len(pairs.values), _VECTORS))
        values, vectors = own.values, own.vectors
    coordinates = np.zeros((len(nodes), 2))
    coordinates[:, : len(values) - 1] = vectors[:, 1:_VECTORS]
    if normalized:
        coordinates /= np.sqrt(facts.degrees[nodes, None]) * np.sqrt(scale)
    return Embedding(nodes, coordinates, values, normalized)


def on_first_rank(embedding: Embedding, labels: Array | None, team: Team) -> tuple[Embedding, Array | None] | None:
    """All ranks' nodes, or a random sample of very many, with their labels. None on the other ranks."""
    if team.size == 1:
        return embedding, labels
    size, own = team.sum(len(embedding.nodes)), np.zeros(len(embedding.nodes), int)
    kept = np.random.default_rng(team.rank).random(len(own)) * size < _MOST_GATHERED
    parts = list(
        team.in_turn((embedding.coordinates[kept], (own if labels is None else labels[embedding.nodes])[kept]))
    )
    if team.rank:
        return None
    coordinates, clusters = map(np.concatenate, zip(*parts, strict=True))
    whole = embedding._replace(nodes=np.arange(len(clusters)), coordinates=coordinates, size=size)
    return whole, None if labels is None else clusters


def _pairs_within(pairs: Eigenpairs, nodes: Array, team: Team) -> tuple[Array, Array]:
    """A component's values and vectors, up to the first vector that it shares with another by a repeated value."""
    vectors = pairs.vectors[nodes]
    totals, inside = team.sum([np.einsum("ij,ij->j", x, x, dtype=np.float64) for x in (pairs.vectors, vectors)])
    is_within, is_outside = inside > (1 - _STRAY_SHARE) * totals, inside < _STRAY_SHARE * totals
    kept = is_within & np.logical_and.accumulate(is_within | is_outside)
    return pairs.values[kept], vectors[:, kept]
