"""Where a public call with `executor=None` runs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from smgp.executors.base import Executor, SoftwareExecutor, executor_or_software
from smgp.executors.dispatch import devices
from smgp.hal.device import DeviceInfo
from smgp.hal.formats import Format

# With fewer matrix entries than this, launching and waiting cost more than a device of this kind gains.
_LEAST_ENTRIES = {"gpu": 50_000, "card": 50_000, "cpu": 1_000_000}


@contextmanager
def executor_for(
    executor: Executor | None, entries: int, format: Format, gpu: int | None = None, is_dense: bool = False
) -> Iterator[Executor]:
    """The given executor; or else the best for a problem of this size and format, for this thread alone.

    `gpu` is the number of the CUDA device that already holds the data. $SMGP_DEVICE narrows the choice to one device.
    """
    if executor is not None:
        executor_or_software(executor).require_one_rank()
        yield executor
    elif (name := _best_device(entries, format, gpu, is_dense)) is None:
        yield SoftwareExecutor()
    else:
        with devices.using(name) as shared:
            yield shared


def _best_device(entries: int, format: Format, gpu: int | None, is_dense: bool = False) -> str | None:
    named = os.environ.get("SMGP_DEVICE", "").strip().lower().removesuffix(":0")
    if (gpu is None and entries < min(_LEAST_ENTRIES.values())) or named == "software" or not devices.are_usable():
        return None
    prefer = () if named in ("", "auto") else (named,)
    devices.check_names(prefer)
    able = [info for info in devices.lineup(prefer).values() if isinstance(info, DeviceInfo) and format in info.formats]
    holder = None if gpu is None else f"cuda:{gpu}".removesuffix(":0")
    if any(info.name == holder for info in able):
        return holder
    if is_dense and not prefer:  # on a CPU, the host's BLAS multiplies faster than our kernels
        able = [info for info in able if info.kind != "cpu"]
    return next((info.name for info in able if entries >= _LEAST_ENTRIES.get(info.kind, entries + 1)), None)
