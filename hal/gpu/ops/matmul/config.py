"""Choosing how to compute a matrix product. Nothing here touches a device."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from smgp.hal.formats import Format
from smgp.hal.gpu.ops.matmul import limbs
from smgp.hal.gpu.ops.matmul.product import Shape
from smgp.hal.gpu.runtimes.base import GROUP_SIZE, DeviceFacts, suits_tiles, widest_pack
from smgp.hal.tuning.winners import Knobs

# Split-K: a product with few outputs and many terms, such as a tall XᵀY, is split into parts along its terms.
# That fills the GPU, and keeps float sums short.
_PART_TERMS = 512
_PART_GRANULE = 16
_MAX_PARTIAL_SUMS = 2**24
_MAX_SPLIT_OUTPUTS = 2**18
_MAX_TEAM = 32

_FLOAT_STRIP, _FIXED_STRIP = (6, 2), (2, 1)  # rows, and vectors in each: their sums about fill AVX2's registers
_SQUARE_SIDE = 16  # threads on each side of matmul.cl's tiles
_MIN_SHAPED_PRODUCTS = 2**18  # less work does not repay compiling a kernel for its shape
_NARROW = 160  # if two of the three sizes are within this, our tiles fit better than those of the vendor's BLAS

FLOAT_PACK = 4  # floats that float_tiles.cl moves at once
_FULL_GROUPS = 512  # enough to fill a large GPU
_MAX_CHAIN = 512  # terms that one thread adds one after another
_STAGE_FLOATS = 6000  # what a group can prefetch without running short of registers
_MAX_DEPTH = 128

# A tall product is XᵀY or XY, where X has many rows and its other sizes are within this. A solver's sizes keep
# changing, so tall products share a fixed family of float tiles, whose sides are these.
TALL_SIDE = 512
_SIDES = 8, 16, 32, 64, 80
_UNALIGNED_ROW_SIDES, _UNALIGNED_COL_SIDES = (8, 32, 80), (16, 80)
_BAND_TERMS, _BAND_ROWS = 2048, 960  # the terms that one thread of panels.cl sums, or the rows that it computes


class Tile(NamedTuple):
    """The block of the result that a group of threads computes, or on a CPU one thread.

    The threads form a grid of `down` x `across`, and each keeps `row_cells` x `col_cells` sums in registers.
    They fetch `depth` terms at a time.
    """

    down: int = 1
    row_cells: int = 1
    across: int = 1
    col_cells: int = 1
    depth: int = 1

    def covering(self, rows: int, cols: int) -> int:
        """How many of these tiles a result needs."""
        return -(-rows // (self.down * self.row_cells)) * -(-cols // (self.across * self.col_cells))


class Layout(NamedTuple):
    """How a product's operands lie. An array is aligned if its rows are whole, aligned FLOAT_PACKs."""

    transpose_a: bool = False
    transpose_b: bool = False
    a_is_aligned: bool = True
    others_are_aligned: bool = True


