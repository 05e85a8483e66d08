"""An estimator's affinity matrix, and the embedding and clusters that come of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.neighbors import NearestNeighbors

from smgp.estimators.inputs import sparse_result
from smgp.estimators.neighbor_graphs import neighbor_graph
from smgp.executors import Executor
from smgp.executors.arrays.base import PRECISION
from smgp.executors.base import in_format
from smgp.executors.clustering.graph import GraphSolver, without_loops
from smgp.executors.clustering.labels import Assignment
from smgp.executors.dispatch.choice import executor_for
from smgp.executors.interchange import (
    Native,
    as_csr,
    csr,
    gpu_index,
    in_library_of,
    is_sparse,
    namespace,
    on_gpu_of,
    to_host,
)
from smgp.executors.linalg import matrices
from smgp.executors.solvers.tolerances import Tolerances
from smgp.hal.formats import Array, Format
from smgp.hal.host import require_host_memory
from smgp.hal.user_warnings import warn_user
from smgp.linalg import eigsh

_LEAST_DENSE_ROWS = 500  # from here on a full matrix is solved as one, rather than as a graph
_DENSE_COPIES = 5  # that are held while it is solved
_ASYMMETRY = 1e-10
# Float64's own tolerance would double a large solve, and each eigenvalue has its relative accuracy either way.
_MANY_ROWS, _TOL_FOR_MANY = 20_000, 1e-5
_ADVICE = "The graph is nearly in pieces. To join them, scale the features, lower gamma or raise n_neighbors"


def centred(points: Native) -> Native:
    """For the rbf kernel, whose distances scikit-learn takes from dot products. Far from the origin, those cancel."""
    points = to_host(points)
    return points if is_sparse(points) else points - np.median(points, axis=0)


def require_kernel_room(points: Native) -> None:
    """Refuse a full affinity matrix that cannot fit."""
    n = points.shape[0]
    what = f"without affinity='nearest_neighbors', the full affinity matrix of {n:,} points"
    require_host_memory(_DENSE_COPIES * n * n * points.dtype.itemsize, what)


class Affinity:
    """`matrix` is as scikit-learn has it. The work is done on `_edges`, which is symmetric and has no loops."""

    def __init__(self, matrix: Native, edges: Native, precision: Any) -> None:
        self.matrix, self._edges = matrix, edges
        self._format = Format(np.dtype(precision).name)

    @classmethod
    def of_neighbors(cls, points: Native, count: int, executor: Executor | None) -> Affinity:
        """Each point is the first of its own neighbours."""
        connectivity = neighbor_graph(points, count, executor, True, "connectivity")
        with on_gpu_of(connectivity):
            return cls._of_connectivity(connectivity, points.dtype)

    @classmethod
    def of_distances(cls, distances: Native, count: int, n_jobs: int | None) -> Affinity:
        """The neighbours by a dense or sparse matrix of distances."""
        distances = to_host(distances)
        search = NearestNeighbors(n_neighbors=count, n_jobs=n_jobs, metric="precomputed").fit(distances)
        return cls._of_connectivity(sp.csr_array(search.kneighbors_graph(distances)), distances.dtype)

    @classmethod
    def _of_connectivity(cls, connectivity: Native, precision: Any) -> Affinity:
        connectivity.sort_indices()
        matrix = connectivity + connectivity.T.tocsr()
        matrix.data *= 0.5
        return cls(matrix, matrices.in_precision(without_loops(matrix), precision), precision)

    @classmethod
    def of_matrix(cls, matrix: Native, is_symmetric: bool = False) -> Affinity:
        """Any square matrix of floats."""
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"array must be 2-dimensional and square. shape = {matrix.shape}")
        edges = matrix
        if is_sparse(matrix):
            matrices.check_pattern(matrix, "the affinity matrix")
        if not is_symmetric and float(abs(matrix - matrix.T).max()) > _ASYMMETRY:
            message = "Array is not symmetric, and will be converted to symmetric by average with its transpose."
            warn_user(message)
            edges = (matrix + matrix.T) * 0.5
        if is_sparse(edges):
            edges = as_csr(edges)
            return cls(matrix, without_loops(edges) if edges.diagonal().any() else edges, matrix.dtype)
        edges = edges.copy()
        namespace(edges).fill_diagonal(edges, 0)
        return cls(matrix, edges, matrix.dtype)

    def matrix_like(self, given: Any, executor: Executor | None) -> Any:
        """`matrix`, in the library of the user's array."""
        if self.matrix is given:
            return given
        if is_sparse(self.matrix):
            return sparse_result(given, self.matrix, executor)
        return in_library_of(given, self.matrix)

    def clusters(self, executor: Executor | None, tol: float | None, assignment: Assignment, dimensions: int) -> Array:
        """A label for each row."""
        with self._solver(executor, tol) as solver:
            if self._suits_graph_solver(solver):
                return solver.clusters(self._edges, assignment, dimensions)
            degrees = matrices.row_sums(self._edges)
            vectors = _general_vectors(solver, self._edges, degrees, dimensions)
            return solver.clusters_of(vectors, to_host(degrees), assignment)

    def embedding(self, executor: Executor | None, tol: float | None, dimensions: int) -> Native:
        """The vectors after the first, over the roots of the degrees. Each one's largest entry is positive."""
        edges, xp = self._edges, namespace(self._edges)
        degrees, components = matrices.row_sums(edges), 1
        # An isolated node lies at the origin, as in scikit-learn, and does not use up a dimension.
        nodes = xp.flatnonzero(degrees)
        is_whole = len(nodes) == len(degrees) or len(nodes) <= dimensions
        with self._solver(executor, tol) as solver:
            if not is_whole:
                edges = edges[nodes][:, nodes]
            if self._suits_graph_solver(solver):
                pairs = solver.pairs(edges, dimensions + 1)
                vectors, components = pairs.vectors, pairs.components
            else:
                vectors = _general_vectors(solver, edges, degrees if is_whole else degrees[nodes], dimensions + 1)
        if components > 1 or not is_whole:
            warn_user("Graph is not fully connected, spectral embedding may not work as expected.")
        embedding = xp.zeros((len(degrees), vectors.shape[1] - 1), self._format.storage)
        embedding[slice(None) if is_whole else nodes] = xp.asarray(vectors)[:, 1:]
        embedding /= xp.sqrt(xp.where(degrees > 0, degrees, 1))[:, None]
        return embedding * xp.sign(embedding[abs(embedding).argmax(axis=0), xp.arange(embedding.shape[1])])

    @contextmanager
    def _solver(self, executor: Executor | None, tol: float | None) -> Iterator[GraphSolver]:
        """A given executor keeps its own format. Otherwise the input's precision decides."""
        edges = self._edges
        entries, is_dense = matrices.entry_count(edges), not is_sparse(edges)
        with executor_for(executor, entries, self._format, gpu_index(edges), is_dense) as chosen:
            if executor is None and chosen.hal is not None:
                chosen = in_format(chosen, self._format)
            if tol is None and edges.shape[0] >= _MANY_ROWS:
                tol = max(_TOL_FOR_MANY, PRECISION[chosen.format].default_tolerance)
            elif tol is not None:  # scikit-learn's 0 stands for the best that can be had
                tol = max(tol, PRECISION[chosen.format].least_tolerance)
            advice = _ADVICE if chosen.format is Format.FLOAT64 else f"{_ADVICE}; or compute in float64"
            yield GraphSolver(chosen, Tolerances.checked(tol, None)._replace(advice=advice))

    def _suits_graph_solver(self, solver: GraphSolver) -> bool:
        """Not with negative weights, nor if it is large and full: one node has an edge to every other."""
        edges, n = self._edges, self._edges.shape[0]
        entries = edges.data if is_sparse(edges) else edges
        if entries.size and float(entries.min()) < 0:
            return False
        if is_sparse(edges) or n < _LEAST_DENSE_ROWS or solver.executor.format.is_fixed:
            return True
        return bool(namespace(edges).count_nonzero(edges, axis=1).max() < n - 1)


