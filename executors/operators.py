"""A matrix that stays with an executor, for SciPy's iterative solvers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from smgp.executors.offload import Offload
from smgp.executors.scaling import column_exponents, real_array
from smgp.hal.formats import Array, Format, decode, encode
from smgp.hal.isa import MAX_DIMENSION, Op, View

if TYPE_CHECKING:
    from smgp.executors.base import Executor

# In fixed point, values below 1 are held with this many fractional bits.
_FRAC_BITS = 30


def linear_operator(executor: Executor, matrix: Any) -> LinearOperator:
    matrix = _checked(matrix)
    with executor.offload("spectral" if sp.issparse(matrix) else "matmul") as device:
        product = _HostProduct(executor, matrix) if device is None else _DeviceProduct(executor, device, matrix)

    def apply(x: Array, transposed: bool = False) -> Array:
        if np.iscomplexobj(x):
            return apply(x.real, transposed) + 1j * apply(x.imag, transposed)
        columns = real_array(x, "x")
        return product(columns if columns.ndim == 2 else columns[:, None], transposed)

    def apply_transposed(x: Array) -> Array:
        return apply(x, True)

    return LinearOperator(matrix.shape, apply, apply_transposed, apply, product.dtype, apply_transposed)


def square_csr(matrix: Any) -> tuple[Array, Array, Array]:
    """Row pointers, columns and values of a CSR matrix with empty rows added, as the sparse step needs it square."""
    entries = matrix.indptr[-1]
    indptr = np.pad(matrix.indptr, (0, max(matrix.shape) - matrix.shape[0]), mode="edge")
    return indptr, matrix.indices[:entries], matrix.data[:entries]


def _checked(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        matrix = real_array(matrix, "the matrix")
    if matrix.ndim != 2:
        raise ValueError(f"a linear operator needs a matrix, not an array of shape {matrix.shape}")
    if not sp.issparse(matrix):
        return matrix
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"the matrix must hold real numbers, not {matrix.dtype}")
    if max(*matrix.shape, matrix.nnz) > MAX_DIMENSION:
        raise ValueError(f"a sparse matrix can have at most {MAX_DIMENSION:,} rows, columns and entries")
    matrix = sp.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.check_format()
    real_array(matrix.data, "the matrix's data")
    return matrix


class _HostProduct:
    dtype = np.dtype(np.float64)

    def __init__(self, executor: Executor, matrix: Any) -> None:
        self._stats = executor.stats
        self._matrix = matrix if sp.issparse(matrix) else np.array(matrix, np.float64)

    def __call__(self, x: Array, transposed: bool) -> Array:
        self._stats.host["sparse_step" if sp.issparse(self._matrix) else "matmul"] += 1
        return np.asarray((self._matrix.T if transposed else self._matrix) @ x)


class _Side(NamedTuple):
    """The matrix or its transpose."""

    operands: dict[str, Any]
    growth: int  # no sum of a row's magnitudes reaches 2^growth


class _DeviceProduct:
    """Scales the matrix, and each column that it multiplies, to below 1. Its buffers go when it is collected."""

    def __init__(self, executor: Executor, device: Offload, matrix: Any) -> None:
        self._executor, self._format, self._shape = executor, executor.format, matrix.shape
        self.dtype = np.dtype(np.float32 if self._format is Format.FLOAT32 else np.float64)
        self._is_sparse = sp.issparse(matrix)
        self._held = Offload(device.hal, device.stats)
        values = matrix.data if self._is_sparse else matrix
        self._exponent = int(column_exponents(values.reshape(-1, 1))[0])
        values = np.ldexp(values, -self._exponent)
        if self._is_sparse:
            matrix = sp.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
            self._sides = {False: self._sparse_side(matrix)}
        else:
            view = self._upload(self._held, values)
            self._sides = {
                flip: _Side({"a": view, "transpose_a": flip}, _growth(values.T if flip else values))
                for flip in (False, True)
            }

    def __call__(self, x: Array, transposed: bool) -> Array:
        format, rows, width = self._format, self._shape[transposed], x.shape[1]
        exponents = column_exponents(x)
        with self._executor.offload("spectral" if self._is_sparse else "matmul") as device:
            assert device is not None
            if transposed not in self._sides:
                self._sides[transposed] = self._sparse_side(self._download_sparse().T.tocsr())
            operands, growth = self._sides[transposed]
            growth *= format.is_fixed
            shift = (_FRAC_BITS + growth) * format.is_fixed
            scaled = np.ldexp(x, -exponents, dtype=np.result_type(x, self.dtype))
            if self._is_sparse:
                out = device.zeros(max(self._shape), width, format)
                columns = self._upload(device, scaled, out.rows)
                device.run(Op.SPARSE_STEP, **operands, x=columns, out=out, shift=shift, scalar_shift=0)
            else:
                out = device.zeros(rows, width, format)
                device.run(Op.MATMUL, **operands, b=self._upload(device, scaled), out=out, shift=shift)
            product = self._download(out.between_rows(0, rows))
        with np.errstate(over="ignore"):
            product = np.ldexp(product, exponents + self._exponent + growth)
        if not np.isfinite(product).all():
            raise ValueError(f"the result is too large for {product.dtype}")
        return np.asarray(product)

    def _sparse_side(self, matrix: sp.csr_array) -> _Side:
        indptr, indices, values = square_csr(matrix)
        pattern = {"indptr": self._held.upload_indices(indptr), "indices": self._held.upload_indices(indices)}
        return _Side(pattern | {"values": self._upload(self._held, values[None])}, _growth(matrix))

    def _download_sparse(self) -> sp.csr_array:
        views = self._sides[False].operands
        indptr, indices = (self._held.download(views[name])[0] for name in ("indptr", "indices"))
        return sp.csr_array((self._download(views["values"])[0], indices, indptr[: self._shape[0] + 1]), self._shape)

    def _upload(self, device: Offload, values: Array, rows: int | None = None) -> View:
        format = self._format
        view = device.zeros(rows or len(values), values.shape[1], format)
        if format.is_fixed:
            values = np.ldexp(values, _FRAC_BITS - format.frac_bits)
        device.hal.upload(view, encode(values, format)[0])
        return view

    def _download(self, view: View) -> Array:
        format = self._format
        values = decode(self._held.hal.download(view, view.span), format, view.rows * view.cols)
        values = values.reshape(view.rows, view.cols)
        return np.asarray(np.ldexp(values, format.frac_bits - _FRAC_BITS)) if format.is_fixed else values


def _growth(matrix: Any) -> int:
    return max(0, math.frexp(abs(matrix).sum(axis=1).max(initial=0))[1])
