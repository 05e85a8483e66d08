"""Finding devices by name. Back ends are entry points, loaded only when asked for."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from smgp.hal.device import Device, DeviceInfo
from smgp.hal.errors import DeviceNotFoundError, UnknownDeviceError

_AUTO_ORDER = ("card", "gpu", "cpu", "model")
_CARD_PATH = re.compile(r"/dev/smgpu\d+")
_INDEXED_NAME = re.compile(r"([\w-]+)(?::(\d+))?")


def open_device(name: str | None = None) -> Device:
    """Open `name`, else $SMGP_DEVICE, else the best device present."""
    name = _given_name(name)
    if _CARD_PATH.fullmatch(name):
        name = os.environ.get("SMGP_EMULATE", "").strip().lower() or name
    if name == "auto":
        name = _best_device()
    try:
        return _open(name)
    except DeviceNotFoundError as error:
        present = ", ".join(info.name for info in survey()[0])
        raise type(error)(f"device {name!r} is not available: {error}. Available: {present}") from None


def device_in_turn(name: str | None, turn: int) -> str:
    """For one of several processes on a machine: the devices of the same kind are dealt out, unless one is named."""
    name = _given_name(name)
    if name != "auto" and name not in _back_ends():
        return name
    first, present = _best_device() if name == "auto" else name, []
    with suppress(DeviceNotFoundError):  # opening it gives the reason
        present = _load("card" if _CARD_PATH.fullmatch(first) else first.partition(":")[0]).discover()
    kinds = [info.kind for info in present if info.name == first] or [info.kind for info in present[:1]]
    alike = [info.name for info in present if info.kind in kinds] or [first]
    return str(alike[turn % len(alike)])


def survey() -> tuple[list[DeviceInfo], dict[str, str]]:
    """Every device present, and for each back end that has none, the reason."""
    present, missing = [], {}
    for name in _back_ends():
        try:
            present += _load(name).discover()
        except DeviceNotFoundError as error:
            missing[name] = str(error)
    return present, missing


def _given_name(name: str | None) -> str:
    return (name or os.environ.get("SMGP_DEVICE") or "auto").strip().lower()


def _best_device() -> str:
    # Ties go to the back end whose name sorts first, which puts cuda before the same GPU's OpenCL.
    candidates = [info for info in survey()[0] if info.kind in _AUTO_ORDER]
    return min(candidates, key=lambda info: _AUTO_ORDER.index(info.kind)).name


def _open(name: str) -> Device:
    if _CARD_PATH.fullmatch(name):
        card: Device = _load("card")(name)
        return card
    match = _INDEXED_NAME.fullmatch(name)
    if match is None or match[1] not in _back_ends():
        raise UnknownDeviceError("the name is unknown")
    back_end, index = _load(match[1]), int(match[2] or 0)
    count = len(back_end.discover())
    if index >= count:
        raise DeviceNotFoundError(f"the last {match[1]} device is number {count - 1}")
    device: Device = back_end(index)
    return device


@cache
def _back_ends() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group="smgp.devices"), key=lambda e: e.name)}


def _load(name: str) -> Any:
    try:
        return _back_ends()[name].load()
    except ImportError as error:
        raise DeviceNotFoundError(str(error).strip().splitlines()[0]) from error
