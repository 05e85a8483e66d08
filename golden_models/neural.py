"""Rectifying and convolving."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from smgp.golden_models.arithmetic import Arithmetic
from smgp.hal.formats import Array
from smgp.hal.window import Window

# The patches of an image are many times its size, so they are laid out a band of rows at a time.
_BAND_ELEMENTS = 1 << 21


def relu(numbers: Arithmetic, x: Array) -> Array:
    return np.maximum(x, 0)


def conv2d(numbers: Arithmetic, x: Array, weights: Array, window: Window, relu: bool = False) -> Array:
    (filters, terms), (height, width), (down, across) = weights.shape, window.output, window.stride
    out = np.empty((len(x), filters, height * width), numbers.format.storage)
    band = max(1, _BAND_ELEMENTS // (width * max(terms, filters, 1)))
    for image, result in zip(x, out, strict=True):
        padded = np.pad(image.reshape(window.image), [(0, 0), *((size, size) for size in window.padding)])
        patches = sliding_window_view(padded, window.kernel, (1, 2))[:, ::down, ::across]
        for top in range(0, height, band):
            rows = min(band, height - top)
            columns = patches[:, top : top + rows].transpose(0, 3, 4, 1, 2).reshape(terms, rows * width)
            total = numbers.matmul(weights, columns)
            total = numbers.rectified(total) if relu else total
            result[:, top * width : (top + rows) * width] = numbers.round(total, numbers.shift)
    return out.reshape(len(x), filters * height * width)
