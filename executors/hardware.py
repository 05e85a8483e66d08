"""The executor that runs on a HAL device."""

from __future__ import annotations

import logging
from collections.abc import Iterable

from smgp.executors.base import OP_CLASSES, Executor
from smgp.hal import SMGPU_HAL, DeviceNotFoundError, Format

# A wait covers a few dozen instructions, which on a large graph and a slow device can take minutes.
_TIMEOUT_MS = 600_000

_log = logging.getLogger("smgp")


class HWExecutor(Executor):
    """Runs the operation classes in `accel_ops` (by default all) on a device, and the rest on the host.

    With `fallback`, a device that is missing means the host. A device that fails is never hidden.
    """

    def __init__(
        self,
        device: str | None = None,
        *,
        format: Format | str | None = None,
        accel_ops: Iterable[str] | None = None,
        fallback: bool = False,
    ) -> None:
        super().__init__()
        self.fallback = fallback
        requested_format = None if format is None else Format(format)
        requested_ops = _op_classes(accel_ops)
        try:
            hal = SMGPU_HAL(device, timeout_ms=_TIMEOUT_MS)
        except DeviceNotFoundError as error:
            if not fallback:
                raise
            _log.info("Falling back to the software executor: %s", error)
            return
        info = hal.back_end.info
        self.format = requested_format or info.native_format
        if self.format not in info.formats:
            hal.close()
            raise ValueError(f"{info.name} computes in {', '.join(info.formats)}, not in {self.format}")
        if info.kind == "gpu":
            hal.back_end.poll_interval = 0  # a solve waits many times, and the shortest sleep outlasts most waits
        self.hal, self.device, self.accel_ops = hal, hal.device, requested_ops

    def close(self) -> None:
        super().close()
        if self.hal is not None:
            self.hal.close()


def _op_classes(accel_ops: Iterable[str] | None) -> frozenset[str]:
    if accel_ops is None:
        return OP_CLASSES
    requested = frozenset([accel_ops] if isinstance(accel_ops, str) else accel_ops)
    if unknown := requested - OP_CLASSES:
        raise ValueError(f"accel_ops has {min(unknown)!r}; it takes {', '.join(sorted(OP_CLASSES))}")
    return requested
