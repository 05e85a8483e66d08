"""Launches for `matmul`, in the configuration that config.py chooses."""

from __future__ import annotations

from functools import partial
from itertools import starmap

import numpy as np

from smgp.hal.formats import Format
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.implementations import in_floats, launches
from smgp.hal.gpu.launcher import Launcher, Variant, sum_bytes
from smgp.hal.gpu.ops.matmul import limbs
from smgp.hal.gpu.ops.matmul.candidates import SPACE
from smgp.hal.gpu.ops.matmul.config import FLOAT_PACK, TALL_SIDE, Layout, MatmulConfig, is_tall, tall_family
from smgp.hal.gpu.ops.matmul.product import Product, Shape
from smgp.hal.gpu.runtimes.base import ABSENT, GROUP_SIZE, DeviceArray, Gemm
from smgp.hal.isa import Op

_SIGNS = np.float32(1), np.float32(-1)
_PANEL_DEPTH = 64  # terms of a tall XᵀY that stay in the first-level cache together


@launches(Op.MATMUL, replay=in_floats)
def matmul(launcher: Launcher, call: Call) -> None:
    _configure_and_multiply(launcher, Op.MATMUL, Product.of(call, relu=False))


@launches(Op.MATMUL_RELU, replay=in_floats)
def matmul_relu(launcher: Launcher, call: Call) -> None:
    _configure_and_multiply(launcher, Op.MATMUL_RELU, Product.of(call, relu=True))


def _configure_and_multiply(launcher: Launcher, op: Op, product: Product) -> None:
    format, rows, cols, terms = product[:4]
    if rows and cols:
        multiply(launcher, product, launcher.configure(SPACE, op, format, Shape(rows, cols, terms), _layout(product)))


def _layout(product: Product) -> Layout:
    _, rows, cols, terms, a, b, z, out, transpose_a, transpose_b, *_ = product
    others = _is_aligned(b, terms if transpose_b else cols) and _is_aligned(z, cols) and _is_aligned(out, cols)
    return Layout(transpose_a, transpose_b, _is_aligned(a, rows if transpose_a else terms), others)


def _is_aligned(array: DeviceArray, length: int) -> bool:
    return not (array.offset | array.stride | length) % FLOAT_PACK


