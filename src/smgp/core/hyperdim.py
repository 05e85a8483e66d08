"""Random bipolar hypervectors."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import ArrayLike

from smgp.core.bipolar import unpack
from smgp.core.seeded import seeded_words
from smgp.executors import Executor
from smgp.executors.base import executor_or_software
from smgp.hal.formats import Array

_GENERATED, _NODES = range(2)


class HyperdimensionalMemory:
    """A source of int8 vectors of +1 and -1. The seed fixes them on every device."""

    def __init__(self, dim: int = 10000, seed: int | None = None, executor: Executor | None = None) -> None:
        if operator.index(dim) < 1:
            raise ValueError(f"the hypervector dimension must be at least 1, not {dim}")
        self.dim = dim
        self.executor = executor_or_software(executor)
        self._entropy = np.random.SeedSequence(seed).entropy
        self._generated = 0

    def generate(self, n: int = 1) -> Array:
        """New vectors, of shape (n, dim)."""
        words = seeded_words(self._entropy, _GENERATED, self._generated + np.arange(n), self.dim)
        self._generated += n
        return unpack(words, self.dim)

    def vector_for_node(self, serial: int) -> Array:
        """The same vector for the same number, so that a graph need not store it."""
        return unpack(self.packed_for_nodes([serial]), self.dim).reshape(-1)

    def packed_for_nodes(self, serials: ArrayLike) -> Array:
        """`vector_for_node` of each serial, as rows of packed bits."""
        return seeded_words(self._entropy, _NODES, np.asarray(serials), self.dim)
