"""Hypervector instructions, on packed bits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from smgp.hal.formats import WORD_MAX, Array, pack_bits, unpack_bits


class Bits(NamedTuple):
    """Rows of `cols` bits in whole words, with zeros after the last."""

    words: Array
    cols: int

    @classmethod
    def trimmed(cls, words: Array, cols: int) -> Bits:
        return cls(words & pack_bits(np.ones(cols, bool)), cols)

    def unpacked(self) -> Array:
        return unpack_bits(self.words, self.cols)


def bind(x: Bits, z: Bits) -> Array:
    return np.asarray(x.words ^ z.words)


def permute(x: Bits, amount: int) -> Array:
    return pack_bits(np.roll(x.unpacked(), amount, axis=1))


def bundle(x: Bits, ties: Bits) -> Array:
    ones = x.unpacked().sum(axis=0, dtype=np.int64)
    zeros = len(x.words) - ones
    return pack_bits(np.where(ones == zeros, ties.unpacked(), ones > zeros))


def hamming(queries: Bits, memory: Bits) -> Array:
    distances = np.empty((len(queries.words), len(memory.words)), np.int32)
    for row, query in zip(distances, queries.words, strict=True):
        row[:] = np.bitwise_count(memory.words ^ query).sum(axis=1)
    return distances


def search(queries: Bits, memory: Bits, skip: Bits | None, out: Array) -> tuple[Array, Array]:
    rows = np.arange(len(memory.words)) if skip is None else np.flatnonzero(skip.unpacked() == 0)
    candidates = hamming(queries, memory)[:, rows]
    best = np.argsort(candidates, axis=1, kind="stable")[:, : out.shape[1]]
    distances, nearest = np.full(out.shape, WORD_MAX), np.full(out.shape, -1)
    distances[:, : len(rows)], nearest[:, : len(rows)] = np.take_along_axis(candidates, best, axis=1), rows[best]
    return distances, nearest
