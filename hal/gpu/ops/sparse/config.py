"""Choosing how to compute a sparse step. Nothing here touches a device."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from smgp.hal.formats import Format
from smgp.hal.gpu.ops.packs import dividing
from smgp.hal.gpu.ops.sparse import ordering
from smgp.hal.gpu.runtimes.base import DeviceFacts, group_sizes, usual_pack
from smgp.hal.isa import Op
from smgp.hal.tuning.spaces import Space
from smgp.hal.tuning.winners import Knobs, size_class

_CPU_SPAN = 12  # of AVX2's sixteen registers
_PREFETCHED, _LOADED_AT_ONCE = (0, 8, 16, 32, 64, 128), (0, 1, 2, 3, 4, 6, 8)


class Step(NamedTuple):
    """A sparse step on a block of `rows` x `cols`."""

    op: Op
    rows: int
    cols: int
    entries: int
    aligned: int  # the widest pack that the blocks' alignment allows


class StepConfig(NamedTuple):
    pack: int  # neighbouring columns that a thread loads at once
    span: int  # packs of a row for each thread of sparse_rows.cl; 0 for sparse_step.cl, where a thread has one
    reorders: bool  # whether to look for an order of the rows that suits the cache
    group: int
    in_flight: int = 0  # entries whose rows a thread fetches ahead; 0 leaves that to the kernel

    @property
    def knobs(self) -> Knobs:
        span = {"SPAN": self.span} if self.span else {}
        return {"PACK": self.pack, **span, "IN_FLIGHT": self.in_flight, "BLOCK": self.group}


def choose(format: Format, step: Step, device: DeviceFacts) -> StepConfig:
    pack = usual_pack(format, step.aligned, device)
    if not device.on_cpu:
        is_large = step.rows * step.cols * format.storage.itemsize > ordering.CACHE_BYTES
        return StepConfig(pack, 0, is_large, device.group_size)
    # The Laplacian step also holds the row's own packs.
    span = min(_CPU_SPAN - 2 if step.op is Op.LAPLACIAN_STEP else _CPU_SPAN, max(step.cols // pack, 1))
    # A CPU gains more by prefetching the entries in their stored order than by reordering them.
    return StepConfig(pack, 0 if format.is_fixed else span, False, device.group_size)


def _candidates(format: Format, step: Step, device: DeviceFacts) -> Iterator[StepConfig]:
    """Whether to reorder is not tuned, since that depends on the matrix more than on its shape."""
    default = choose(format, step, device)
    for pack, group in product(dividing(step.aligned)[-2:], group_sizes(device)):
        spans = {min(span, step.cols // pack) for span in (2, 4, 8, 12, 24)} if default.span else {0}
        for span, in_flight in product(sorted(spans), _PREFETCHED if default.span else _LOADED_AT_ONCE):
            yield StepConfig(pack, span, default.reorders, group, in_flight)


def _shape_class(step: Step) -> str:
    rows, entries = size_class(step.rows), size_class(step.entries)
    return f"rows {rows}, entries {entries}, width {step.cols} in packs of {step.aligned}"


SPACE = Space(choose, _candidates, _shape_class)
