"""Graphs that join each point to its nearest neighbours."""

from __future__ import annotations

import math

import sklearn.neighbors

from smgp.executors import Executor
from smgp.executors.base import executor_or_software
from smgp.executors.dispatch.choice import executor_for
from smgp.executors.interchange import Native, csr, gpu_index, is_sparse, namespace, on_gpu_of, to_host
from smgp.executors.operators.graphs import MAX_ENTRIES
from smgp.executors.points.search import nearest_neighbors, work_for_a_device
from smgp.hal.formats import Format

# Sparse points are made dense unless that takes more than this many times the room, and more than these elements.
_DENSE_GROWTH, _DENSE_ELEMENTS = 50, 1 << 22


def neighbor_graph(
    points: Native, count: int, executor: Executor | None, include_self: bool, mode: str, metric: str = "euclidean"
) -> Native:
    """A CSR matrix with `count` entries in each row, nearest first, on the GPU if `cuda` found them.

    The metric is "euclidean" or "cosine".
    """
    n = points.shape[0]
    if count > n - (not include_self):
        raise ValueError(
            f"Expected n_neighbors {'<=' if include_self else '<'} n_samples_fit, but n_neighbors = {count}, "
            f"n_samples_fit = {n}, n_samples = {n}"
        )
    if n * count > MAX_ENTRIES:
        raise ValueError(f"{count:,} neighbours of {n:,} points are more than a graph's {MAX_ENTRIES:,} stored edges")
    if is_sparse(points):
        if math.prod(points.shape) > max(_DENSE_GROWTH * points.nnz, _DENSE_ELEMENTS):
            return by_scikit_learn(points, count, executor, mode=mode, metric=metric, include_self=include_self)
        points = points.toarray()
    with executor_for(executor, work_for_a_device(points), Format(points.dtype.name), gpu_index(points)) as chosen:
        neighbors, distances = nearest_neighbors(chosen, points, count - include_self, metric == "cosine")
    with on_gpu_of(neighbors):
        return _as_graph(neighbors, distances, include_self, mode)


def _as_graph(neighbors: Native, distances: Native, include_self: bool, mode: str) -> Native:
    xp, n, count = namespace(neighbors), len(neighbors), neighbors.shape[1] + include_self
    if include_self:
        neighbors = xp.concatenate([xp.arange(n, dtype=xp.int32)[:, None], neighbors], axis=1)
    entries = xp.ones((n, count))
    if mode == "distance":
        entries[:, 0] = 0
        entries[:, int(include_self) :] = distances
    return csr(entries.ravel(), neighbors.ravel(), xp.arange(0, n * count + 1, count, dtype=xp.int32), (n, n))


def by_scikit_learn(points: Native, count: int, executor: Executor | None, **options: object) -> Native:
    """On the host, for what the instruction set has no search for."""
    executor_or_software(executor).stats.host["scikit_learn_search"] += 1
    return sklearn.neighbors.kneighbors_graph(to_host(points), count, **options)
