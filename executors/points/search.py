"""Each point's nearest neighbours: by a k-d tree, by screening on the host, or by the instruction `nearest`."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import KDTree

from smgp.executors.arrays.base import Arrays
from smgp.executors.arrays.device import DeviceArrays
from smgp.executors.arrays.placement import placement_for
from smgp.executors.base import Executor
from smgp.executors.interchange import Native, gpu_index, namespace, on_gpu_of, to_host
from smgp.executors.points.screening import screened_neighbors
from smgp.executors.room import require_blocks
from smgp.hal.formats import Format
from smgp.hal.gpu.ops.points.nearest import candidate_capacity
from smgp.hal.host import require_host_memory
from smgp.hal.isa import Op
from smgp.hal.workers import worker_count

# A tree beats comparing all pairs from 2^(dimensions + this) points on.
_TREE_MARGIN, _TREE_MARGIN_ON_GPU = 9, 19
# Coordinates are scaled by a power of two if the largest is outside this range, so that their squares fit float32.
_LEAST_EXPONENT, _MOST_EXPONENT = 0, 40
_PRODUCTS_FOR_EACH_ENTRY = 2000  # that take as long as a matrix entry does in a solve
_HOST_BYTES_FOR_EACH = 32  # neighbour, with the graph that is made of it


def work_for_a_device(points: Native) -> int:
    """The entries of a matrix whose solve takes as long as the search; 0 if the host's tree beats any device."""
    n, width = points.shape
    return 0 if _suits_tree(points, _TREE_MARGIN_ON_GPU) else int(n * n * width // _PRODUCTS_FOR_EACH_ENTRY)


def nearest_neighbors(executor: Executor, points: Native, k: int, cosine: bool) -> tuple[Native, Native]:
    """The k nearest other points, nearest first, and their distances. Points are finite float32 or float64.

    What `cuda` finds stays on its GPU, where a graph is made of it many times sooner than on the host.
    """
    n, format = len(points), Format(points.dtype.name)
    if gpu_index(points) is None:
        need = _HOST_BYTES_FOR_EACH * n * k + points.nbytes
        require_host_memory(need, f"finding {k:,} neighbours of {n:,} points")
    if k and _is_for_device(executor, points):
        with executor.arrays("topology", format) as arrays, placement_for(arrays, points) as placement:
            _require_room(arrays, points, k)
            points = placement.hold(points)
    with on_gpu_of(points):
        return _by_metric(executor, points, k, cosine, format)


def _by_metric(executor: Executor, points: Native, k: int, cosine: bool, format: Format) -> tuple[Native, Native]:
    if not cosine:
        points, exponent = _in_range(points)
        neighbors, squares = _search(executor, points, k, format)
        return neighbors, namespace(squares).ldexp(squares**0.5, exponent)
    directions, is_zero = _directions(points)
    neighbors, squares = _search(executor, directions, k, format)
    xp = namespace(squares)
    squares[is_zero if xp is namespace(is_zero) else to_host(is_zero)] = 2
    return neighbors, squares / 2


def _search(executor: Executor, points: Native, k: int, format: Format) -> tuple[Native, Native]:
    is_for_device = _is_for_device(executor, points)
    with executor.arrays("topology", format if is_for_device else None) as arrays:
        if k and is_for_device:
            assert isinstance(arrays, DeviceArrays)
            return _on_device(arrays, points, k)
    points, is_tree = to_host(points), _suits_tree(points, _TREE_MARGIN)
    if not k:
        return np.zeros((len(points), 0), np.int32), points[:, :0]
    executor.stats.host["tree_search" if is_tree else "nearest"] += 1
    return _by_tree(points, k) if is_tree else screened_neighbors(points, k)


def _is_for_device(executor: Executor, points: Native) -> bool:
    if executor.hal is None or "topology" not in executor.accel_ops or executor.format.is_fixed:
        return False
    return not _suits_tree(points, _TREE_MARGIN_ON_GPU if executor.hal.info.kind == "gpu" else _TREE_MARGIN)


def _suits_tree(points: Native, margin: int) -> bool:
    return bool(points.shape[1] + margin <= math.log2(len(points)))


def _require_room(arrays: Arrays, points: Native, k: int) -> None:
    (n, width), words = points.shape, arrays.format.words
    scratch = n * (width + 1) // words, n * min(candidate_capacity(k), n) // words
    require_blocks(arrays, (n * width, n * k, n * k // words, *scratch), f"finding {k:,} neighbours of {n:,} points")


def _on_device(arrays: DeviceArrays, points: Native, k: int) -> tuple[Native, Native]:
    with placement_for(arrays, points) as placement:
        neighbors, collect_neighbors = placement.output(len(points), k, Format.INDEX)
        squares, collect_squares = placement.output(len(points), k, arrays.format)
        arrays.run(Op.NEAREST, x=placement.block(placement.hold(points)), neighbors=neighbors, out=squares)
        return collect_neighbors(), collect_squares()


def _by_tree(points: Native, k: int) -> tuple[Native, Native]:
    n, tree = len(points), KDTree(points, balanced_tree=False)
    # In the tree's own order, each query finds the last one's leaves in the cache.
    order, neighbors, squares = tree.indices, np.empty((n, k), np.int32), np.empty((n, k), points.dtype)
    distances, found = tree.query(points[order], k + 1, workers=worker_count(n // 4096 + 1))
    # Among duplicates, a point need not be its own nearest, or be listed at all.
    is_other = found != order[:, None]
    is_other[is_other.all(axis=1), -1] = False
    neighbors[order], squares[order] = found[is_other].reshape(n, k), np.square(distances[is_other]).reshape(n, k)
    return neighbors, squares


def _in_range(points: Native) -> tuple[Native, int]:
    exponent = math.frexp(max(float(points.max()), -float(points.min())))[1]
    if _LEAST_EXPONENT <= exponent <= _MOST_EXPONENT:
        return points, 0
    exponent -= (_LEAST_EXPONENT + _MOST_EXPONENT) // 2
    return namespace(points).ldexp(points, -exponent), exponent


def _directions(points: Native) -> tuple[Native, Native]:
    """Unit vectors, and which points are zero. Those get an axis of their own, at cosine 0 to all others."""
    xp = namespace(points)
    largest = abs(points).max(axis=1, keepdims=True)
    is_zero = largest == 0
    points = points / (largest + is_zero)
    if bool(is_zero.any()):
        points = xp.concatenate([points, is_zero.astype(points.dtype)], axis=1)
    return points / xp.linalg.norm(points, axis=1, keepdims=True), is_zero[:, 0]
