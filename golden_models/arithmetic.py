"""The two kinds of arithmetic in which the instructions are written.

Both form sums of products, then round them: fixed point sums exactly, and floats sum in float64.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from smgp.golden_models import exact
from smgp.golden_models.exact import Wide
from smgp.hal.formats import WORD_MAX, WORD_MIN, Array, Format
from smgp.hal.isa import Descriptor

Sum = Any  # a Wide in fixed point, a float64 array otherwise


class Arithmetic:
    """Floating point, where shifts are 0 and nothing clamps."""

    clamped = False

    def __init__(self, descriptor: Descriptor) -> None:
        self.format: Format = descriptor.format
        self.shift = descriptor.shift
        self.scalar_shift = descriptor.scalar_shift

    def product(self, a: Array | float, b: Array) -> Sum:
        return np.asarray(a, np.float64) * b

    def products(self, form: Callable[[Array, Array], Array], a: Array, b: Array) -> Sum:
        """Sums of products of `a` and `b`, as the bilinear function `form` pairs them."""
        return form(a.astype(np.float64, copy=False), b.astype(np.float64, copy=False))

    def positive_products(self, form: Callable[[Array, Array], Array], a: Array, b: Array) -> Sum:
        """The same for terms of one sign, whose rounding errors would pile up past those of a device's careful sum.

        The factors' leading bits give a sum that is exact up to 2^21 terms, and the rest add little to it.
        """
        if self.format is not Format.FLOAT64 or not (np.isfinite(a).all() and np.isfinite(b).all()):
            return self.products(form, a, b)
        a_high, b_high = _leading_bits(a), _leading_bits(b)
        return form(a_high, b_high) + (form(a_high, b - b_high) + form(a - a_high, b))

    def matmul(self, a: Array, b: Array) -> Sum:
        return self.products(np.matmul, a, b)

    def term(self, values: Array, shift: int) -> Sum:
        """The sum that rounds to `values` under this shift."""
        return values.astype(np.float64)

    def rectified(self, total: Sum) -> Sum:
        return np.maximum(total, 0)

    def round(self, total: Sum, shift: int) -> Array:
        return np.asarray(total, self.format.storage)

    def root(self, total: Sum) -> Array:
        return self.round(np.sqrt(total), 0)

    def inverse_root(self, total: Sum) -> Array:
        return self.round(np.where(total > 0, 1 / np.sqrt(total), 0), 0)


class FixedArithmetic(Arithmetic):
    """Fixed point. `clamped` turns true when any result is clamped."""

    def product(self, a: Array | float, b: Array) -> Wide:
        return Wide.of(np.asarray(a, np.int64) * b)

    def products(self, form: Callable[[Array, Array], Array], a: Array, b: Array) -> Wide:
        return exact.bilinear(form, a, b)

    def matmul(self, a: Array, b: Array) -> Wide:
        return exact.bilinear(exact.matmul_halves, a, b)

    def term(self, values: Array, shift: int) -> Wide:
        return Wide.of(values, shift)

    def rectified(self, total: Wide) -> Wide:
        return Wide(np.maximum(total.high, 0), np.where(total.high < 0, 0, total.low))

    def round(self, total: Wide, shift: int) -> Array:
        return self._clamp(total.rounded(shift))

    def root(self, total: Wide) -> Array:
        roots = [exact.rounded_root(square, 4**self.shift) for square in total.integers()]
        return self._clamp(np.array(roots, np.int64))

    def inverse_root(self, total: Wide) -> Array:
        # Sum and result both have `shift` fractional bits: 2^shift / sqrt(sum / 2^shift).
        roots = [exact.rounded_root(8**self.shift, value) if value > 0 else 0 for value in total.integers()]
        return self._clamp(np.array(roots, np.int64))

    def _clamp(self, values: Array) -> Array:
        words = np.clip(values, WORD_MIN, WORD_MAX)
        self.clamped |= bool((words != values).any())
        return np.asarray(words, np.int32)


def _leading_bits(values: Array) -> Array:
    """Those within 16 places of the largest magnitude's first."""
    last = np.frexp(np.abs(values).max(initial=0))[1] - 16
    return np.asarray(np.ldexp(np.trunc(np.ldexp(values, -last)), last))


def arithmetic_for(descriptor: Descriptor) -> Arithmetic:
    return (FixedArithmetic if descriptor.format.is_fixed else Arithmetic)(descriptor)
