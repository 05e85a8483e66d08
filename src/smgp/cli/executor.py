"""Opening the executor that `--device` and `--format` name."""

from __future__ import annotations

import os

from smgp.executors import Executor, HWExecutor, SoftwareExecutor
from smgp.executors.base import OP_CLASSES
from smgp.executors.ranks.team import ALONE, Team
from smgp.hal.formats import Format


def open_executor(device: str | None, format: str | None, team: Team = ALONE) -> Executor:
    """With no device named, the host takes the place of the golden model, which is made to be exact and not quick."""
    name = (device or os.environ.get("SMGP_DEVICE") or "auto").strip().lower()
    suits_software = format is None or Format(format) is Format.FLOAT64
    if name == "software":
        if not suits_software:
            raise ValueError(f"software computes in float64, not in {format}; for that, use --device model")
        return SoftwareExecutor(comm=team)
    # A command reports one device, so a card that lacks an engine must refuse the work, not leave it to the host.
    executor = HWExecutor(device, format=format, accel_ops=OP_CLASSES, comm=team)
    if name == "auto" and team.max(executor.device == "model") and suits_software:
        executor.close()
        return SoftwareExecutor(comm=team)
    return executor