def multiply(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    """Launch a product in this configuration."""
    method, parts = _METHODS[config.method], config.parts
    if parts == 1:
        method(launcher, product, config)
        return
    # Part p writes its unrounded sums from row p * rows of `partials` on.
    format, rows, cols = product[:3]
    partials = DeviceArray(launcher.scratch(parts * rows * cols, sum_bytes(format)).memory, 0, cols)
    method(launcher, product._replace(z=ABSENT, out=partials, subtract=False, relu=False), config)
    team = config.team
    arguments = partials, product.z, product.out, *product.rounding, parts, rows, cols, int(product.subtract), team
    groups = -(-rows * cols * team // GROUP_SIZE)
    launcher.launch_groups("reduce.finish_matmul", format, groups, *arguments, **_activation(product))


def _activation(product: Product) -> dict[str, int]:
    return {"RELU": 1} if product.relu else {}


def _by_float_tiles(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    format, rows, cols, terms, a, b, z, out, transpose_a, transpose_b, subtract, *_ = product
    layout = Layout(transpose_a, transpose_b)
    if is_tall(Shape(rows, cols, terms), layout) and not product.relu:
        launcher.compile_family("tall", lambda: starmap(_tile_variant, tall_family()))
    kernel, _, defines = _tile_variant(layout, config)
    threads = config.parts * config.tile.covering(rows, cols) * GROUP_SIZE
    arguments = a, b, z, out, rows, cols, terms, config.part_terms, _SIGNS[subtract]
    launcher.launch(kernel, format, threads, *arguments, **defines, **_activation(product))


def _tile_variant(layout: Layout, config: MatmulConfig) -> Variant:
    names = "DOWN", "ROW_CELLS", "ACROSS", "COL_CELLS", "DEPTH", "TRANSPOSE_A", "TRANSPOSE_B", "A_PACK", "B_PACK"
    values = *config.tile, int(layout.transpose_a), int(layout.transpose_b), *config.packs
    return Variant("float_tiles.multiply", Format.FLOAT32, dict(zip(names, values, strict=True)))


def _by_panels(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    format, rows, cols, terms, a, b, z, out, transpose_a, _, subtract, *_ = product
    band = config.tile.row_cells
    threads, length = (config.parts, config.part_terms) if transpose_a else (-(-rows // band), band)
    arguments = a, b, z, out, rows, cols, terms, length, _SIGNS[subtract]
    defines = {"TRANSPOSE_A": int(transpose_a), "DEPTH": _PANEL_DEPTH, "MOST_TERMS": TALL_SIDE}
    launcher.launch("panels.multiply", format, threads, *arguments, group=1, **defines, **_activation(product))


def _by_square_tiles(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    _launch(launcher, "matmul.tiled", product, config, GROUP_SIZE, CELLS=config.tile.row_cells)


def _by_strips(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    defines = {"PACK": config.tile.col_cells, "STRIP": config.tile.row_cells, "TRANSPOSE_B": int(product.transpose_b)}
    _launch(launcher, "matmul.strips", product, config, 1, **defines)


def _launch(
    launcher: Launcher, kernel: str, product: Product, config: MatmulConfig, tile_threads: int, **defines: int
) -> None:
    format, rows, cols, terms, a, b, z, out, transpose_a, transpose_b, subtract, rounding, _ = product
    arrays = a, b, z, out, *rounding, out if config.parts > 1 else ABSENT
    sizes = rows, cols, terms, config.part_terms, int(transpose_a), int(transpose_b), int(subtract)
    threads = config.parts * config.tile.covering(rows, cols) * tile_threads
    launcher.launch(kernel, format, threads, *arrays, *sizes, group=config.group, **defines, **_activation(product))


def _by_limbs(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    assert launcher.runtime.gemm is not None
    limbs.multiply(launcher, launcher.runtime.gemm, product)


def _by_blas(launcher: Launcher, product: Product, config: MatmulConfig) -> None:
    format, rows, cols, terms, a, b, z, out, transpose_a, transpose_b, subtract, rounding, relu = product
    gemm, part_terms = launcher.runtime.gemm, config.part_terms
    assert gemm is not None
    if z is not ABSENT and (z.memory is not out.memory or z[1:] != out[1:]):
        launcher.launch("elementwise.copy_elements", format, rows * cols, z, out, *rounding, rows, cols, PACK=1)
    whole, rest = divmod(terms, part_terms)
    steps = part_terms * (a.stride if transpose_a else 1), part_terms * (1 if transpose_b else b.stride), rows * cols
    alpha, beta = -1.0 if subtract else 1.0, float(z is not ABSENT)
    call = Gemm(format, rows, cols, part_terms, a, b, out, transpose_a, transpose_b, alpha, beta, whole, steps)
    launcher.start(partial(gemm, call))
    if relu:  # the vendor's BLAS cannot fuse it
        pack = launcher.aligned_pack(format, 0, out)
        launcher.launch("relu.relu", format, rows * -(-cols // pack), out, out, rows, cols, PACK=pack)
    if rest:
        a, b, out = (x._replace(offset=x.offset + whole * step) for x, step in zip((a, b, out), steps, strict=True))
        launcher.start(partial(gemm, Gemm(format, rows, cols, rest, a, b, out, transpose_a, transpose_b)))


_METHODS = {
    "limbs": _by_limbs,
    "blas": _by_blas,
    "panels": _by_panels,
    "strips": _by_strips,
    "square_tiles": _by_square_tiles,
    "float_tiles": _by_float_tiles,
}
