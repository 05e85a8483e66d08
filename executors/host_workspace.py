"""The primitives in NumPy and SciPy, in float64 unless narrowed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from smgp.executors import graphs
from smgp.executors.host_sparse import HostMatrix
from smgp.executors.host_threads import BAND_ROWS, Threads, one_blas_thread
from smgp.executors.workspace import Laplacian, Stats, Step, Workspace
from smgp.golden_models.memory import uniform_numbers
from smgp.hal.formats import Array, Format

_NARROWED_NODES = 20_000  # the blocks of a smaller graph fit the cache as they are
_TALL_COLUMNS = 256


class HostWorkspace(Workspace):
    def __init__(self, stats: Stats, format: Format = Format.FLOAT64, threads: Threads | None = None) -> None:
        super().__init__(format, stats)
        self._threads = threads or Threads()

    def narrowed(self, laplacian: Laplacian) -> tuple[Workspace, Laplacian] | None:
        if self.format is Format.FLOAT32 or len(laplacian.graph.degrees) < _NARROWED_NODES:
            return None
        matrix = HostMatrix(laplacian.matrix.whole.astype(np.float32))
        return HostWorkspace(self.stats, Format.FLOAT32, self._threads), replace(laplacian, matrix=matrix)

    def laplacian(self, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
        self.stats.host.update(["prepare", "laplacian"])
        weights, graph, scale = graphs.prepare(adjacency, normalized)
        if not normalized:
            unit, upper = graphs.degree_unit(graph.degrees)
            matrix = (sp.diags_array(graph.degrees) - weights).tocsr() / unit
            return Laplacian(graph, False, HostMatrix(matrix), unit * scale, upper)
        connected = graph.degrees > 0
        roots = np.sqrt(graph.degrees)
        weights.data /= roots[graphs.entry_rows(weights)] * roots[weights.indices]
        return Laplacian(graph, True, HostMatrix((sp.diags_array(connected.astype(float)) - weights).tocsr()))

    def download_laplacian(self, laplacian: Laplacian) -> sp.csr_array:
        return laplacian.matrix.whole

    def zeros(self, rows: int, cols: int, bound: float) -> Array:
        return np.zeros((rows, cols), self.format.storage)

    def upload(self, values: Array, bound: float) -> Array:
        return np.array(values, self.format.storage, order="C")

    def download(self, block: Array) -> Array:
        return block

    def columns(self, block: Array, start: int, stop: int) -> Array:
        return block[:, start:stop]

    def random(self, out: Array, amplitude: float, seed: int) -> None:
        self.stats.host["random"] += 1
        np.multiply(uniform_numbers(seed, out.shape), amplitude / 2**23, out=out)

    def steps(
        self, laplacian: Laplacian, out: Array, x: Array, step: Step, count: int, on_step: Callable[[], None]
    ) -> None:
        self.stats.host["sparse_step"] += count
        laplacian.matrix.steps(self._threads, out, x, step, count, on_step)

    def axpby(self, out: Array, alpha: float, x: Array, beta: float = 0.0) -> None:
        self.stats.host["axpby"] += 1
        out[...] = alpha * x + beta * out if beta else alpha * x

    def matmul(self, out: Array, a: Array, b: Array, transpose_a: bool = False, subtract: bool = False) -> None:
        self.stats.host["matmul"] += 1
        left = a.T if transpose_a else a

        def store(rows: slice, product: Array) -> None:
            out[rows] = out[rows] - product if subtract else product

        if len(a) <= BAND_ROWS or max(a.shape[1], b.shape[1]) > _TALL_COLUMNS:
            if subtract:
                out -= left @ b
            else:
                np.matmul(left, b, out=out)
            return
        with one_blas_thread():
            if transpose_a:
                parts = self._threads.over_bands(len(a), lambda rows: a[rows].T @ b[rows])
                store(slice(None), np.array(parts, np.float64).sum(axis=0))
            else:
                self._threads.over_bands(len(a), lambda rows: store(rows, np.dot(a[rows], b)))

    def scale_columns(self, out: Array, x: Array, scale: Array) -> None:
        self.stats.host["scale_columns"] += 1
        np.multiply(x, scale, out=out)

    def column_norms(self, x: Array, bound: float) -> Array:
        self.stats.host["column_norms"] += 1
        squares = self._threads.over_bands(len(x), lambda rows: np.einsum("ij,ij->j", x[rows], x[rows]))
        return np.asarray(np.sqrt(np.sum(squares, axis=0, dtype=np.float64)))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