class MatmulConfig(NamedTuple):
    """How to compute one product. "limbs" and "blas" leave the tiling to the vendor's BLAS."""

    method: Literal["limbs", "blas", "panels", "strips", "square_tiles", "float_tiles"]
    part_terms: int
    parts: int = 1
    tile: Tile = Tile()
    packs: tuple[int, int] = (1, 1)  # of float tiles: for `a`, and for `b`, `z` and `out`
    group: int = 0  # threads, for strips; 0 for the device's usual number

    @property
    def knobs(self) -> Knobs:
        tile = self.tile
        by_method: dict[str, Knobs] = {
            "panels": {"BAND": tile.row_cells},
            "strips": {"STRIP": tile.row_cells, "PACK": tile.col_cells, "BLOCK": self.group},
            "square_tiles": {"CELLS": tile.row_cells},
            "float_tiles": {name.upper(): size for name, size in tile._asdict().items()},
        }
        split = {"part_terms": self.part_terms} if self.parts > 1 else {}
        return {"method": self.method, **by_method.get(self.method, {}), **split}

    @property
    def team(self) -> int:
        """The threads that add up the parts of one output."""
        return min(_MAX_TEAM, 1 << self.parts.bit_length() // 2)


def choose(format: Format, shape: Shape, layout: Layout, device: DeviceFacts) -> MatmulConfig:
    """For a result that is not empty."""
    if format.is_fixed and device.gemm and device.multiplies_bytes and limbs.is_worthwhile(shape):
        return MatmulConfig("limbs", shape.terms)
    own = own_kernel(format, shape, layout, device)
    if not has_blas(format, shape, device):
        return own
    is_small = max(shape) <= TALL_SIDE and not is_tall(shape, layout)
    if sorted(shape)[1] > _NARROW or is_small or own.method != "float_tiles":
        return MatmulConfig("blas", *split(shape, _PART_TERMS))
    return own


def has_blas(format: Format, shape: Shape, device: DeviceFacts) -> bool:
    return suits_tiles(device) and device.gemm is not None and not format.is_fixed and shape.terms > 0


def own_kernel(format: Format, shape: Shape, layout: Layout, device: DeviceFacts) -> MatmulConfig:
    """The choice on a device without a BLAS."""
    rows, cols, terms = shape
    if not suits_tiles(device):
        if device.on_cpu and format is Format.FLOAT32 and is_tall(shape, layout) and (cols == 1 or cols % 8 == 0):
            return MatmulConfig("panels", *split(shape, min(_BAND_TERMS, -(-terms // 2))), Tile(row_cells=_BAND_ROWS))
        return MatmulConfig(
            "strips", *split(shape, _PART_TERMS), _strip(format, shape, device), group=device.group_size
        )
    if format is Format.FLOAT32 and rows * cols * terms >= _MIN_SHAPED_PRODUCTS:
        return _float_tiles(shape, layout)
    cells = 1 if min(rows, cols) <= 2 * _SQUARE_SIDE else 4
    return MatmulConfig("square_tiles", *split(shape, _PART_TERMS), square_tile(cells))


def square_tile(cells: int) -> Tile:
    return Tile(_SQUARE_SIDE, cells, _SQUARE_SIDE, cells, _SQUARE_SIDE)


def float_packs(shape: Shape, layout: Layout) -> tuple[int, int]:
    # An unaligned `b` is nearly always a single column, so only the narrowest tile loads `a` in packs beside it.
    packs_a = layout.a_is_aligned and (layout.others_are_aligned or shape.cols <= _UNALIGNED_COL_SIDES[0])
    return FLOAT_PACK if packs_a else 1, FLOAT_PACK if layout.others_are_aligned else 1


def is_tall(shape: Shape, layout: Layout) -> bool:
    """Whether it is an XᵀY that is split along its terms, or an XY that is not, with two sizes within TALL_SIDE."""
    rows, cols, terms = shape
    if layout.transpose_b or cols > TALL_SIDE:
        return False
    return rows <= TALL_SIDE and _needs_split(shape) if layout.transpose_a else terms <= TALL_SIDE


def tall_family() -> Iterator[tuple[Layout, MatmulConfig]]:
    """Every float tile that a tall product can get, some more than once."""
    flags = False, True
    for size, cols, many, transpose_a, of_a, of_b in product(_SIDES, _SIDES, (1024, 2**24), flags, flags, flags):
        layout = Layout(transpose_a, False, of_a, of_b)
        yield layout, _float_tiles(Shape(size, cols, many) if layout.transpose_a else Shape(many, cols, size), layout)


def _float_tiles(shape: Shape, layout: Layout) -> MatmulConfig:
    rows, cols, terms = shape
    packs = float_packs(shape, layout)
    aligned = min(packs) > 1
    if not _needs_split(shape):
        across = _side(cols, _SIDES[1:] if layout.others_are_aligned else _UNALIGNED_COL_SIDES)
        return MatmulConfig("float_tiles", terms, 1, _tile_for_whole(shape, *across, packs), packs)
    down = _side(rows, _SIDES if aligned else _UNALIGNED_ROW_SIDES)
    # A few locked vectors against a whole block is the one unaligned product that is common.
    is_common = aligned or (layout.others_are_aligned and rows <= _SIDES[0])
    tile = _tile_for_parts(*down, *_side(cols, _SIDES[1:] if is_common else _UNALIGNED_COL_SIDES))
    return MatmulConfig("float_tiles", *split(shape, _terms_to_fill_gpu(shape, tile)), tile, packs)


def _needs_split(shape: Shape) -> bool:
    return shape.terms > _PART_TERMS and shape.rows * shape.cols <= _MAX_SPLIT_OUTPUTS


def split(shape: Shape, wanted_terms: int) -> tuple[int, int]:
    """The terms in each part, and the number of parts. Parts grow if their partial sums would not fit otherwise."""
    rows, cols, terms = shape
    if not _needs_split(shape):
        return terms, 1
    # Parts start at aligned terms, so that they can be loaded in packs.
    fewest_terms = -(-terms // (_MAX_PARTIAL_SUMS // (rows * cols) * _PART_GRANULE)) * _PART_GRANULE
    part_terms = max(wanted_terms, fewest_terms)
    return part_terms, -(-terms // part_terms)


def _strip(format: Format, shape: Shape, device: DeviceFacts) -> Tile:
    rows, vectors = _FIXED_STRIP if format.is_fixed else _FLOAT_STRIP
    pack = min(vectors * widest_pack(format, device), 1 << shape.cols.bit_length() - 1)
    return Tile(1, 1 if shape.rows == 1 else rows, 1, pack)


def _terms_to_fill_gpu(shape: Shape, tile: Tile) -> int:
    """A part's terms: few enough to give two parts or more, to fill the GPU, and to keep each thread's sums short."""
    filling = -(-shape.terms * tile.covering(shape.rows, shape.cols) // _FULL_GROUPS)
    slices = GROUP_SIZE // (tile.down * tile.across)
    return -(-min(filling, _MAX_CHAIN * slices, shape.terms // 2) // tile.depth) * tile.depth


@lru_cache(1024)
def _side(size: int, sides: tuple[int, ...]) -> tuple[int, int]:
    """One side of a float tile, out of `sides`: its threads, and the cells of each."""
    if size > TALL_SIDE:
        return 16, 8
    # The smallest side that covers the size; failing that, the large one that wastes least.
    side = next((side for side in sides if size <= side), 0)
    side = side or min((side for side in reversed(sides) if side >= 64), key=lambda side: -size % side)
    threads = min(16, side // FLOAT_PACK)
    return threads, side // threads


def _tile_for_parts(down: int, row_cells: int, across: int, col_cells: int) -> Tile:
    """A float tile about as large as the result; spare threads share the terms."""
    fitting = _STAGE_FLOATS // (down * row_cells + across * col_cells)
    return Tile(down, row_cells, across, col_cells, min(_MAX_DEPTH, 1 << fitting.bit_length() - 1))


def _tile_for_whole(shape: Shape, across: int, col_cells: int, packs: tuple[int, int]) -> Tile:
    """A float tile as wide as the result; spare threads take more rows."""
    rows, cols, terms = shape
    tile = Tile(GROUP_SIZE // across, 8, across, col_cells, 16)
    narrow_and_unaligned = cols <= TALL_SIDE and min(packs) == 1
    if across < 16 or terms <= 16 or narrow_and_unaligned or tile.covering(rows, cols) < _FULL_GROUPS:
        tile = tile._replace(row_cells=4)
    # Beyond 128 registers a thread, a multiprocessor holds only one group.
    if terms <= 8 or min(packs) == 1 or tile.row_cells * col_cells > 40:
        tile = tile._replace(depth=8)
    return tile
