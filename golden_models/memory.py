"""Memory instructions."""

from __future__ import annotations

import numpy as np

from smgp.golden_models.arithmetic import Arithmetic
from smgp.hal.errors import NAN_TO_FIXED, DeviceFaultError
from smgp.hal.formats import Array, Format, from_fixed, to_fixed


def copy(numbers: Arithmetic, x: Array) -> Array:
    return x


def fill(numbers: Arithmetic, alpha: float) -> Array:
    return np.asarray(alpha)


def convert(numbers: Arithmetic, x: Array, source: Format) -> Array:
    values = from_fixed(x, source.frac_bits) if source.is_fixed else x
    if not numbers.format.is_fixed:
        return numbers.round(values, 0)
    if np.isnan(values).any():
        raise DeviceFaultError(NAN_TO_FIXED)
    words, clamped = to_fixed(values, numbers.format.frac_bits)
    numbers.clamped = clamped > 0
    return words


def random(numbers: Arithmetic, alpha: float, seed: int, shape: tuple[int, int]) -> Array:
    uniform = uniform_numbers(seed, shape)
    if numbers.format.is_fixed:
        return numbers.round(numbers.product(alpha, uniform), 23)
    return numbers.round(numbers.product(alpha, uniform / 2**23), 0)


def uniform_numbers(seed: int, shape: tuple[int, ...], first_row: int = 0) -> Array:
    """Integers in [-2^23, 2^23), each a function of the seed and its own row and column."""
    rows, cols = (np.arange(size, dtype=np.uint32) for size in shape)
    row_keys = mix_bits(mix_bits(np.array([seed], np.uint32)) + rows + np.uint32(first_row % 2**32))
    return mix_bits(row_keys[:, None] ^ mix_bits(~cols)).view(np.int32) >> 8


def mix_bits(words: Array) -> Array:
    """Chris Wellons's lowbias32 hash."""
    words = (words ^ words >> 16) * np.uint32(0x7FEB352D)
    words = (words ^ words >> 15) * np.uint32(0x846CA68B)
    return np.asarray(words ^ words >> 16)
