"""Topology instructions."""

from __future__ import annotations

import numpy as np

from smgp.golden_models.hypervectors import Bits, hamming
from smgp.hal.formats import Array


def distances(x: Bits) -> Array:
    return hamming(x, x)


def spanning_tree(x: Array) -> tuple[Array, Array]:
    """Each node's parent, and the length of the edge to it."""
    parents, lengths = np.zeros(len(x), np.int32), np.zeros(len(x), np.int32)
    outside = np.arange(1, len(x))
    lengths[outside] = x[:1, outside].ravel()
    while len(outside):
        joining = outside[np.argmin(lengths[outside])]
        outside = outside[outside != joining]
        closer = outside[x[joining, outside] < lengths[outside]]
        parents[closer], lengths[closer] = joining, x[joining, closer]
    return parents, lengths
