"""The executor that runs on a HAL device."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from smgp.executors.base import OP_CLASSES, Executor, SoftwareExecutor
from smgp.hal import SMGPU_HAL, DeviceNotFoundError, Format
from smgp.hal.device import Device, DeviceInfo
from smgp.hal.errors import UnknownDeviceError
from smgp.hal.isa import Engine
from smgp.hal.registry import device_in_turn
from smgp.hal.user_warnings import warn_user

# A wait covers a few dozen instructions, which on a large graph and a slow device can take minutes.
_TIMEOUT_MS = 600_000
_ENGINES_OF_CLASS = {
    "spectral": Engine.SPECTRAL | Engine.DENSE,
    "matmul": Engine.DENSE,
    "hd": Engine.HD,
    "topology": Engine.TOPOLOGY,
    "rewrite": Engine.REWRITE,
}

_log = logging.getLogger("smgp")


class HWExecutor(Executor):
    """An executor that computes on a device: a GPU, a CPU through OpenCL, the card, a simulator or the golden model.

    Parameters
    ----------
    device : str or Device, optional
        "cuda", "opencl" or "hip", each perhaps with ":N"; "sim", "cocotb", "model" or "/dev/smgpuN". By default
        $SMGP_DEVICE, or else the best device present. An open device, such as a bench's, closes with the executor.
    format : str, optional
        "float32", "float64", "q8.24" or "q16.16". By default the device's own.
    accel_ops : iterable of str, optional
        Which of "spectral", "matmul", "hd", "topology" and "rewrite" run on the device; the rest run on the host.
        By default all that it has the engines for. Work that you name here and it cannot do raises ValueError.
    fallback : bool
        Whether to use the host if the device is missing, with a warning if its name is unknown. A device that is
        present and fails always raises.
    comm : mpi4py.MPI.Intracomm, optional
        The ranks that solve a graph together. All of them must make the executor, and make each call. Unless `device`
        has a number, the ranks on a host take its devices of that kind in turn.

    Raises
    ------
    DeviceNotFoundError
        If the device is missing and `fallback` is false.
    ValueError
        If the device does not compute in this format, or `accel_ops` has an unknown name.

    Warns
    -----
    UserWarning
        If `accel_ops` is not given, and a card lacks an engine. The warning names the work that is left to the host.

    Examples
    --------
    >>> from smgp import HWExecutor
    >>> with HWExecutor("model", format="q8.24") as executor:
    ...     executor.matmul([[1, 2], [3, 4]], [1, 1]).tolist()
    [3.0, 7.0]
    """

    def __init__(
        self,
        device: str | Device | None = None,
        *,
        format: Format | str | None = None,
        accel_ops: Iterable[str] | None = None,
        fallback: bool = False,
        comm: Any = None,
    ) -> None:
        super().__init__(comm=comm)
        self.fallback = fallback
        with self.team.together():
            if self.team.size > 1 and not isinstance(device, Device):
                device = device_in_turn(device, self.team.rank_on_host)
            self._open(device, format, accel_ops)

    def _open(self, device: str | Device | None, format: Format | str | None, accel_ops: Iterable[str] | None) -> None:
        requested_format = None if format is None else Format(format)
        requested_ops = None if accel_ops is None else _op_classes(accel_ops)
        try:
            hal = SMGPU_HAL(device, timeout_ms=_TIMEOUT_MS)
        except DeviceNotFoundError as error:
            if not self.fallback:
                raise
            if isinstance(error, UnknownDeviceError):
                warn_user(f"computing on the host, because {error}")
            _log.info("Falling back to the software executor: %s", error)
            return
        info = hal.info
        self.format = requested_format or info.native_format
        if self.format not in info.formats:
            hal.close()
            raise ValueError(f"{info.name} computes in {', '.join(info.formats)}, not in {self.format}")
        if info.kind == "gpu":
            hal.spin_while_waiting()  # a solve waits many times, and the shortest sleep outlasts most waits
        self.hal, self.device = hal, hal.device
        self.accel_ops = _offered_classes(info) if requested_ops is None else requested_ops

    def __copy__(self) -> HWExecutor:
        """A copy shares the device, where `__reduce__` would open it again."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings, so that an estimator with this executor can go to another process."""
        if self.team.size > 1:
            raise TypeError("an executor with a communicator cannot be pickled")
        if self.hal is None:
            return SoftwareExecutor, ()
        return _reopened, (self.device, self.format.value, sorted(self.accel_ops), self.fallback)

    def close(self) -> None:
        """Release the device. Closing again does nothing."""
        super().close()
        if self.hal is not None:
            self.hal.close()


def _reopened(device: str, format: str, accel_ops: list[str], fallback: bool) -> Executor:
    """Pickles name this function. What they hold beside the executor must also open on a machine without the device."""
    try:
        return HWExecutor(device, format=format, accel_ops=accel_ops, fallback=fallback)
    except DeviceNotFoundError as error:
        warn_user(f"the unpickled executor computes on the host, because {error}")
        return SoftwareExecutor()


def _offered_classes(info: DeviceInfo) -> frozenset[str]:
    left_to_host = [name for name, engines in _ENGINES_OF_CLASS.items() if engines & ~info.engine_mask]
    if left_to_host:
        lacking = [name.lower() for name, engine in Engine.__members__.items() if not engine & info.engine_mask]
        warn_user(
            f"{info.name} was built without these engines: {', '.join(lacking)}. So this work runs on the host: "
            f"{', '.join(left_to_host)}. Pass accel_ops to choose what runs on the device, without this warning"
        )
    return OP_CLASSES.difference(left_to_host)


def _op_classes(accel_ops: Iterable[str]) -> frozenset[str]:
    requested = frozenset([accel_ops] if isinstance(accel_ops, str) else accel_ops)
    if unknown := requested - OP_CLASSES:
        raise ValueError(f"accel_ops has {min(unknown)!r}; it takes {', '.join(sorted(OP_CLASSES))}")
    return requested
