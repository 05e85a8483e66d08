"""Launches for the graph and spectral instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from smgp.hal.gpu import ordering, patterns
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.launcher import Launcher, sum_bytes
from smgp.hal.gpu.patterns import LONG_ROW, Pattern, Plan
from smgp.hal.gpu.runtime import ABSENT, DeviceArray
from smgp.hal.gpu.scan import exclusive_sums
from smgp.hal.isa import View

T = TypeVar("T")
_CPU_SPAN = 12  # of AVX2's sixteen registers
_COPIERS = 8  # threads for each row


class Layout(NamedTuple):
    """A copy of a matrix's entries, row by row in a local order."""

    order: DeviceArray = ABSENT
    starts: DeviceArray = ABSENT
    pairs: DeviceArray = ABSENT


class SparseEngine:
    """Keeps what it works out about a matrix until one of the buffers that it came from is written or freed."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._known: dict[tuple[object, ...], tuple[set[int], Any]] = {}
        self._watched: set[int] = set()

    def forget_matrices_in(self, handle: int) -> bool:
        """Returns whether there were any."""
        if handle not in self._watched:
            return False
        self._known = {key: known for key, known in self._known.items() if handle not in known[0]}
        self._watched = {handle for handles, _ in self._known.values() for handle in handles}
        return True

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
        pack = launcher.aligned_pack(format, cols, x, z, out)
        packs = cols // pack
        defines = {"PACK": pack, "LONG_ROW": LONG_ROW}
        if launcher.runtime.on_cpu and pack > 1 and not format.is_fixed:
            for first in range(0, packs, _CPU_SPAN):
                span, arguments = min(packs - first, _CPU_SPAN), (*call.arguments, rows, first * pack)
                launcher.launch("sparse_rows.sparse_rows", format, rows, *arguments, **defines, SPAN=span)
            return

        partials = ABSENT
        if plan.segment_count:
            partials = launcher.scratch(plan.segment_count * cols, sum_bytes(format))
            segments = indices, values, x, plan.segments, partials, plan.segment_count, packs
            threads = plan.segment_count * packs
            launcher.launch("sparse_step.sum_segments", format, threads, *segments, **defines, ORDERED=0)
        # A CPU gains more by fetching ahead through the entries as they lie.
        layout = Layout()
        if not launcher.runtime.on_cpu and rows * cols * format.storage.itemsize > ordering.CACHE_BYTES:
            layout = self._once("layout", call.views[:3], lambda: self._lay_out(call, defines))
        arguments = *call.arguments, plan.row_segments, partials, *layout, rows, packs
        ordered = int(layout.order is not ABSENT)
        launcher.launch("sparse_step.sparse_step", format, rows * packs, *arguments, **defines, ORDERED=ordered)

    def _plan(self, call: Call) -> Plan:
        return self._once("plan", call.views[:2], lambda: patterns.plan(self._launcher, _pattern(call)))

    def _lay_out(self, call: Call, defines: dict[str, int]) -> Layout:
        launcher, format, pattern = self._launcher, call.format, _pattern(call)
        order = self._once("order", call.views[:2], lambda: ordering.local_order(launcher, pattern))
        if order is ABSENT:
            return Layout()
        rows, defines = pattern.rows, defines | {"ORDERED": 1}
        layout = Layout(
            order, launcher.scratch(rows + 1), launcher.scratch(pattern.entries, 2 * format.storage.itemsize)
        )
        launcher.launch(
            "sparse_step.measure_turns", format, rows + 1, pattern.indptr, order, rows, layout.starts, **defines
        )
        exclusive_sums(launcher, layout.starts, rows + 1)
        arguments = *call.arrays[:3], *layout, rows, _COPIERS
        launcher.launch("sparse_step.pair_entries", format, rows * _COPIERS, *arguments, **defines)
        return layout

    def _once(self, what: str, views: tuple[View, ...], work_out: Callable[[], T]) -> T:
        if (what, views) not in self._known:
            handles = {view.handle for view in views}
            with self._launcher.recording():
                result = work_out()
            self._known[what, views] = handles, result
            self._watched |= handles
        known: T = self._known[what, views][1]
        return known


def _pattern(call: Call) -> Pattern:
    return Pattern(call.arrays[0], call.arrays[1], call.views[0].cols - 1, call.views[1].cols)
