"""Graph and spectral instructions, on CSR matrices."""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy.sparse as sp

from smgp.golden_models.arithmetic import Arithmetic, Sum
from smgp.hal.errors import BAD_COLUMN_INDEX, BAD_ROW_POINTERS, DeviceFaultError
from smgp.hal.formats import Array


def degree_scale(numbers: Arithmetic, indptr: Array, weights: Array) -> Array:
    check_pattern(indptr, len(weights))
    return numbers.inverse_root(_row_sums(numbers, indptr, weights))


def laplacian(
    numbers: Arithmetic, indptr: Array, indices: Array, weights: Array, scale: Array | None
) -> tuple[Array, Array]:
    """The diagonal, and the values that go with the adjacency's own pattern."""
    check_pattern(indptr, len(weights), indices)
    if scale is None:
        return numbers.round(_row_sums(numbers, indptr, weights), 0), numbers.round(-numbers.term(weights, 0), 0)
    row_scale = np.repeat(scale, np.diff(indptr))
    both_ends = numbers.round(numbers.product(row_scale, scale[indices]), numbers.shift)
    one = 1 << numbers.shift
    return np.where(scale != 0, one, 0), numbers.round(-numbers.product(weights, both_ends), numbers.shift)


def sparse_step(
    numbers: Arithmetic,
    indptr: Array,
    indices: Array,
    values: Array,
    diagonal: Array | None,
    x: Array,
    z: Array | None,
    alpha: float,
    beta: float,
    gamma: float,
) -> Array:
    check_pattern(indptr, len(values), indices)
    n = len(x)
    total = numbers.products(lambda a, b: sp.csr_array((a, indices, indptr), shape=(n, n)) @ b, values, x)
    if diagonal is not None:
        total += numbers.product(diagonal[:, None], x)
    product = numbers.round(total, numbers.shift)

    total = numbers.product(alpha, product) + numbers.product(beta, x)
    if z is not None:
        total += numbers.product(gamma, z)
    return numbers.round(total, numbers.scalar_shift)


def sparse_product(
    numbers: Arithmetic,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    z: Array | None,
    alpha: float,
    gamma: float,
) -> Array:
    check_pattern(indptr, len(values), indices, len(x))
    shape = len(indptr) - 1, len(x)
    total = alpha * numbers.products(lambda a, b: sp.csr_array((a, indices, indptr), shape=shape) @ b, values, x)
    return numbers.round(total if z is None else total + numbers.product(gamma, z), 0)


def laplacian_step(
    numbers: Arithmetic,
    indptr: Array,
    indices: Array,
    weights: Array,
    diagonal: Array | None,
    divisor: Array | None,
    x: Array,
    z: Array | None,
    alpha: float,
    beta: float,
    gamma: float,
) -> Array:
    check_pattern(indptr, len(weights), indices)
    total = sum_by_rows(indptr, weights, differences(indptr, indices, x))
    if diagonal is not None:
        total += numbers.product(diagonal, x)
    total *= alpha
    if z is not None:
        total += numbers.product(gamma, z)
    return numbers.round(numbers.product(beta, x) + (total if divisor is None else total / divisor), 0)


def differences(indptr: Array, indices: Array, x: Array) -> Array:
    """`x[i] - x[j]` in float64, for each entry at (i, j)."""
    return np.asarray(np.repeat(x.astype(np.float64), np.diff(indptr), axis=0) - x[indices])


def sum_by_rows(indptr: Array, weights: Array, terms: Array) -> Array:
    """For each row, the sum of `weights[e] * terms[e]` over its entries."""
    shape = len(indptr) - 1, len(weights)
    return np.asarray(sp.csr_array((weights, np.arange(len(weights)), indptr), shape=shape) @ terms)


def _row_sums(numbers: Arithmetic, indptr: Array, weights: Array) -> Sum:
    return numbers.positive_products(partial(sum_by_rows, indptr), weights, np.ones_like(weights))


def check_pattern(indptr: Array, entries: int, indices: Array | None = None, cols: int | None = None) -> None:
    if indptr[0] != 0 or indptr[-1] != entries or (indptr[1:] < indptr[:-1]).any():
        raise DeviceFaultError(BAD_ROW_POINTERS)
    cols = len(indptr) - 1 if cols is None else cols
    if indices is not None and ((indices < 0) | (indices >= cols)).any():
        raise DeviceFaultError(BAD_COLUMN_INDEX)