def _general_vectors(solver: GraphSolver, edges: Native, degrees: Native, k: int) -> Native:
    """The first eigenvectors of the normalized Laplacian, taken as any symmetric matrix."""
    xp, n = namespace(edges), len(degrees)
    if float(degrees.min()) < 0:
        row = int(degrees.argmin())
        raise ValueError(
            f"the affinities of sample {row} add up to {float(degrees[row]):.3g}; a sum must not be negative"
        )
    laplacian = matrices.scaled_on_both_sides(edges, 1 / xp.sqrt(xp.where(degrees > 0, degrees, 1)))
    laplacian *= -1
    if is_sparse(laplacian):
        rows = xp.arange(n + 1, dtype=xp.int32)
        laplacian = laplacian + csr(xp.ones(n, laplacian.dtype), rows[:-1], rows, (n, n))
    else:
        xp.fill_diagonal(laplacian, 1)
    if k >= n:
        return np.linalg.eigh(to_host(laplacian.toarray() if is_sparse(laplacian) else laplacian))[1]
    format = solver.executor.format
    laplacian = laplacian if format.is_fixed else matrices.in_precision(laplacian, format.storage)
    return eigsh(laplacian, k, which="SA", tol=solver.tolerances.tol or 0, executor=solver.executor)[1]
