"""Cluster labels from a Laplacian's eigenvectors, the same on every run."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from smgp.executors.arrays.base import Arrays, Block
from smgp.executors.arrays.host import HostArrays
from smgp.executors.arrays.host_threads import one_blas_thread
from smgp.executors.clustering.components import are_tiny
from smgp.executors.clustering.points import Points, aligned
from smgp.executors.clustering.seeds import kmeans_plus_plus, pivot_rows
from smgp.executors.ranks.arrays import across
from smgp.executors.ranks.rows import Rows
from smgp.executors.room import require_blocks
from smgp.hal.formats import Array

_LEAST_SAMPLE, _SAMPLE_FOR_EACH = 2048, 16  # points, and points for each cluster
_SEEDING_PRODUCTS = 2e9  # for all random starts together, so that hundreds of clusters get fewer
_MOST_SCORES = 1 << 21  # of the sample, by the starts that run together
_MOST_STEPS, _MOST_SAMPLE_STEPS = 300, 30
_SETTLED = 1e-4  # the centres' squared movement, relative to the points' mean square in a dimension
_CLEARLY_BETTER = 1 + 1e-6  # than float32's rounding could make it
_NOISY_ENTRY = 100  # roundings, below which an eigenvector's entry says nothing


class Assignment(NamedTuple):
    """How to turn the vectors into clusters. The methods are those of scikit-learn's `assign_labels`."""

    clusters: int
    method: str = "kmeans"
    starts: int = 10
    seed: int = 0


def labels_of(arrays: Arrays, vectors: Block, degrees: Array | None, assignment: Assignment) -> Array:
    """`degrees` are those of a normalized Laplacian, whose vectors are divided by their roots (Shi and Malik, 2000)."""
    team, (rows, dimensions) = arrays.team, vectors.shape
    if arrays.format.is_fixed:  # the instructions for this exist only in floats
        host = across(team, HostArrays(arrays.stats))
        return labels_of(host, host.upload_share(rows, arrays.download(vectors), 1.0), degrees, assignment)
    blocks = rows * aligned(dimensions + 1), rows * aligned(assignment.clusters)
    require_blocks(arrays, blocks, f"clustering {rows:,} nodes", rows)
    if degrees is None or not (total := team.sum(degrees.sum(dtype=np.float64))):
        factors = np.full(Rows.of(rows).own, math.sqrt(rows))
    else:
        shares = degrees / total
        factors = np.maximum(shares, (_NOISY_ENTRY * arrays.precision.epsilon) ** 2 / rows) ** -0.5
    points = Points.scaled(arrays, vectors, factors)
    with one_blas_thread():
        return _METHODS[assignment.method](points, assignment, np.random.default_rng(assignment.seed))


def _kmeans(points: Points, assignment: Assignment, rng: np.random.Generator) -> Array:
    """Weakly tied nodes lie far out and can use up clusters. On the unit sphere they cannot (Ng et al., 2001)."""
    tiny = _best_of_starts(points, assignment, rng)
    labels = points.labels()
    if tiny:
        points.normalise()
        if _best_of_starts(points, assignment, rng) < tiny:
            return points.labels()
    return labels


def _best_of_starts(points: Points, assignment: Assignment, rng: np.random.Generator) -> int:
    """Assign the points by k-means, and return how many clusters are tiny."""
    count, dimensions = assignment.clusters, points.dimensions
    sample, coordinates, weights = points.sample(_sample_size(max(count, dimensions)), rng)
    starts = [pivot_rows(coordinates)] if count == dimensions else []
    affordable = int(_SEEDING_PRODUCTS / (sample.rows * count * dimensions))
    if random_starts := max(min(assignment.starts, affordable), 1 - len(starts)):
        starts.extend(kmeans_plus_plus(coordinates, weights, count, random_starts, rng))
    settled = _SETTLED * float(weights @ np.square(coordinates).mean(axis=1) / weights.sum())
    groups = np.array_split(starts, min(len(starts), 1 + len(starts) * sample.rows * count // _MOST_SCORES))
    candidates = np.concatenate([_iterate(sample, group, _means, settled, _MOST_SAMPLE_STEPS) for group in groups])[
        :, None
    ]
    best, most_explained = candidates[0], -np.inf
    for centres in candidates:
        # The less of the points' squares the means explain, the larger the inertia.
        sums, sizes = points.assign(centres)
        if (explained := (np.square(sums).sum(axis=2) / np.maximum(sizes, 1)).sum()) > _CLEARLY_BETTER * most_explained:
            best, most_explained = centres, explained
    sizes = points.assign(_iterate(points, best, _means, settled, _MOST_STEPS))[1][0]
    return int(np.count_nonzero(are_tiny(sizes, count)))


def _cluster_qr(points: Points, assignment: Assignment, rng: np.random.Generator) -> Array:
    """Each point's largest coordinate, in axes that point at the pivots (Damle, Minden and Ying, 2019)."""
    axes = _axes_near_pivots(points, rng)
    points.assign(np.r_[axes, -axes][None])
    return np.asarray(points.labels() % len(axes))


def _discretize(points: Points, assignment: Assignment, rng: np.random.Generator) -> Array:
    """K-means on the unit sphere with orthogonal centres (Yu and Shi, 2003)."""
    norms = points.arrays.column_norms(points.coordinates, 1.0)
    points.arrays.scale_columns_by(points.coordinates, points.coordinates, 1 / norms)
    points.normalise()
    start = _axes_near_pivots(points, rng)[None]
    points.assign(_iterate(points, start, lambda sums, *_: _nearest_orthogonal(sums[0]), 0.0, _MOST_SAMPLE_STEPS))
    return points.labels()


def _iterate(points: Points, starts: Array, update: Callable[..., Array], settled: float, steps: int) -> Array:
    """Lloyd's method, from each of a stack of starts."""
    centres, moving = starts.copy(), np.arange(len(starts))
    for _ in range(steps):
        before = centres[moving]
        centres[moving] = update(*points.assign(before), before)
        if not len(moving := moving[np.square(centres[moving] - before).sum(axis=(1, 2)) > settled]):
            break
    return centres


def _means(sums: Array, sizes: Array, centres: Array) -> Array:
    return np.asarray(np.divide(sums, sizes[..., None], out=centres.copy(), where=sizes[..., None] > 0))


def _axes_near_pivots(points: Points, rng: np.random.Generator) -> Array:
    return _nearest_orthogonal(pivot_rows(points.sample(_sample_size(points.dimensions), rng)[1]))


def _nearest_orthogonal(matrix: Array) -> Array:
    return np.asarray(scipy.linalg.polar(matrix)[0])


def _sample_size(clusters: int) -> int:
    return max(_LEAST_SAMPLE, _SAMPLE_FOR_EACH * clusters)


_METHODS = {"kmeans": _kmeans, "cluster_qr": _cluster_qr, "discretize": _discretize}
