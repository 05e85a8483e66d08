"""scikit-learn's `SpectralEmbedding`, on the best device present."""

from __future__ import annotations

from typing import Any, ClassVar

import sklearn.manifold
from sklearn.metrics.pairwise import rbf_kernel

from smgp.estimators.affinity import Affinity, centred, require_kernel_room
from smgp.estimators.inputs import checked_input
from smgp.executors import Executor
from smgp.executors.interchange import Native, in_library_of, is_sparse, on_gpu_of
from smgp.hal.user_warnings import warn_user

__all__ = ["SpectralEmbedding"]


class SpectralEmbedding(sklearn.manifold.SpectralEmbedding):  # type: ignore[misc]
    """Laplacian eigenmaps: the normalized Laplacian's eigenvectors after the first, over the roots of the degrees.

    Parameters
    ----------
    n_components, affinity, gamma, n_neighbors
        As in scikit-learn, where `n_neighbors` defaults to a tenth of the points. For many points, set it.
    eigen_tol : float or "auto"
        The bound on the eigenvectors' residuals.
    eigen_solver, random_state, n_jobs
        Accepted as in scikit-learn. The solver is chosen from the graph, repeats its results, and uses all cores.
    executor : Executor, optional
        Where the work runs. By default on the best device present, or on the host if the problem is small.

    Attributes
    ----------
    embedding_ : array of shape (n, n_components)
        The coordinates, in the library of the input. The largest entry of each column is positive.
    affinity_matrix_ : array or sparse matrix of shape (n, n)
        The graph that was embedded.
    n_neighbors_, gamma_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from smgp.manifold import SpectralEmbedding
    >>> points = [[0], [1], [3], [6], [10]]
    >>> SpectralEmbedding(1, n_neighbors=2).fit_transform(points)[:, 0].argsort().tolist()
    [0, 1, 2, 3, 4]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **sklearn.manifold.SpectralEmbedding._parameter_constraints,
        "executor": [Executor, None],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: Any = "nearest_neighbors",
        gamma: float | None = None,
        random_state: Any = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        super().__init__(
            n_components,
            affinity=affinity,
            gamma=gamma,
            random_state=random_state,
            eigen_solver=eigen_solver,
            eigen_tol=eigen_tol,
            n_neighbors=n_neighbors,
            n_jobs=n_jobs,
        )
        self.executor = executor

    def fit(self, X: Any, y: Any = None) -> SpectralEmbedding:
        """Embed the rows of X: points, or with a precomputed `affinity`, a square matrix. `y` is ignored."""
        self._validate_params()
        data = checked_input(X, self)
        if self.n_components >= data.shape[0]:
            raise ValueError(f"n_samples={data.shape[0]} should be > n_components={self.n_components}.")
        tol = None if self.eigen_tol == "auto" else self.eigen_tol
        with on_gpu_of(data):
            affinity = self._affinity_of(data)
        with on_gpu_of(affinity.matrix):
            self.affinity_matrix_ = affinity.matrix_like(X, self.executor)
            self.embedding_ = in_library_of(X, affinity.embedding(self.executor, tol, int(self.n_components)))
        return self

    def _affinity_of(self, data: Native) -> Affinity:
        neighbors = self.n_neighbors or max(data.shape[0] // 10, 1)
        if self.affinity == "precomputed":
            return Affinity.of_matrix(data)
        if self.affinity == "precomputed_nearest_neighbors":
            return Affinity.of_distances(data, neighbors, self.n_jobs)
        if callable(self.affinity):
            return Affinity.of_matrix(checked_input(self.affinity(data)))
        if self.affinity == "nearest_neighbors":
            if not is_sparse(data):
                self.n_neighbors_ = neighbors
                return Affinity.of_neighbors(data, neighbors, self.executor)
            message = "For sparse points the affinity is 'rbf', as in scikit-learn. For neighbours, pass X.toarray()"
            warn_user(message)
        require_kernel_room(data)
        self.gamma_ = 1 / data.shape[1] if self.gamma is None else self.gamma
        return Affinity.of_matrix(rbf_kernel(centred(data), gamma=self.gamma_), is_symmetric=True)
