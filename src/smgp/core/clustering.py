"""Clusters from Laplacian eigenvectors, with no random start."""

from __future__ import annotations

import numpy as np
import scipy.linalg
from scipy.cluster.vq import vq

from smgp.hal.formats import Array

_MAX_ITERATIONS = 30


def cluster_labels(vectors: Array) -> Array:
    """One cluster for each column, numbered in order of first appearance.

    A pivoted QR factorisation picks one representative node for each cluster (Damle, Minden and Ying,
    2019); k-means on the unit-length rows then refines that choice.
    """
    count = vectors.shape[1]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    points = vectors / np.where(lengths > 0, lengths, 1)
    centres = points[scipy.linalg.qr(vectors.T, mode="r", pivoting=True)[1][:count]]
    labels = np.full(len(points), -1)
    for _ in range(_MAX_ITERATIONS):
        previous, labels = labels, vq(points, centres, check_finite=False)[0]
        if np.array_equal(labels, previous):
            break
        sizes = np.bincount(labels, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(labels, column, count) for column in points.T])
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres).astype(points.dtype)
    _, first_seen, labels = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_seen))[labels]
