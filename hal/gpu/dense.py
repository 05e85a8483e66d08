"""Launches for the dense and memory instructions."""

from __future__ import annotations

from functools import partial
from typing import Any

from smgp.hal.errors import NAN_TO_FIXED, DeviceFaultError
from smgp.hal.formats import Format
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.launcher import C_TYPES, Launcher, sum_bytes
from smgp.hal.gpu.matmul import matmul
from smgp.hal.gpu.neural import conv2d, relu
from smgp.hal.gpu.runtime import DeviceArray
from smgp.hal.isa import Op

_FAN_IN = 32


def elementwise(kernel: str, launcher: Launcher, call: Call, *extra: Any, pack: int = 1, **defines: object) -> None:
    rows, packs = call.views[-1].rows, call.views[-1].cols // pack
    arguments = *call.arguments, rows, packs, *extra
    launcher.launch(f"elementwise.{kernel}", call.format, rows * packs, *arguments, PACK=pack, **defines)


def in_packs(kernel: str, launcher: Launcher, call: Call) -> None:
    elementwise(kernel, launcher, call, pack=launcher.aligned_pack(call.format, call.views[-1].cols, *call.arrays))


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
    **{op: partial(elementwise, op.label) for op in (Op.COPY, Op.FILL)},
    **{op: partial(in_packs, op.label) for op in (Op.AXPBY, Op.SCALE_COLUMNS)},
    Op.RANDOM: random,
    Op.CONVERT: convert,
    Op.COLUMN_NORMS: column_norms,
    Op.MATMUL: matmul,
    Op.RELU: relu,
    Op.CONV2D: conv2d,
}
