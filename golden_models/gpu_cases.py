"""Cases that are large enough for the kernels that OpenCL, CUDA and HIP keep for real work."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from smgp.golden_models.batch_cases import packed_case
from smgp.golden_models.case import Case, shape_of
from smgp.golden_models.cases import Drawer
from smgp.golden_models.discrete_cases import random_case
from smgp.golden_models.extreme_sizes import LONG
from smgp.golden_models.point_cases import nearest_case
from smgp.hal.formats import Array, Format
from smgp.hal.gpu.ops.points.nearest import TILE
from smgp.hal.gpu.ops.sparse.ordering import CACHE_BYTES
from smgp.hal.isa import MAX_BATCH_NODES, SIGNATURES, Op
from smgp.hal.window import Window

# Rows, terms and columns. A tall product is tried as XY and as XᵀY, and any other in all four ways.
_RECTIFIED = (2000, 24, 16), (2000, 40, 1), (20, 3000, 24), (170, 520, 165), (600, 170, 516)  # one for each method
_TALL = ((4200, 8, 16), (2100, 32, 32), (1100, 64, 56), (1100, 80, 80), (4201, 13, 7), (1101, 299, 1), (1101, 21, 40))
_GENERAL = ((200, 40, 600), (131, 70, 521), (68, 1100, 72))
_CONVOLUTIONS = (
    # Images, filters and window. First, few filters on many pixels.
    (1, 3, Window((2, 365, 362), (3, 3), padding=(1, 1))),
    (2, 1, Window((1, 520, 515), (19, 2), (2, 2), (7, 0))),
    (LONG, 1, Window((1, 8, 8), (3, 3))),
    # Whole packs and runs of channels, neither, and a sum that is split.
    (2, 64, Window((16, 12, 12), (3, 3), padding=(1, 1))),
    (5, 136, Window((8, 36, 32), (1, 1))),
    (3, 41, Window((5, 21, 19), (3, 3))),
    (2, 18, Window((256, 6, 6), (3, 3), padding=(1, 1))),
)
# Points, coordinates and neighbours. Each in turn is long, and then the lists of candidates are.
_NEAREST = ((LONG + 3, 2, 3), (TILE + 9, LONG + 3, 2), (3, 2, LONG + 3), (15 * TILE, 2, 300))
_GRID_SIDE = 363
_PERIOD = 1009  # a prime, so that no stride is a multiple of it


def gpu_cases(draw: Drawer, reorders_rows: bool) -> Iterator[Case]:
    """`reorders_rows` says whether the device looks for a better order of a large sparse matrix's rows."""
    if draw.op is Op.MATMUL:
        yield from _products(draw)
    elif draw.op is Op.MATMUL_RELU:
        yield from (draw.case(draw.operands(n=rows, k=terms, w=cols)) for rows, terms, cols in _RECTIFIED)
    elif draw.op is Op.CONV2D:
        for images, filters, window in _CONVOLUTIONS:
            sizes = dict(zip("pkr", map(math.prod, window.sizes(filters).values()), strict=True))
            options = frozenset(["relu"] if draw.rng.integers(2) else [])
            yield draw.case(_operands(draw, n=images, f=filters, **sizes), options=options, window=window)
    elif draw.op is Op.SEARCH:
        for queries, rows, k in ((4200, 200, 1), (70, 9000, 3)):  # two passes, for many queries
            yield random_case(draw.op, draw.rng, {"q": queries, "n": rows, "d": 70, "k": k})
    elif draw.op is Op.NEAREST:
        for points, coordinates, k in _NEAREST:
            yield nearest_case(draw.format, draw.rng, np.resize(draw.numbers(10 * _PERIOD), (points, coordinates)), k)
    elif draw.op is Op.EIGENPAIRS and draw.format is Format.FLOAT32:
        for nodes, k in (([MAX_BATCH_NODES], 300), ([1] * LONG + [2, 5], 2), ([3], LONG + 3)):
            graphs = [draw.rng.random((n, n)) * (draw.rng.random((n, n)) * n < 12) for n in nodes]
            yield packed_case(draw.format, draw.rng, graphs, k, normalized=False)
    elif draw.op in (Op.SPARSE_STEP, Op.LAPLACIAN_STEP) and draw.format is Format.FLOAT32 and reorders_rows:
        yield _step_on_a_shuffled_grid(draw)


def _products(draw: Drawer) -> Iterator[Case]:
    shapes: list[tuple[tuple[int, int, int], tuple[bool, ...]]] = []
    for tall, side, cols in _TALL:
        shapes += [((tall, side, cols), (False, False)), ((side, tall, cols), (True, False))]
    shapes += itertools.product(_GENERAL, itertools.product((False, True), repeat=2))
    for (rows, terms, cols), transposes in shapes:
        arrays, options = draw.operands(n=rows, k=terms, w=cols), {"subtract"} if draw.rng.integers(2) else set()
        for name in itertools.compress("ab", transposes):
            arrays[name] = arrays[name].T
            options.add(f"transpose_{name}")
        yield draw.case(arrays, options=frozenset(options))


def _step_on_a_shuffled_grid(draw: Drawer) -> Case:
    """Its block outgrows the cache, and its rows have a better order than the one that they come in."""
    rows = _GRID_SIDE**2
    grid = draw.rng.permutation(rows).reshape(_GRID_SIDE, _GRID_SIDE)
    neighbours = np.empty((rows, 4), np.int32)
    neighbours[grid] = np.stack([np.roll(grid, step, axis) for axis in (0, 1) for step in (1, -1)], axis=-1)
    # One row is a hub, which is summed in segments, and those after it are empty.
    indptr = 4 * np.arange(rows + 1, dtype=np.int32)
    indptr[1:50] = indptr[50]
    arrays = {"indptr": indptr[None], "indices": neighbours.reshape(1, -1)}
    formats, cols = dict.fromkeys(arrays, Format.INDEX), CACHE_BYTES // (16 * rows) * 4 + 4
    arrays |= _operands(draw, n=rows, e=neighbours.size, w=cols)
    return replace(draw.case(dict(arrays), formats=formats), arrays=arrays)


def _operands(draw: Drawer, **sizes: int) -> dict[str, Array]:
    """The values repeat, so that a saved case compresses to a few megabytes."""
    operands = [operand for operand in SIGNATURES[draw.op].operands if not operand.format]
    return {operand.name: np.resize(draw.numbers(_PERIOD), shape_of(operand, sizes)) for operand in operands}
