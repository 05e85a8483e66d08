"""Launches for the graph and spectral instructions."""

from __future__ import annotations

import math

from smgp.hal.formats import WORD_BYTES
from smgp.hal.gpu import ordering, patterns
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.launcher import Launcher, sum_bytes
from smgp.hal.gpu.patterns import LONG_ROW, Pattern, Plan
from smgp.hal.gpu.runtime import ABSENT, DeviceArray
from smgp.hal.isa import View

_CPU_SPAN = 12  # of AVX2's sixteen registers


class SparseEngine:
    """Keeps each pattern's plan and order until one of the pattern's buffers is written or freed."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._plans: dict[tuple[View, ...], Plan] = {}
        self._orders: dict[tuple[View, ...], DeviceArray] = {}

    def forget_patterns_in(self, handle: int) -> bool:
        """Returns whether there were any."""
        stale = [views for views in self._plans if handle in (views[0].handle, views[1].handle)]
        for views in stale:
            del self._plans[views]
            self._orders.pop(views, None)
        return bool(stale)

    def degree_scale(self, call: Call) -> None:
        _, weights, out = call.views
        patterns.check(self._launcher, Pattern(call.arrays[0], ABSENT, out.cols, weights.cols))
        self._launcher.launch("laplacian.degree_scale", call.format, out.cols, *call.arguments, out.cols)

    def laplacian(self, call: Call) -> None:
        self._plan(call)
        rows, entries = call.views[-2].cols, call.views[-1].cols
        self._launcher.launch("laplacian.laplacian", call.format, max(rows, entries), *call.arguments, rows, entries)

    def sparse_step(self, call: Call) -> None:
        launcher, format, plan = self._launcher, call.format, self._plan(call)
        _, indices, values, _, x, z, out = call.arrays
        rows, cols = call.views[-1].rows, call.views[-1].cols
        widest = launcher.widest_pack(format)
        aligned = math.gcd(widest, cols, x.offset, x.stride, z.offset, z.stride, out.offset, out.stride) == widest
        pack = widest if aligned else 1
        packs = cols // pack
        defines = {"PACK": pack, "LONG_ROW": LONG_ROW}
        if launcher.runtime.on_cpu and aligned and not format.is_fixed:
            for first in range(0, packs, _CPU_SPAN):
                span, arguments = min(packs - first, _CPU_SPAN), (*call.arguments, rows, first * pack)
                launcher.launch("sparse_rows.sparse_rows", format, rows, *arguments, **defines, SPAN=span)
            return

        partials = ABSENT
        if plan.segment_count:
            partials = launcher.scratch(plan.segment_count * cols, sum_bytes(format))
            segments = indices, values, x, plan.segments, partials, plan.segment_count, packs
            launcher.launch("sparse_step.sum_segments", format, plan.segment_count * packs, *segments, **defines)
        arguments = *call.arguments, plan.row_segments, partials, self._order(call), rows, packs
        launcher.launch("sparse_step.sparse_step", format, rows * packs, *arguments, **defines)

    def _plan(self, call: Call) -> Plan:
        if (views := call.views[:2]) not in self._plans:
            with self._launcher.recording():
                self._plans[views] = patterns.plan(self._launcher, _pattern(call))
        return self._plans[views]

    def _order(self, call: Call) -> DeviceArray:
        out = call.views[-1]
        # A CPU gains more by fetching ahead through the entries as they lie.
        if self._launcher.runtime.on_cpu or out.rows * out.row_words * WORD_BYTES <= ordering.CACHE_BYTES:
            return ABSENT
        if (views := call.views[:2]) not in self._orders:
            with self._launcher.recording():
                self._orders[views] = ordering.local_order(self._launcher, _pattern(call))
        return self._orders[views]


def _pattern(call: Call) -> Pattern:
    return Pattern(call.arrays[0], call.arrays[1], call.views[0].cols - 1, call.views[1].cols)
