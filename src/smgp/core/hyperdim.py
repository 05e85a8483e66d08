"""Random bipolar hypervectors."""

from __future__ import annotations

import operator

import numpy as np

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
        vectors = np.empty((n, self.dim), np.int8)
        for vector in vectors:
            vector[:] = self._vector(_GENERATED, self._generated)
            self._generated += 1
        return vectors

    def vector_for_node(self, serial: int) -> Array:
        """The same vector for the same number, so that a graph need not store it."""
        return self._vector(_NODES, serial)

    def _vector(self, stream: int, number: int) -> Array:
        # A bit generator's raw output, unlike a Generator's methods, is stable across NumPy releases.
        bits = np.random.PCG64(np.random.SeedSequence(self._entropy, spawn_key=(stream, number)))
        words = bits.random_raw(-(-self.dim // 64)).astype("<u8")
        return 1 - 2 * np.unpackbits(words.view(np.uint8), count=self.dim, bitorder="little").astype(np.int8)
