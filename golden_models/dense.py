"""Dense instructions."""

from __future__ import annotations

import numpy as np

from smgp.golden_models.arithmetic import Arithmetic
from smgp.hal.formats import Array


def matmul(
    numbers: Arithmetic,
    a: Array,
    b: Array,
    z: Array | None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    subtract: bool = False,
) -> Array:
    total = numbers.matmul(a.T if transpose_a else a, b.T if transpose_b else b)
    if subtract:
        total = -total
    if z is not None:
        total += numbers.term(z, numbers.shift)
    return numbers.round(total, numbers.shift)


def axpby(numbers: Arithmetic, x: Array, z: Array | None, alpha: float, beta: float) -> Array:
    total = numbers.product(alpha, x)
    if z is not None:
        total += numbers.product(beta, z)
    return numbers.round(total, numbers.scalar_shift)


def scale_columns(numbers: Arithmetic, x: Array, scale: Array) -> Array:
    return numbers.round(numbers.product(scale, x), numbers.shift)


def scale_rows(numbers: Arithmetic, x: Array, scale: Array, alpha: float, divide: bool = False) -> Array:
    scaled = numbers.product(alpha, x)
    return numbers.round(scaled / scale if divide else scaled * scale, 0)


def column_norms(numbers: Arithmetic, x: Array) -> Array:
    return numbers.root(numbers.positive_products(lambda a, b: np.einsum("ij,ij->j", a, b), x, x))
