"""scikit-learn's `kneighbors_graph`, exact and on the best device present."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from sklearn.base import BaseEstimator

from smgp.estimators.inputs import checked_input, sparse_result
from smgp.estimators.neighbor_graphs import by_scikit_learn, neighbor_graph
from smgp.executors import Executor
from smgp.executors.interchange import on_gpu_of

__all__ = ["kneighbors_graph"]


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> Any:
    """Join each point to its nearest neighbours.

    Distances come from differences of coordinates, so duplicates and points far from the origin get right answers.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, features)
        The points. They may be CuPy's or PyTorch's. Float32 is searched in float32, and all else in float64.
    n_neighbors : int
        The entries in each row.
    mode : {"connectivity", "distance"}
        Whether an entry is 1 or the distance.
    metric, p, metric_params, n_jobs
        As in scikit-learn. Metrics other than the Euclidean and the cosine one are left to it, on the host.
    include_self : bool or "auto"
        Whether each point is its own first neighbour. With "auto" it is, unless `mode` is "distance".
    executor : Executor, optional
        Where the search runs. By default on the best device present, or on the host if the points are few.

    Returns
    -------
    CSR matrix of shape (n, n)
        In the library of X. It is not symmetric: row i holds the neighbours of point i.

    Raises
    ------
    ValueError
        If X has a NaN or an infinity, or too few points.
    MemoryError
        Before the work, if it cannot fit.

    Examples
    --------
    >>> from smgp.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [3], [1]], 1, mode="distance").toarray().tolist()
    [[0.0, 0.0, 1.0], [0.0, 0.0, 2.0], [1.0, 0.0, 0.0]]
    """
    points = X if isinstance(X, BaseEstimator) else checked_input(X)
    is_euclidean = metric in ("euclidean", "l2") or (metric in ("minkowski", "p") and p == 2)
    is_valid = isinstance(n_neighbors, Integral) and n_neighbors > 0 and include_self in (True, False, "auto")
    is_offered = (is_euclidean or metric == "cosine") and mode in ("connectivity", "distance") and not metric_params
    if is_valid and is_offered and not isinstance(X, BaseEstimator):
        with_self = mode == "connectivity" if include_self == "auto" else bool(include_self)
        metric = "euclidean" if is_euclidean else metric
        with on_gpu_of(points):
            graph = neighbor_graph(points, int(n_neighbors), executor, with_self, mode, metric)
            return sparse_result(X, graph, executor)
    # scikit-learn also raises its errors for bad arguments.
    options = {"mode": mode, "metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    graph = by_scikit_learn(points, n_neighbors, executor, include_self=include_self, **options)
    return sparse_result(X, graph, executor)
