"""The primitives in NumPy and SciPy, in float64."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from smgp.executors import graphs
from smgp.executors.host_sparse import BandedMatrix, new_threads
from smgp.executors.workspace import Laplacian, Stats, Workspace
from smgp.golden_models.memory import uniform_numbers
from smgp.hal.formats import Array, Format


class HostWorkspace(Workspace):
    def __init__(self, stats: Stats) -> None:
        super().__init__(Format.FLOAT64, stats)
        self._threads = new_threads()

    def laplacian(self, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
        self.stats.host.update(["prepare", "laplacian"])
        weights, graph, scale = graphs.prepare(adjacency, normalized)
        if not normalized:
            unit, upper = graphs.degree_unit(graph.degrees)
            matrix = (sp.diags_array(graph.degrees) - weights).tocsr() / unit
            return Laplacian(graph, False, BandedMatrix(matrix), unit * scale, upper)
        connected = graph.degrees > 0
        roots = np.sqrt(graph.degrees)
        weights.data /= roots[graphs.entry_rows(weights)] * roots[weights.indices]
        return Laplacian(graph, True, BandedMatrix((sp.diags_array(connected.astype(float)) - weights).tocsr()))

    def download_laplacian(self, laplacian: Laplacian) -> sp.csr_array:
        return laplacian.matrix.whole

    def zeros(self, rows: int, cols: int, bound: float) -> Array:
        return np.zeros((rows, cols))

    def upload(self, values: Array, bound: float) -> Array:
        return np.array(values, np.float64, order="C")

    def download(self, block: Array) -> Array:
        return block

    def columns(self, block: Array, start: int, stop: int) -> Array:
        return block[:, start:stop]

    def random(self, out: Array, amplitude: float, seed: int) -> None:
        self.stats.host["random"] += 1
        np.multiply(uniform_numbers(seed, out.shape), amplitude / 2**23, out=out)

    def step(self, laplacian: Laplacian, out: Array, alpha: float, beta: float, x: Array, gamma: float = 0.0) -> None:
        self.stats.host["sparse_step"] += 1
        laplacian.matrix.step(self._threads, out, alpha, beta, x, gamma)

    def axpby(self, out: Array, alpha: float, x: Array, beta: float = 0.0) -> None:
        self.stats.host["axpby"] += 1
        out[...] = alpha * x + beta * out if beta else alpha * x

    def matmul(self, out: Array, a: Array, b: Array, transpose_a: bool = False, subtract: bool = False) -> None:
        self.stats.host["matmul"] += 1
        left = a.T if transpose_a else a
        if subtract:
            out -= left @ b
        else:
            np.matmul(left, b, out=out)

    def scale_columns(self, out: Array, x: Array, scale: Array) -> None:
        self.stats.host["scale_columns"] += 1
        np.multiply(x, scale, out=out)

    def column_norms(self, x: Array, bound: float) -> Array:
        self.stats.host["column_norms"] += 1
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", x, x)))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
