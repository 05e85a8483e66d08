"""Launches for the graph and spectral instructions."""

from __future__ import annotations

import math

from smgp.hal.gpu import patterns
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.launcher import Launcher, sum_bytes
from smgp.hal.gpu.patterns import LONG_ROW, Pattern, Plan
from smgp.hal.gpu.runtime import ABSENT
from smgp.hal.isa import View


class SparseEngine:
    """Keeps each pattern's plan until one of the pattern's buffers is written or freed."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._plans: dict[tuple[View, View], Plan] = {}

    def buffer_changed(self, handle: int) -> None:
        for views in [views for views in self._plans if handle in (views[0].handle, views[1].handle)]:
            del self._plans[views]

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

        partials = ABSENT
        if plan.segment_count:
            partials = launcher.scratch(plan.segment_count * cols, sum_bytes(format))
            segments = indices, values, x, plan.segments, partials, plan.segment_count, packs
            launcher.launch("sparse_step.sum_segments", format, plan.segment_count * packs, *segments, **defines)
        arguments = *call.arguments, plan.row_segments, partials, rows, packs
        launcher.launch("sparse_step.sparse_step", format, rows * packs, *arguments, **defines)

    def _plan(self, call: Call) -> Plan:
        indptr, indices = views = call.views[0], call.views[1]
        if views not in self._plans:
            pattern = Pattern(call.arrays[0], call.arrays[1], indptr.cols - 1, indices.cols)
            self._plans[views] = patterns.plan(self._launcher, pattern)
        return self._plans[views]
