"""Exact work on bits and indices, as instructions for a device."""

from __future__ import annotations

from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from smgp.executors.workspace import Stats
from smgp.hal import SMGPU_HAL
from smgp.hal.descriptors import describe
from smgp.hal.formats import WORD_BITS, Array, Format, as_words, words_for
from smgp.hal.isa import Batch, Op, View

# Rows of bits that start on a 512-bit line take the card one read for each line, and GPUs whole sectors.
_LINE_WORDS = 16
# The collector can run in the middle of a device's call, or on another thread, so it only lists buffers here.
_COLLECTED: WeakKeyDictionary[SMGPU_HAL, list[int]] = WeakKeyDictionary()


def free_collected(hal: SMGPU_HAL) -> None:
    """Free the buffers of each Offload that was collected without being closed."""
    handles = _COLLECTED.get(hal)
    while handles:
        hal.back_end.free(handles.pop())


class Offload:
    """Holds its buffers until it is closed, or collected."""

    def __init__(self, hal: SMGPU_HAL, stats: Stats) -> None:
        self.hal = hal
        self.stats = stats
        self._handles: set[int] = set()
        self._collected = _COLLECTED.setdefault(hal, [])

    def __del__(self) -> None:
        self._collected += self._handles

    def zeros(self, rows: int, cols: int, format: Format = Format.INDEX) -> View:
        stride = _aligned_words(cols) * WORD_BITS if format is Format.BITS else cols
        handle = self.hal.back_end.alloc(rows * words_for(stride, format))
        self._handles.add(handle)
        return View(handle, 0, rows, cols, stride, format)

    def upload_indices(self, values: Array) -> View:
        """A vector becomes one row."""
        matrix = np.atleast_2d(values).astype(np.int32, copy=False)
        view = self.zeros(matrix.shape[0], matrix.shape[1])
        self.write(view, matrix)
        return view

    def upload_bits(self, words: Array, cols: int) -> View:
        view = self.zeros(len(words), cols, Format.BITS)
        self.write(view, words)
        return view

    def write(self, view: View, words: Array) -> None:
        """Whole rows of a buffer of ours."""
        if len(words) > 1 and words.shape[1] < view.pitch:
            padded = np.empty((len(words), view.pitch), words.dtype)
            padded[:, : words.shape[1]], padded[:, words.shape[1] :] = words, 0
            words = padded
        self.hal.upload(view, as_words(words))

    def download(self, view: View) -> Array:
        """Whole rows of a buffer of ours; bits stay packed."""
        words = self.hal.download(view, view.rows * view.pitch)
        return words.reshape(view.rows, view.pitch)[:, : view.row_words].view(view.format.storage)

    def run(self, op: Op, **arguments: Any) -> None:
        self.stats.device[op.label] += 1
        self.hal.submit(_batch(op, **arguments))

    def free(self, *views: View) -> None:
        for view in views:
            self._handles.remove(view.handle)
            self.hal.back_end.free(view.handle)

    def close(self) -> None:
        while self._handles:
            self.hal.back_end.free(self._handles.pop())


# Repeated searches send the same instruction, and describing it takes a tenth of their time on a GPU.
@lru_cache(maxsize=16, typed=True)
def _batch(op: Op, **arguments: Any) -> Batch:
    return Batch().add(op, describe(op, **arguments))


def _aligned_words(bits: int) -> int:
    """The fewest words that hold a row and divide a line, or are whole lines."""
    words = words_for(bits, Format.BITS)
    return -(-words // _LINE_WORDS) * _LINE_WORDS if words > _LINE_WORDS else 1 << max(words - 1, 0).bit_length()
