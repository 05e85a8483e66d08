"""Choosing how to compute a convolution. Nothing here touches a device."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product, starmap
from typing import NamedTuple

from smgp.hal.formats import Format
from smgp.hal.gpu.runtimes.base import GROUP_SIZE, DeviceFacts, group_sizes, suits_tiles, widest_pack
from smgp.hal.tuning.spaces import Space
from smgp.hal.tuning.winners import Knobs, size_class
from smgp.hal.window import Window

_MULTIPROCESSORS = 132  # of the GPU that the splitting of sums is tuned for
_MAX_PIXELS = 2**31  # in one launch, which counts them in 32 bits
_MAX_PARTIAL_SUMS = 2**24
_MAX_CHAIN = 2048  # terms that one thread adds in a row, while there is room for partial sums
_MIN_SHAPED_PRODUCTS = 2**20  # less work does not repay compiling a kernel for its shape
# Columns beat tiles for few filters, or few of both filters and terms, given enough pixels to fill the GPU.
_FEW_FILTERS, _SMALL_SIDE, _MANY_PIXELS = 8, 32, 2**17
_COLUMN_ROWS = 8
_RUN = 8
_SPLITS = *range(1, 11), 12, 16, 24, 32, 64
_FLOAT_STRIP, _FIXED_STRIP = (6, 2), (2, 1)  # filters, and vectors for each: their sums about fill AVX2's registers


class Tile(NamedTuple):
    """The threads that share a tile's filters, the sums that each keeps, and the terms that a group fetches at once."""

    down: int
    filter_cells: int
    pixel_cells: int
    depth: int

    @property
    def filters(self) -> int:
        return self.down * self.filter_cells

    @property
    def pixels(self) -> int:
        return GROUP_SIZE // self.down * self.pixel_cells

    def covering(self, filters: int, pixels: int) -> int:
        return -(-filters // self.filters) * -(-pixels // self.pixels)

    def defines(self) -> dict[str, int]:
        return {name.upper(): value for name, value in self._asdict().items()}


# Small convolutions always take the first tile of a list, so that few kernels are compiled.
_FLOAT32_TILES = Tile(8, 4, 4, 8), Tile(8, 8, 8, 8), Tile(4, 8, 4, 8), Tile(4, 4, 4, 8)
_DEEP_TILES = Tile(8, 8, 8, 16), Tile(4, 8, 4, 16)  # beyond the 32 KB of shared memory that OpenCL promises
_WIDE_TILES = Tile(8, 4, 4, 8), Tile(16, 4, 4, 8)


def tiles_for(format: Format, deep: bool = True) -> tuple[Tile, ...]:
    """The candidate tiles."""
    if format is not Format.FLOAT32:
        return _WIDE_TILES
    return _FLOAT32_TILES + _DEEP_TILES if deep else _FLOAT32_TILES


class Plan(NamedTuple):
    """The terms come in `stages` of the tile's depth. For split-K, each part takes `part_stages` of them."""

    tile: Tile
    run: int  # neighbouring channels that are fetched under one bounds check
    stages: int
    part_stages: int


class Tiles(NamedTuple):
    """Implicit GEMM, for GPUs: conv_tiles.cl."""

    plan: Plan
    images_at_once: int

    @property
    def knobs(self) -> Knobs:
        return {"method": "tiles", **self.plan.tile.defines(), "parts": -(-self.plan.stages // self.plan.part_stages)}


class Columns(NamedTuple):
    """For GPUs, when there are too few filters to fill a tile: conv_columns.cl. These are one thread's share."""

    filters: int
    rows: int

    @property
    def knobs(self) -> Knobs:
        return {"method": "columns", "FILTERS": self.filters, "ROWS": self.rows}


class Strips(NamedTuple):
    """Where tiles do not suit: conv_strips.cl. A thread computes `pack` neighbouring results of `filters` filters."""

    filters: int
    pack: int
    group: int

    @property
    def knobs(self) -> Knobs:
        return {"method": "strips", "STRIP": self.filters, "PACK": self.pack, "BLOCK": self.group}


ConvConfig = Tiles | Columns | Strips


def choose(format: Format, images: int, filters: int, window: Window, device: DeviceFacts) -> ConvConfig:
    """For a result that is not empty."""
    channels, result_size = window.image[0], math.prod(window.output)
    terms, pixels = channels * math.prod(window.kernel), images * result_size
    if not suits_tiles(device):
        strip, vectors = _FIXED_STRIP if format.is_fixed else _FLOAT_STRIP
        if filters <= strip // 2 and pixels * filters * terms >= _MIN_SHAPED_PRODUCTS:
            strip = 1
        return Strips(strip, vectors * widest_pack(format, device), device.group_size)
    is_thin = filters <= _FEW_FILTERS or (format is Format.FLOAT32 and max(filters, terms) <= _SMALL_SIDE)
    if is_thin and terms <= _MAX_CHAIN and pixels >= _MANY_PIXELS:
        return Columns(4 if filters > 2 and format is Format.FLOAT32 else 1, _COLUMN_ROWS)
    tilings = _tilings(format, images, filters, window, device)
    return min(tilings, key=lambda tiles: _cycles(tiles.plan, filters, tiles.images_at_once * result_size))


def _candidates(format: Format, images: int, filters: int, window: Window, device: DeviceFacts) -> Iterator[ConvConfig]:
    if not suits_tiles(device):
        strips = (1, 2, 3, 4) if format.is_fixed else (1, 2, 4, 6, 8, 12, 16)
        yield from starmap(Strips, product(strips, (4, 8, 16), group_sizes(device)))
        return
    yield from _tilings(format, images, filters, window, device)
    if window.image[0] * math.prod(window.kernel) <= _MAX_CHAIN:
        yield from starmap(Columns, product((1, 2, 4) if format.is_fixed else (1, 2, 4, 8), (4, 8, 16)))


def _tilings(format: Format, images: int, filters: int, window: Window, device: DeviceFacts) -> Iterator[Tiles]:
    """Each tile, with each split of the terms."""
    channels, result_size = window.image[0], math.prod(window.output)
    at_once = min(images, _MAX_PIXELS // result_size)
    terms, pixels = channels * math.prod(window.kernel), at_once * result_size
    is_small = filters * terms * pixels < _MIN_SHAPED_PRODUCTS
    run = 1 if is_small or channels % _RUN else _RUN
    most_parts = max(1, _MAX_PARTIAL_SUMS // (filters * pixels))
    fewest_parts = max(1, -(-terms // _MAX_CHAIN))
    splits = sorted({min(most_parts, max(fewest_parts, parts)) for parts in _SPLITS})
    # Without runs, a deep stage needs more registers than there are.
    for tile in tiles_for(format, deep=device.language != "opencl" and run > 1)[: 1 if is_small else None]:
        stages = max(1, -(-terms // tile.depth))
        yield from (Tiles(Plan(tile, run, stages, -(-stages // parts)), at_once) for parts in splits)


def _cycles(plan: Plan, filters: int, pixels: int) -> float:
    """A cost model, fitted to an H100: a multiprocessor holds two groups, and takes two cycles for an instruction."""
    tile, parts = plan.tile, -(-plan.stages // plan.part_stages)
    cells = tile.filter_cells * tile.pixel_cells
    per_group = 2 * (plan.part_stages * (tile.depth * (cells + 20) + 110) + 300 + 8 * cells)
    groups = -(-parts * tile.covering(filters, pixels) // _MULTIPROCESSORS)
    # A group that has a multiprocessor to itself cannot hide its memory latency.
    turns = 1.3 if groups == 1 else groups + 0.6 * (groups % 2)
    adding_parts = 4000 + parts * filters * pixels / 200 if parts > 1 else 0
    return turns * per_group + adding_parts


def _shape_class(images: int, filters: int, window: Window) -> str:
    x, kernel = "x".join(str(size_class(size)) for size in (images, *window.image)), "x".join(map(str, window.kernel))
    return f"{x}, {size_class(filters)} filters of {kernel}, stride {window.stride}, padding {window.padding}"


SPACE: Space[ConvConfig] = Space(choose, _candidates, _shape_class)
