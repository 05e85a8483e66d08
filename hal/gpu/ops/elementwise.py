"""Launches for the instructions that treat each element alone."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from smgp.hal.errors import NAN_TO_FIXED, DeviceFaultError
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.implementations import in_floats, launches
from smgp.hal.gpu.launcher import C_TYPES, KERNEL_FILES, Launcher
from smgp.hal.gpu.ops import packs
from smgp.hal.gpu.runtimes.base import ABSENT, DeviceArray
from smgp.hal.isa import Op


def elementwise(kernel: str, launcher: Launcher, call: Call, *extra: Any, pack: int = 1, **defines: object) -> None:
    """Launch a kernel of elementwise.cl with a thread for each `pack` elements of `out`."""
    rows, across = call.views[-1].rows, call.views[-1].cols // pack
    arguments = *call.arguments, rows, across, *extra
    launcher.launch(f"elementwise.{kernel}", call.format, rows * across, *arguments, PACK=pack, **defines)


def in_packs(kernel: str, launcher: Launcher, call: Call) -> None:
    """Launch it in packs, if the operands' alignment allows them."""
    elementwise(kernel, launcher, call, pack=_pack(launcher, call, call.views[-1].cols, *call.arrays))


def _as_one_row(op: Op, kernel: str, launcher: Launcher, call: Call) -> None:
    """For a kernel that ignores an element's place. Operands without gaps are one row, whatever their width."""
    rows, cols = call.views[-1].rows, call.views[-1].cols
    if any(array.stride != cols for array in call.arrays if array is not ABSENT):
        in_packs(kernel, launcher, call)
        return
    aligned = launcher.aligned_pack(call.format, rows * cols, *(array._replace(stride=0) for array in call.arrays))
    pack, group = launcher.configure(packs.SPACE, op, call.format, rows * cols, aligned)
    threads = rows * cols // pack
    launcher.launch(f"elementwise.{kernel}", call.format, threads, *call.arguments, 1, threads, group=group, PACK=pack)


def _pack(launcher: Launcher, call: Call, cols: int, *arrays: DeviceArray) -> int:
    return packs.choose(call.format, cols, launcher.aligned_pack(call.format, cols, *arrays), launcher.runtime).pack


@launches(Op.COPY, replay=in_floats)
def copy(launcher: Launcher, call: Call) -> None:
    _as_one_row(Op.COPY, "copy_elements", launcher, call)


@launches(Op.FILL, replay=in_floats)
def fill(launcher: Launcher, call: Call) -> None:
    _as_one_row(Op.FILL, "fill_constant", launcher, call)


@launches(Op.SCALE_ROWS, replay=in_floats)
def scale_rows(launcher: Launcher, call: Call) -> None:
    (x, _, out), divide = call.arrays, int("divide" in call.descriptor.options)
    elementwise("multiply_rows", launcher, call, divide, pack=_pack(launcher, call, call.views[-1].cols, x, out))


@launches(Op.SCALE_COLUMNS, replay=in_floats)
def scale_columns(launcher: Launcher, call: Call) -> None:
    in_packs("multiply_columns", launcher, call)


@launches(Op.RANDOM)
def random(launcher: Launcher, call: Call) -> None:
    elementwise("fill_random", launcher, call, call.descriptor.seed)


@launches(Op.CONVERT)
def convert(launcher: Launcher, call: Call) -> None:
    source = call.views[0].format
    nan_found = launcher.scratch(1, zeroed=True)
    gain = call.format.frac_bits - source.frac_bits
    elementwise(
        "convert_elements", launcher, call, gain, nan_found, SOURCE=C_TYPES[source], SOURCE_FIXED=int(source.is_fixed)
    )
    if call.format.is_fixed and not source.is_fixed and launcher.read_ints(nan_found)[0]:
        raise DeviceFaultError(NAN_TO_FIXED)


@launches(Op.RELU)
def relu(launcher: Launcher, call: Call) -> None:
    (x, out), rows, cols = call.arrays, call.views[0].rows, call.views[0].cols
    if x.stride == out.stride == cols:
        rows, cols = 1, rows * cols
    arrays = (each if rows > 1 else each._replace(stride=0) for each in (x, out))
    aligned = launcher.aligned_pack(call.format, 0, *arrays)
    pack, group = launcher.configure(packs.SPACE, Op.RELU, call.format, rows * cols, aligned)
    launcher.launch("relu.relu", call.format, rows * -(-cols // pack), x, out, rows, cols, group=group, PACK=pack)


def _declare_plain_kernels() -> None:
    """A kernel of elementwise.cl that has an instruction's name needs no launch function of its own."""
    kernels = re.findall(r"^KERNEL (\w+)\(", KERNEL_FILES["elementwise"].read_text(), re.MULTILINE)
    for op in Op:
        if op.label in kernels:
            launch = partial(_as_one_row, op, op.label) if op is Op.AXPBY else partial(in_packs, op.label)
            launches(op, replay=in_floats)(launch)


_declare_plain_kernels()
