"""Rectifying and convolving."""

from __future__ import annotations

import math

import numpy as np

from smgp.golden_models.arithmetic import Arithmetic
from smgp.hal.formats import Array
from smgp.hal.window import Window

# The patches of an image are many times its size, so they are laid out a band of rows at a time.
_BAND_ELEMENTS = 1 << 21


def relu(numbers: Arithmetic, x: Array) -> Array:
    return np.maximum(x, 0)


def matmul_relu(numbers: Arithmetic, a: Array, b: Array) -> Array:
    return numbers.round(numbers.rectified(numbers.matmul(a, b)), numbers.shift)


def conv2d(numbers: Arithmetic, x: Array, weights: Array, window: Window, relu: bool = False) -> Array:
    (filters, terms), (channels, height, width) = weights.shape, window.image
    out = np.empty((len(x), filters, *window.output), numbers.format.storage)
    rows, cols = _sources(window, 0), _sources(window, 1)
    band = max(1, _BAND_ELEMENTS // (window.output[1] * max(terms, filters, 1)))
    bordered = np.zeros((channels, height + 1, width + 1), x.dtype)
    for image, result in zip(x, out, strict=True):
        bordered[:, :-1, :-1] = image.reshape(window.image)
        for top in range(0, window.output[0], band):
            # [channel, u, v, i, j]
            patches = bordered[:, rows[:, top : top + band]][..., cols].swapaxes(2, 3)
            total = numbers.matmul(weights, patches.reshape(terms, math.prod(patches.shape[3:])))
            total = numbers.rectified(total) if relu else total
            result[:, top : top + band] = numbers.round(total, numbers.shift).reshape(filters, *patches.shape[3:])
    return out.reshape(len(x), math.prod(out.shape[1:]))


def _sources(window: Window, axis: int) -> Array:
    """Along one axis, [u, i] is the image index that kernel index u reads for result i.

    In the padding it is -1, which selects the border of zeros that `conv2d` appends.
    """
    starts = np.arange(window.output[axis]) * window.stride[axis] - window.padding[axis]
    lines = np.arange(window.kernel[axis])[:, None] + starts
    return np.where((lines >= 0) & (lines < window.image[1 + axis]), lines, -1)
