"""Exact sums of products of 32-bit words. Such sums outgrow int64, which NumPy wraps silently."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from smgp.hal.formats import Array

_LOW_BITS = 2**32 - 1
# float64 counts exactly to 2^53, and a product of two 16-bit halves is below 2^32.
_EXACT_FLOAT_TERMS = 2**21


@dataclass(frozen=True)
class Wide:
    """The integers `high * 2^32 + low`, in two int64 arrays with `0 <= low < 2^32`."""

    high: Array
    low: Array

    @classmethod
    def of(cls, values: Array, shift: int = 0) -> Wide:
        """`values * 2^shift`, for int64 values."""
        values = np.asarray(values, np.int64)
        if shift >= 32:
            return cls(values << shift - 32, np.zeros_like(values))
        return cls(values >> 32 - shift, values << shift & _LOW_BITS)

    def __add__(self, other: Wide) -> Wide:
        low = self.low + other.low
        return Wide(self.high + other.high + (low >> 32), low & _LOW_BITS)

    def __neg__(self) -> Wide:
        return Wide(-self.high + (-self.low >> 32), -self.low & _LOW_BITS)

    def rounded(self, shift: int) -> Array:
        """Divided by 2^shift, to nearest with ties to even. Results far past 32 bits only keep their sign."""
        if shift <= 32:
            bounded = np.clip(self.high, -(2 << shift), 2 << shift)
            quotient = (bounded << 32 - shift) + (self.low >> shift)
            remainder = self.low & (1 << shift) - 1
        else:
            quotient = self.high >> shift - 32
            remainder = (self.high & (1 << shift - 32) - 1) << 32 | self.low
        return np.asarray(quotient + (2 * remainder + (quotient & 1) > 1 << shift))

    def integers(self) -> list[int]:
        return [(high << 32) + low for high, low in zip(self.high.tolist(), self.low.tolist(), strict=True)]


def bilinear(product: Callable[[Array, Array], Array], a: Array, b: Array) -> Wide:
    """The exact value of a sum of products such as a matmul, from its values on 16-bit halves."""
    a_high, a_low, b_high, b_low = (
        half for words in (a.astype(np.int64), b.astype(np.int64)) for half in (words >> 16, words & 0xFFFF)
    )
    return (
        Wide.of(product(a_high, b_high), 32)
        + Wide.of(product(a_high, b_low), 16)
        + Wide.of(product(a_low, b_high), 16)
        + Wide.of(product(a_low, b_low))
    )


def matmul_halves(a: Array, b: Array) -> Array:
    """The int64 product of 16-bit integers, through BLAS."""
    total = np.zeros((a.shape[0], b.shape[1]), np.int64)
    for start in range(0, a.shape[1], _EXACT_FLOAT_TERMS):
        terms = slice(start, start + _EXACT_FLOAT_TERMS)
        total += (a[:, terms].astype(np.float64) @ b[terms].astype(np.float64)).astype(np.int64)
    return total


def rounded_root(numerator: int, denominator: int) -> int:
    """sqrt(numerator / denominator), to nearest with ties to even."""
    root = math.isqrt(numerator // denominator)
    past_midpoint = 4 * numerator - (2 * root + 1) ** 2 * denominator
    return root + (past_midpoint > 0 or (past_midpoint == 0 and root % 2 == 1))
