"""The configurations of a matrix product that `smgp tune` tries."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from smgp.hal.formats import Format
from smgp.hal.gpu.ops.matmul import config
from smgp.hal.gpu.ops.matmul.config import Layout, MatmulConfig, Tile
from smgp.hal.gpu.ops.matmul.product import Shape
from smgp.hal.gpu.runtimes.base import GROUP_SIZE, DeviceFacts, group_sizes, suits_tiles
from smgp.hal.tuning.spaces import Space
from smgp.hal.tuning.winners import size_class

_PART_TERMS = 128, 256, 512, 1024, 2048  # up to the longest that any default takes, for the sums' accuracy
_BANDS = 24, 48, 120, 240, 480, 960
_FLOAT_STRIPS, _FIXED_STRIPS = (1, 2, 4, 6, 8, 12, 16), (1, 2, 3, 4)
_SHARED_FLOATS = 8192  # OpenCL promises 32 KB


def candidates(format: Format, shape: Shape, layout: Layout, device: DeviceFacts) -> Iterator[MatmulConfig]:
    """The first is always one of our own kernels."""
    own = config.own_kernel(format, shape, layout, device)
    yield own
    if format.is_fixed and device.gemm and device.multiplies_bytes and shape.terms:
        yield MatmulConfig("limbs", shape.terms)
    for split in dict.fromkeys(config.split(shape, min(terms, shape.terms)) for terms in _PART_TERMS):
        yield from (_for_tiles if suits_tiles(device) else _for_strips)(format, shape, layout, device, split)


def _for_tiles(
    format: Format, shape: Shape, layout: Layout, device: DeviceFacts, split: tuple[int, int]
) -> Iterator[MatmulConfig]:
    if config.has_blas(format, shape, device):
        yield MatmulConfig("blas", *split)
    for cells in (1, 2, 4) if format.is_fixed else (1, 2, 4, 6):
        yield MatmulConfig("square_tiles", *split, config.square_tile(cells))
    if format is not Format.FLOAT32:
        return
    for across, row_cells, col_cells, depth in product((4, 8, 16, 32), (4, 8), (4, 8), (8, 16, 32)):
        tile = Tile(GROUP_SIZE // across, row_cells, across, col_cells, depth)
        if depth * (tile.down * row_cells + across * col_cells + 2 * config.FLOAT_PACK) <= _SHARED_FLOATS:
            yield MatmulConfig("float_tiles", *split, tile, config.float_packs(shape, layout))


def _for_strips(
    format: Format, shape: Shape, layout: Layout, device: DeviceFacts, split: tuple[int, int]
) -> Iterator[MatmulConfig]:
    is_plain = split[1] == 1 and not (layout.transpose_a or layout.transpose_b)
    if device.on_cpu and format is Format.FLOAT32 and is_plain and shape.cols % 8 == 0:
        yield from (MatmulConfig("panels", *split, Tile(row_cells=band)) for band in _BANDS)
    packs = [pack for pack in (1, 4, 8, 16) if pack <= shape.cols and (pack > 1 or shape.cols < 8)]
    for rows, pack, group in product(_FIXED_STRIPS if format.is_fixed else _FLOAT_STRIPS, packs, group_sizes(device)):
        yield MatmulConfig("strips", *split, Tile(1, rows, 1, pack), group=group)


def _shape_class(shape: Shape, layout: Layout) -> str:
    sizes = (f"{name} {size_class(size)}" for name, size in zip("mnk", shape, strict=True))
    flags = {"a transposed": layout.transpose_a, "b transposed": layout.transpose_b}
    flags |= {"a unaligned": not layout.a_is_aligned, "others unaligned": not layout.others_are_aligned}
    return ", ".join([*sizes, *(name for name, applies in flags.items() if applies)])


SPACE = Space(config.choose, candidates, _shape_class)
