"""Launches for the graph and spectral instructions."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from smgp.hal.formats import Format
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.implementations import in_floats, launches
from smgp.hal.gpu.launcher import Launcher, Variant, sum_bytes
from smgp.hal.gpu.ops.scan import exclusive_sums
from smgp.hal.gpu.ops.sparse import ordering, patterns
from smgp.hal.gpu.ops.sparse.config import SPACE, Step
from smgp.hal.gpu.ops.sparse.patterns import LONG_ROW, Pattern, Plan
from smgp.hal.gpu.runtimes.base import ABSENT, DeviceArray, widest_pack
from smgp.hal.isa import Op

_COPIERS = 8  # threads for each row
_ORDERED_FROM_ROWS = ordering.CACHE_BYTES // 1024  # fewer fit the cache even with 256 columns of float32


class OrderedEntries(NamedTuple):
    """A copy of a matrix's entries as (column, value) pairs, with the rows in the order that ordering.py found."""

    order: DeviceArray = ABSENT
    starts: DeviceArray = ABSENT
    pairs: DeviceArray = ABSENT


@launches(Op.DEGREE_SCALE)
def degree_scale(launcher: Launcher, call: Call) -> None:
    _, weights, out = call.views
    patterns.check(launcher, Pattern(call.arrays[0], ABSENT, out.cols, weights.cols))
    launcher.launch("laplacian.degree_scale", call.format, out.cols, *call.arguments, out.cols)


@launches(Op.LAPLACIAN)
def laplacian(launcher: Launcher, call: Call) -> None:
    rows, entries = call.views[-2].cols, call.views[-1].cols
    _plan(launcher, call, rows)
    launcher.launch("laplacian.laplacian", call.format, max(rows, entries), *call.arguments, rows, entries)


@launches(Op.SPARSE_STEP, replay=in_floats)
def sparse_step(launcher: Launcher, call: Call) -> None:
    _step(launcher, call, (*call.arguments[:4], ABSENT, *call.arguments[4:]), Op.SPARSE_STEP)


@launches(Op.SPARSE_PRODUCT, replay=in_floats)
def sparse_product(launcher: Launcher, call: Call) -> None:
    alpha, gamma = call.arguments[6:8]
    arrays = *call.arrays[:3], ABSENT, ABSENT, *call.arrays[3:]
    _step(launcher, call, (*arrays, alpha, call.format.storage.type(0), gamma, *call.rounding), Op.SPARSE_PRODUCT)


@launches(Op.LAPLACIAN_STEP, replay=in_floats)
def laplacian_step(launcher: Launcher, call: Call) -> None:
    _step(launcher, call, call.arguments, Op.LAPLACIAN_STEP)


def _step(launcher: Launcher, call: Call, operands: tuple[object, ...], op: Op) -> None:
    """Launch any of the three steps. Their kernels all take the `operands` of the Laplacian step."""
    format, (_, indices, values, *_, x, z, out) = call.format, call.arrays
    x_rows, rows, cols = call.views[-3].rows, call.views[-1].rows, call.views[-1].cols
    plan = _plan(launcher, call, x_rows)
    step = Step(op, rows, cols, call.views[1].cols, launcher.aligned_pack(format, cols, x, z, out))
    pack, span, reorders, group, in_flight = launcher.configure(SPACE, op, format, step)
    packs = cols // pack
    defines = {"PACK": pack, "LONG_ROW": LONG_ROW, "IN_FLIGHT": in_flight}
    defines |= {"DIFFERENCES": int(op is Op.LAPLACIAN_STEP), "RECTANGULAR": int(op is Op.SPARSE_PRODUCT)}
    if span:
        for first in range(0, packs, span):
            arguments, taken = (*operands, rows, first * pack), min(packs - first, span)
            launcher.launch("sparse_rows.sparse_rows", format, rows, *arguments, group=group, **defines, SPAN=taken)
        return

    is_large = x_rows == rows > _ORDERED_FROM_ROWS
    launcher.compile_family((op, format, is_large), lambda: _family(launcher, format, defines, is_large))
    partials = ABSENT
    if plan.segment_count:
        partials = launcher.scratch(plan.segment_count * cols, sum_bytes(format))
        segments = indices, values, x, plan.segments, partials, plan.segment_count, packs
        threads = plan.segment_count * packs
        launcher.launch("sparse_step.sum_segments", format, threads, *segments, **defines, ORDERED=0)
    entries = OrderedEntries()
    if reorders and x_rows == rows:
        entries = launcher.matrices.get("entries", call.views[:3], lambda: _reorder(launcher, call, defines))
    arguments = *operands, plan.row_segments, partials, *entries, rows, packs
    ordered = int(entries.order is not ABSENT)
    launcher.launch(
        "sparse_step.sparse_step", format, rows * packs, *arguments, group=group, **defines, ORDERED=ordered
    )


def _family(launcher: Launcher, format: Format, defines: dict[str, int], is_large: bool) -> list[Variant]:
    """What a block of another width would compile. Only a large matrix's can outgrow the cache."""
    choices = product((1, widest_pack(format, launcher.runtime)), (0, 1) if is_large else (0,))
    steps = [
        Variant("sparse_step.sparse_step", format, defines | {"PACK": pack, "ORDERED": ordered})
        for pack, ordered in choices
    ]
    return [*steps, Variant("ordering.vote", Format.INDEX, {})] if is_large else steps


def _plan(launcher: Launcher, call: Call, cols: int) -> Plan:
    return patterns.cached_plan(launcher, call.views, cols, lambda: patterns.plan(launcher, _pattern(call), cols))


def _reorder(launcher: Launcher, call: Call, defines: dict[str, int]) -> OrderedEntries:
    format, pattern = call.format, _pattern(call)
    order = launcher.matrices.get("order", call.views[:2], lambda: ordering.local_order(launcher, pattern))
    if order is ABSENT:
        return OrderedEntries()
    rows, defines = pattern.rows, defines | {"ORDERED": 1}
    entries = OrderedEntries(
        order, launcher.scratch(rows + 1), launcher.scratch(pattern.entries, 2 * format.storage.itemsize)
    )
    launcher.launch(
        "sparse_step.measure_turns", format, rows + 1, pattern.indptr, order, rows, entries.starts, **defines
    )
    exclusive_sums(launcher, entries.starts, rows + 1)
    arguments = *call.arrays[:3], *entries, rows, _COPIERS
    launcher.launch("sparse_step.pair_entries", format, rows * _COPIERS, *arguments, **defines)
    return entries


def _pattern(call: Call) -> Pattern:
    return Pattern(call.arrays[0], call.arrays[1], call.views[0].cols - 1, call.views[1].cols)
