"""Hamming distances on the host, between rows of packed bits that end in zeros."""

from __future__ import annotations

import numpy as np

from smgp.executors.workspace import Stats
from smgp.hal.formats import WORD_BITS, Array

# A tile of this many words, and what is computed from it, stay in a core's cache.
_TILE_WORDS = 1 << 16


def hamming(queries: Array, memory: Array) -> Array:
    """The distance from each query to each row of memory, as int32."""
    distances = np.empty((len(queries), len(memory)), np.int32)
    width = queries.shape[1]
    queries = _long_words(queries)[:, None]
    rows = max(1, min(_TILE_WORDS // width, len(memory)))
    together = max(1, _TILE_WORDS // (rows * width))
    for start in range(0, len(memory), rows):
        tile = _long_words(memory[start : start + rows])
        for first in range(0, len(queries), together):
            differing = np.bitwise_count(queries[first : first + together] ^ tile)
            differing.sum(axis=2, dtype=np.int32, out=distances[first : first + together, start : start + rows])
    return distances


def hamming_matrix(stats: Stats, words: Array) -> Array:
    """The distances between all rows, as int32."""
    stats.host["distances"] += 1
    distances = np.empty((len(words), len(words)), np.int32)
    step = 128
    for start in range(0, len(words), step):
        band = hamming(words[start : start + step], words[start:])
        distances[start : start + step, start:], distances[start:, start : start + step] = band, band.T
    return distances


def nearest(distances: Array, k: int, skip: Array | None) -> tuple[Array, Array]:
    """The columns and values of each row's k smallest distances, in order, and of equals the lowest column."""
    keys = distances.astype(np.int64) << WORD_BITS | np.arange(distances.shape[1])
    if skip is not None:
        keys = keys[:, ~skip]
    keys.partition(k - 1, axis=1)
    best = np.sort(keys[:, :k], axis=1)
    return best & 0xFFFFFFFF, best >> WORD_BITS


def _long_words(words: Array) -> Array:
    """Counting the ones of 64 bits costs no more than counting those of 32."""
    rows, width = words.shape
    if width % 2 == 0:
        return np.ascontiguousarray(words).view(np.uint64)
    padded = np.empty((rows, width + 1), np.uint32)
    padded[:, :width], padded[:, width] = words, 0
    return padded.view(np.uint64)
