"""The primitives in NumPy and SciPy, in float64 unless narrowed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Coarsening, Network, Step
from smgp.executors.arrays.coarsening import coarsen
from smgp.executors.arrays.host_sparse import HostMatrix
from smgp.executors.arrays.host_threads import BAND_ROWS, Threads, one_blas_thread
from smgp.executors.stats import Stats
from smgp.golden_models.memory import uniform_numbers
from smgp.hal.formats import Array, Format
from smgp.hal.memory_limits import available_bytes

_TALL_COLUMNS = 256


class HostArrays(Arrays):
    is_host = True

    def __init__(self, stats: Stats, format: Format = Format.FLOAT64, threads: Threads | None = None) -> None:
        super().__init__(format, stats)
        self._threads = threads or Threads()

    @property
    def memory_bytes(self) -> int:
        return available_bytes()

    def narrowed(self, matrix: HostMatrix) -> tuple[Arrays, HostMatrix] | None:
        if self.format is Format.FLOAT32:
            return None
        narrow = HostArrays(self.stats, Format.FLOAT32, self._threads)
        return narrow, narrow.upload_sparse(matrix.whole, 1.0)

    def upload_sparse(self, matrix: sp.csr_array, bound: float) -> HostMatrix:
        return HostMatrix(matrix.astype(self.format.storage, copy=False))

    def download_sparse(self, matrix: HostMatrix) -> sp.csr_array:
        return matrix.whole

    def zeros(self, rows: int, cols: int, bound: float) -> Array:
        return np.zeros((rows, cols), self.format.storage)

    def upload(self, values: Array, bound: float) -> Array:
        return np.array(values, self.format.storage, order="C")

    def store(self, out: Array, values: Array) -> None:
        out[...] = values

    def download(self, block: Array) -> Array:
        return block

    def between_rows(self, block: Array, start: int, stop: int) -> Array:
        return block[start:stop]

    def columns(self, block: Array, start: int, stop: int) -> Array:
        return block[:, start:stop]

    def full(self, rows: int, cols: int, value: float) -> Array:
        return np.full((rows, cols), value, self.format.storage)

    def random(self, out: Array, amplitude: float, seed: int) -> None:
        self.stats.host["random"] += 1
        np.multiply(uniform_numbers(seed, out.shape), amplitude / 2**23, out=out)

    def steps(
        self, matrix: HostMatrix, out: Array, x: Array, step: Step, count: int, on_step: Callable[[], None]
    ) -> None:
        self.stats.host["sparse_step"] += count
        matrix.steps(self._threads, out, x, step, count, on_step)

    def sparse_product(self, matrix: HostMatrix, out: Array, x: Array, gamma: float = 0.0, alpha: float = 1.0) -> None:
        self.stats.host["sparse_product"] += 1
        if matrix.core is not None:
            used_rows, used_cols, core = matrix.core
            if gamma != 1:
                out[...] = gamma * out if gamma else 0
            out[used_rows] += alpha * (core @ x[used_cols])
            return

        def store(rows: slice, product: Array) -> None:
            if alpha != 1:
                product *= alpha
            out[rows] = product + gamma * out[rows] if gamma else product

        matrix.multiply_by_bands(self._threads, x, store)

    def laplacian_step(
        self, network: Network, out: Array, x: Array, step: Step, z: Array | None = None, divisor: Array | None = None
    ) -> None:
        """Float64 is precise enough to use the assembled Laplacian, which is quicker than taking differences."""
        self.stats.host["laplacian_step"] += 1
        alpha, beta, gamma = step

        def store(rows: slice, total: Array) -> None:
            if network.shunts is not None:
                total += network.shunts[rows] * x[rows]
            total *= alpha
            if z is not None:
                total += gamma * z[rows]
            if divisor is not None:
                total *= 1 / divisor[rows]
            out[rows] = total + beta * x[rows] if beta else total

        network.edges.laplacian.multiply_by_bands(self._threads, x, store)

    def scale_rows(self, out: Array, x: Array, scale: Array, alpha: float = 1.0, divide: bool = False) -> None:
        self.stats.host["scale_rows"] += 1
        factors = alpha / scale if divide else alpha * scale
        self._threads.over_bands(len(x), lambda rows: np.multiply(x[rows], factors[rows], out=out[rows]))

    def row_norms(self, out: Array, x: Array) -> None:
        self.stats.host["row_norms"] += 1
        self._threads.over_bands(len(x), lambda rows: np.sqrt(np.vecdot(x[rows], x[rows]), out=out[rows, 0]))

    def hardmax(self, x: Array) -> None:
        self.stats.host["hardmax"] += 1

        def mark(rows: slice) -> None:
            band = x[rows]
            winners = band.argmax(axis=1)
            band[...] = 0
            band[np.arange(len(band)), winners] = 1

        self._threads.over_bands(len(x), mark)

    def coarsen(self, edges: HostMatrix, seed: int) -> Coarsening:
        return coarsen(self, edges.whole, seed)

    def axpby(self, out: Array, alpha: float, x: Array, beta: float = 0.0) -> None:
        self.stats.host["axpby"] += 1
        out[...] = alpha * x + beta * out if beta else alpha * x

    def matmul(self, out: Array, a: Array, b: Array, subtract: bool = False) -> None:
        self.stats.host["matmul"] += 1

        def multiply_band(rows: slice) -> None:
            out[rows] = out[rows] - np.dot(a[rows], b) if subtract else np.dot(a[rows], b)

        if _is_tall(a, b):
            with one_blas_thread():
                self._threads.over_bands(len(a), multiply_band)
        elif subtract:
            out -= a @ b
        else:
            np.matmul(a, b, out=out)

    def inner_products(self, out: Array, x: Array, y: Array) -> None:
        self.stats.host["matmul"] += 1
        if _is_tall(x, y):
            with one_blas_thread():
                parts = self._threads.over_bands(len(x), lambda rows: x[rows].T @ y[rows])
            out[...] = np.array(parts, np.float64).sum(axis=0)
        else:
            np.matmul(x.T, y, out=out)

    def scale_columns(self, out: Array, x: Array, scale: Array) -> None:
        self.stats.host["scale_columns"] += 1
        np.multiply(x, scale, out=out)

    def column_norms(self, x: Array, bound: float) -> Array:
        self.stats.host["column_norms"] += 1
        squares = self._threads.over_bands(len(x), lambda rows: np.einsum("ij,ij->j", x[rows], x[rows]))
        return np.asarray(np.sqrt(np.sum(squares, axis=0, dtype=np.float64)))


def _is_tall(a: Array, b: Array) -> bool:
    """Whether our threads, each on a band of rows, are quicker than those of BLAS."""
    return len(a) > BAND_ROWS and max(a.shape[1], b.shape[1]) <= _TALL_COLUMNS
