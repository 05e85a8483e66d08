"""Launches for the dense and memory instructions."""

from __future__ import annotations

from functools import partial
from typing import Any

from smgp.hal.errors import NAN_TO_FIXED, DeviceFaultError
from smgp.hal.formats import Format
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.launcher import C_TYPES, Launcher, sum_bytes
from smgp.hal.gpu.runtime import ABSENT, GROUP_SIZE, DeviceArray, Gemm
from smgp.hal.isa import Op

_FAN_IN = 32
_TILE_SIDE = 16
_STRIP_ROWS = 4
# A product with few outputs and many terms, such as a tall XᵀY, is split along its terms: that fills
# the GPU, and keeps float sums short.
_PART_TERMS = 512
_MAX_PARTIAL_SUMS = 2**24
_MAX_SPLIT_OUTPUTS = 2**18


def elementwise(kernel: str, launcher: Launcher, call: Call, *extra: Any, **defines: object) -> None:
    rows, cols = call.views[-1].rows, call.views[-1].cols
    launcher.launch(f"elementwise.{kernel}", call.format, rows * cols, *call.arguments, rows, cols, *extra, **defines)


def random(launcher: Launcher, call: Call) -> None:
    elementwise("fill_random", launcher, call, call.descriptor.seed)


def convert(launcher: Launcher, call: Call) -> None:
    source = call.views[0].format
    nan_found = launcher.scratch(1, zeroed=True)
    gain = call.format.frac_bits - source.frac_bits
    elementwise("convert", launcher, call, gain, nan_found, SOURCE=C_TYPES[source], SOURCE_FIXED=int(source.is_fixed))
    if call.format.is_fixed and not source.is_fixed and launcher.read_ints(nan_found)[0]:
        raise DeviceFaultError(NAN_TO_FIXED)


def column_norms(launcher: Launcher, call: Call) -> None:
    (x, out), rows, cols = call.arrays, call.views[0].rows, call.views[0].cols
    parts = -(-rows // _FAN_IN)
    partials = launcher.scratch(parts * cols, sum_bytes(call.format))
    launcher.launch("reduce.sum_squares", call.format, parts * cols, x, partials, rows, cols, _FAN_IN)
    partials, parts = _fold(launcher, call.format, partials, parts, cols)
    launcher.launch("reduce.finish_norms", call.format, cols, partials, out, *call.rounding, parts, cols)


def matmul(launcher: Launcher, call: Call) -> None:
    format, options, (a, b, z, out) = call.format, call.descriptor.options, call.arrays
    transpose_a, transpose_b, subtract = (name in options for name in ("transpose_a", "transpose_b", "subtract"))
    rows, cols = call.views[-1].rows, call.views[-1].cols
    terms = call.views[0].rows if transpose_a else call.views[0].cols
    if not rows * cols:
        return
    part_terms = max(terms, 1)
    if rows * cols <= _MAX_SPLIT_OUTPUTS:
        part_terms = max(_PART_TERMS, -(-terms // (_MAX_PARTIAL_SUMS // (rows * cols))))
    parts = max(1, -(-terms // part_terms))
    partials = launcher.scratch(parts * rows * cols, sum_bytes(format)) if parts > 1 else ABSENT

    gemm = launcher.runtime.gemm
    product = Gemm(format, rows, cols, terms, a, b, out, transpose_a, transpose_b)
    if gemm is None or format.is_fixed or not terms:
        sizes = rows, cols, terms, part_terms, int(transpose_a), int(transpose_b), int(subtract)
        kernel, threads, defines = _matmul_kernel(launcher, format, rows, cols)
        launcher.launch(kernel, format, parts * threads, *call.arguments, partials, *sizes, **defines)
    elif parts > 1:
        for piece in _split(product._replace(out=partials._replace(stride=cols)), part_terms):
            gemm(piece)
    else:
        if call.views[2] not in (None, call.views[3]):
            launcher.launch("elementwise.copy", format, rows * cols, z, out, *call.rounding, rows, cols)
        gemm(product._replace(alpha=-1.0 if subtract else 1.0, beta=float(z is not ABSENT)))

    if parts > 1:
        partials, parts = _fold(launcher, format, partials, parts, rows * cols)
        arguments = partials, z, out, *call.rounding, parts, rows, cols, int(subtract)
        launcher.launch("reduce.finish_matmul", format, rows * cols, *arguments)


def _matmul_kernel(launcher: Launcher, format: Format, rows: int, cols: int) -> tuple[str, int, dict[str, int]]:
    """Our kernel for a result of this shape, its threads for each part of the terms, and its defines."""
    if launcher.runtime.on_cpu:
        pack = launcher.widest_pack(format)
        return ("matmul.strips", -(-rows // _STRIP_ROWS) * -(-cols // pack), {"PACK": pack, "STRIP": _STRIP_ROWS})
    cells = 1 if min(rows, cols) <= 2 * _TILE_SIDE else 4
    tile = cells * _TILE_SIDE
    return "matmul.tiled", -(-rows // tile) * -(-cols // tile) * GROUP_SIZE, {"CELLS": cells}


def _split(product: Gemm, part_terms: int) -> list[Gemm]:
    """The calls that write one partial product for each `part_terms` terms."""
    whole, rest = divmod(product.terms, part_terms)
    steps = (
        part_terms * (product.a.stride if product.transpose_a else 1),
        part_terms * (1 if product.transpose_b else product.b.stride),
        product.rows * product.cols,
    )
    a, b, out = (
        array._replace(offset=array.offset + whole * step)
        for array, step in zip((product.a, product.b, product.out), steps, strict=True)
    )
    calls = (
        product._replace(terms=part_terms, repeats=whole, steps=steps),
        product._replace(terms=rest, a=a, b=b, out=out),
    )
    return [call for call in calls if call.terms]


def _fold(
    launcher: Launcher, format: Format, partials: DeviceArray, parts: int, outputs: int
) -> tuple[DeviceArray, int]:
    """Add up rows of partial sums until one thread can finish each output."""
    while parts > _FAN_IN:
        fewer = -(-parts // _FAN_IN)
        folded = launcher.scratch(fewer * outputs, sum_bytes(format))
        launcher.launch("reduce.fold", format, fewer * outputs, partials, folded, parts, outputs, _FAN_IN)
        partials, parts = folded, fewer
    return partials, parts


LAUNCHES: dict[Op, Any] = {
    **{op: partial(elementwise, op.label) for op in (Op.COPY, Op.FILL, Op.AXPBY, Op.SCALE_COLUMNS)},
    Op.RANDOM: random,
    Op.CONVERT: convert,
    Op.COLUMN_NORMS: column_norms,
    Op.MATMUL: matmul,
}
