"""SpectralMethods: Laplacians, eigenpairs and spectral filters of a graph."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from smgp.core.graph import SpectralMemoryGraph
from smgp.executors import ConvergenceError, Eigenpairs, Executor
from smgp.executors.base import executor_or_software
from smgp.executors.clustering.graph import GraphSolver
from smgp.executors.clustering.labels import Assignment
from smgp.executors.operators.graphs import as_adjacency, undirected
from smgp.executors.scaling import real_array
from smgp.executors.solvers.tolerances import Tolerances
from smgp.hal.formats import Array

__all__ = ["ConvergenceError", "SpectralMethods"]

# Callers may change the vectors they are given, so the Fourier transforms need their own. Copying more
# than this would slow every solve; the transforms then repeat the solve, which gives the same vectors.
_MAX_COPIED_BYTES = 8 << 20


class _Basis(NamedTuple):
    adjacency: sp.csr_array
    settings: tuple[object, ...]
    vectors: Array


class _RowsOfGraph:
    """Stands in for a graph whose adjacency matrix is shared among ranks."""

    def __init__(self, block: Any, executor: Executor) -> None:
        with executor.team.together():
            if not (sp.issparse(block) or isinstance(block, np.ndarray)):
                raise TypeError("with a communicator, each rank passes its own rows of the adjacency matrix")
            self._block = as_adjacency(block, executor.team).copy()
        self.num_nodes = self._block.shape[1]

    def shared_adjacency(self) -> sp.csr_array:
        return self._block


class SpectralMethods:
    """Eigenpairs, filters, embeddings and clusters of a graph's Laplacian L.

    L is the normalized Laplacian, unless `compute_laplacian` last asked for the other. Edges count as undirected;
    where several join two nodes, the heaviest counts. A signal has shape (n,) or (n, columns), in the order of the
    graph's nodes.

    Parameters
    ----------
    graph : SpectralMemoryGraph or sparse matrix
        A graph, whose later changes are followed, or its adjacency matrix. With an executor that has a communicator,
        it is this rank's rows of that matrix, and results have the same rows.
    num_eigenvalues : int
        How many eigenpairs `compute_eigen` and the Fourier transforms use; capped at the number of nodes.
    executor : Executor, optional
        Where the work runs. By default on the graph's executor.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> from smgp import SpectralMemoryGraph, SpectralMethods
    >>> path = SpectralMemoryGraph.from_scipy(sp.eye_array(6, k=1))
    >>> spectral = SpectralMethods(path, num_eigenvalues=2)
    >>> spectral.compute_eigen()[0].round(4).tolist()
    [0.0, 0.191]
    >>> spectral.spectral_clustering(2).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(self, graph: Any, num_eigenvalues: int = 50, executor: Executor | None = None) -> None:
        if isinstance(executor, Executor) and executor.team.size > 1:
            graph = _RowsOfGraph(graph, executor)
        elif sp.issparse(graph) or isinstance(graph, np.ndarray):
            graph = SpectralMemoryGraph.from_scipy(graph, executor)
        self.graph: SpectralMemoryGraph = graph
        self.num_eigenvalues = num_eigenvalues
        self.executor = executor_or_software(executor or graph.executor)
        self._normalized = True
        self._tolerances: tuple[float | None, float | None] = None, None
        self._basis: _Basis | None = None

    def compute_laplacian(self, normalized: bool = True) -> sp.csr_matrix:
        """Return `I - D^-1/2 A D^-1/2`, or `D - A` if not `normalized`. Later calls use the same Laplacian."""
        self.executor.require_one_rank()
        laplacian = self.executor.laplacian(self.graph.shared_adjacency(), normalized)
        self._normalized = normalized
        return sp.csr_matrix(laplacian)

    def compute_eigen(self, tol: float | None = None, *, rtol: float | None = None) -> tuple[Array, Array]:
        """Find the smallest eigenvalues, each as often as it occurs, and their eigenvectors.

        Parameters
        ----------
        tol : float, optional
            The bound on each eigenvalue's error and residual. Its default depends on the executor's format.
        rtol : float, optional
            The bound on each eigenvalue's error, relative to the eigenvalue. By default 1e-4, or ten times a looser
            `tol`.

        Returns
        -------
        values : ndarray of shape (k,)
            In ascending order.
        vectors : ndarray of shape (n, k)
            Orthonormal columns, with the same signs on every run.

        Raises
        ------
        ConvergenceError
            If `tol` is not reached.

        Warns
        -----
        AccuracyWarning
            If the format cannot reach `rtol` on this graph.
        """
        pairs = self._solve(self.num_eigenvalues, tol, rtol)
        self._tolerances, self._basis = (tol, rtol), None
        if pairs.vectors.nbytes <= _MAX_COPIED_BYTES:
            self._keep(pairs.vectors.copy())
        return pairs.values, pairs.vectors

    def graph_fourier_transform(self, signal: ArrayLike) -> Array:
        """Return a signal's coefficients in the eigenvectors of `compute_eigen`, one row for each."""
        checked = self._signal(signal)
        return self.executor.matmul(self._eigenvectors().T, checked)

    def inverse_graph_fourier_transform(self, coefficients: ArrayLike) -> Array:
        """Return the signal that has these coefficients in the eigenvectors of `compute_eigen`."""
        vectors = self._eigenvectors()
        return self.executor.matmul(vectors, _columns(coefficients, "coefficients", vectors.shape[1], "eigenvector"))

    def chebyshev_convolution(self, signal: ArrayLike, coefficients: ArrayLike, lmax: float = 2.0) -> Array:
        """The sum of `coefficients[j] * T_j(2 L / lmax - I) @ signal`, in the signal's shape."""
        checked, series = self._signal(signal), _numbers(coefficients, "coefficients")
        if not 0 < lmax < math.inf:
            raise ValueError(f"lmax must be a positive number, not {lmax}")
        adjacency, block = self.graph.shared_adjacency(), checked.reshape(len(checked), -1)
        return self.executor.chebyshev_series(adjacency, self._normalized, block, series, lmax).reshape(checked.shape)

    def graph_wavelet_transform(self, signal: ArrayLike, scales: ArrayLike | None = None) -> Array:
        """`exp(-s L) @ signal` for each scale s (by default 1, 2 and 4), stacked on a first axis."""
        checked, times = self._signal(signal), _numbers((1, 2, 4) if scales is None else scales, "scales")
        if times.min() < 0:
            raise ValueError(f"scales must not be negative; one is {times.min():g}")
        adjacency, block = self.graph.shared_adjacency(), checked.reshape(len(checked), -1)
        return self.executor.heat_kernel(adjacency, self._normalized, block, times).reshape(-1, *checked.shape)

    def spectral_embedding(self, dim: int, *, rtol: float | None = None, degree_scaled: bool = False) -> Array:
        """Coordinates of shape (n, dim): the eigenvectors after the first. `rtol` is that of `compute_eigen`.

        With `degree_scaled`, each row of the normalized Laplacian's vectors is divided by the square root of its node's
        degree, as in scikit-learn. Hubs and leaves of one community then lie together, rather than along a spoke.
        """
        with (team := self.executor.team).together():
            self._check_count("dim", dim, self.graph.num_nodes - 1)
            team.agree(degree_scaled=bool(degree_scaled))
            vectors = self._solve(dim + 1, None, rtol).vectors[:, 1:]
            if degree_scaled and self._normalized:
                degrees = undirected(self.graph.shared_adjacency(), team).sum(axis=1)
                vectors /= np.sqrt(np.where(degrees > 0, degrees, 1))[:, None]
        return vectors

    def spectral_clustering(self, n_clusters: int, *, rtol: float | None = None) -> Array:
        """A cluster number for each node, the same on every run. `rtol` is that of `compute_eigen`.

        Loops do not count. Isolated nodes and tiny components join the largest cluster. If more other components remain
        than there are clusters, the smallest share one, with an `AccuracyWarning`.
        """
        with self.executor.team.together():
            self._check_count("n_clusters", n_clusters, self.graph.num_nodes)
            solver = GraphSolver(self.executor, Tolerances.checked(None, rtol), self._normalized)
            return solver.clusters(self.graph.shared_adjacency(), Assignment(int(n_clusters)))

    @staticmethod
    def _check_count(name: str, count: int, most: int) -> None:
        if not 1 <= operator.index(count) <= most:
            raise ValueError(f"{name} must be from 1 to {most} for this graph, not {count}")

    def _solve(self, k: int, tol: float | None, rtol: float | None) -> Eigenpairs:
        adjacency = self.graph.shared_adjacency()
        return self.executor.eigenpairs(adjacency, k, normalized=self._normalized, tol=tol, rtol=rtol)

    def _settings(self) -> tuple[object, ...]:
        return self.num_eigenvalues, self._normalized, self.executor

    def _keep(self, vectors: Array) -> Array:
        self._basis = _Basis(self.graph.shared_adjacency(), self._settings(), vectors)
        return vectors

    def _eigenvectors(self) -> Array:
        """Those that `compute_eigen` returns for the graph as it is now."""
        self.executor.require_one_rank()
        basis = self._basis
        if basis and basis.adjacency is self.graph.shared_adjacency() and basis.settings == self._settings():
            return basis.vectors
        return self._keep(self._solve(self.num_eigenvalues, *self._tolerances).vectors)

    def _signal(self, signal: ArrayLike) -> Array:
        self.executor.require_one_rank()
        return _columns(signal, "signal", self.graph.num_nodes, "node")


def _columns(values: ArrayLike, name: str, rows: int, row_name: str) -> Array:
    array = real_array(values, name)
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        raise ValueError(f"{name} has shape {array.shape}; it needs a row for each of the {rows} {row_name}s")
    return array


def _numbers(values: ArrayLike, name: str) -> Array:
    array = np.atleast_1d(real_array(values, name)).astype(np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a flat list of at least one number, not of shape {array.shape}")
    return array
