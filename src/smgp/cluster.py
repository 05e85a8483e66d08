"""scikit-learn's `SpectralClustering`, on the best device present."""

from __future__ import annotations

from typing import Any, ClassVar

import sklearn.cluster
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_random_state

from smgp.estimators.affinity import Affinity, centred, require_kernel_room
from smgp.estimators.inputs import checked_input
from smgp.executors import Executor
from smgp.executors.clustering.labels import Assignment
from smgp.executors.interchange import Native, in_library_of, on_gpu_of, to_host
from smgp.hal.user_warnings import warn_user

__all__ = ["SpectralClustering"]


class SpectralClustering(sklearn.cluster.SpectralClustering):  # type: ignore[misc]
    """Clusters from the eigenvectors of an affinity graph's normalized Laplacian, the same on every run.

    Loops do not count. Isolated points and tiny components join the largest cluster. If more other components remain
    than there are clusters, the smallest share one, with an `AccuracyWarning`.

    Parameters
    ----------
    n_clusters, n_components, affinity, n_neighbors, gamma, degree, coef0, kernel_params, assign_labels, verbose
        As in scikit-learn. For more than some thousands of points, use `affinity="nearest_neighbors"`.
    n_init : int
        How many random starts k-means tries on a sample, beside one from a pivoted QR factorisation.
    random_state : int or RandomState, optional
        The seed of those starts. Without it they are the same on every run.
    eigen_tol : float or "auto"
        The bound on the eigenvectors' residuals.
    eigen_solver, n_jobs
        Accepted as in scikit-learn. The solver is chosen from the graph, and uses all cores.
    executor : Executor, optional
        Where the work runs. By default on the best device present, or on the host if the problem is small.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Each point's cluster, numbered in order of first appearance, in the library of the input.
    affinity_matrix_ : array or sparse matrix of shape (n, n)
        The graph that was clustered.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from smgp.cluster import SpectralClustering
    >>> points = [[1, 1], [2, 1], [1, 0], [4, 7], [3, 5], [3, 6]]
    >>> SpectralClustering(2).fit_predict(points).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **sklearn.cluster.SpectralClustering._parameter_constraints,
        "executor": [Executor, None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        executor: Executor | None = None,
    ) -> None:
        super().__init__(
            n_clusters,
            eigen_solver=eigen_solver,
            n_components=n_components,
            random_state=random_state,
            n_init=n_init,
            gamma=gamma,
            affinity=affinity,
            n_neighbors=n_neighbors,
            eigen_tol=eigen_tol,
            assign_labels=assign_labels,
            degree=degree,
            coef0=coef0,
            kernel_params=kernel_params,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.executor = executor

    def fit(self, X: Any, y: Any = None) -> SpectralClustering:
        """Cluster the rows of X: points, or with a precomputed `affinity`, a square matrix. `y` is ignored."""
        self._validate_params()
        data = checked_input(X, self)
        n = data.shape[0]
        dimensions = min(self.n_components or self.n_clusters, n)
        if n < self.n_clusters:
            raise ValueError(f"n_samples={n} should be >= n_clusters={self.n_clusters}.")
        seed = 0 if self.random_state is None else check_random_state(self.random_state).randint(2**31 - 1)
        # The other two methods make a cluster of each dimension.
        clusters = self.n_clusters if self.assign_labels == "kmeans" else dimensions
        assignment = Assignment(int(clusters), self.assign_labels, self.n_init, seed)
        tol = None if self.eigen_tol == "auto" else self.eigen_tol
        with on_gpu_of(data):
            affinity = self._affinity_of(data)
        with on_gpu_of(affinity.matrix):
            self.affinity_matrix_ = affinity.matrix_like(X, self.executor)
            if self.verbose:
                print(f"Computing label assignment using {self.assign_labels}")
            self.labels_ = in_library_of(X, affinity.clusters(self.executor, tol, assignment, int(dimensions)))
        return self

    def _affinity_of(self, data: Native) -> Affinity:
        if self.affinity == "precomputed":
            return Affinity.of_matrix(data)
        if self.affinity == "precomputed_nearest_neighbors":
            return Affinity.of_distances(data, self.n_neighbors, self.n_jobs)
        if data.shape[0] == data.shape[1]:
            message = (
                "X is square, and its rows are taken as points. If it holds affinities, set affinity='precomputed'"
            )
            warn_user(message)
        if self.affinity == "nearest_neighbors":
            return Affinity.of_neighbors(data, self.n_neighbors, self.executor)
        # A kernel's tails underflow early in float32.
        points = to_host(data).astype(float, copy=False)
        require_kernel_room(points)
        if self.affinity == "rbf":
            points = centred(points)
        named = {} if callable(self.affinity) else {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        kernel = pairwise_kernels(
            points, metric=self.affinity, filter_params=True, **(self.kernel_params or {}) | named
        )
        return Affinity.of_matrix(checked_input(kernel), is_symmetric=True)
