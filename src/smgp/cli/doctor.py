"""`smgp doctor`."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from smgp.cli.output import Activity, Report, figure, table
from smgp.hal.device import DeviceInfo
from smgp.hal.errors import DeviceError
from smgp.hal.formats import Format
from smgp.hal.registry import open_device, survey
from smgp.sim.settings import Settings
from smgp.workbench import peaks
from smgp.workbench.clocks import clock_for
from smgp.workbench.subjects import numeric_format
from smgp.workbench.tools import survey_tools

_HEADINGS = "device", "format", "GFLOP/s", "multiply-adds", "GB/s", "streaming", "knee", "description"


def doctor_report(device_name: str | None, format_name: str | None) -> Report:
    format = numeric_format(format_name) if format_name else None
    with Activity("Looking for devices") as activity:
        present, missing = survey()
        devices = []
        for info in _chosen(present, device_name):
            activity.message = f"Measuring {info.name}"
            devices.append(_examine(info, format if format in info.formats else None))
        activity.message = "Looking for tools"
        tools = survey_tools()

    device_rows = [
        (
            device["name"],
            device["format"],
            *("-" if device[key] is None else figure(device[key]) for key in peaks.FIGURES),
            device["description"]
            + (" (projected)" if device["projected"] else "")
            + (" (the host's peaks)" if device["name"] == "model" else ""),
        )
        for device in devices
    ]
    tool_rows = [(tool.name, tool.needed_for, tool.version or f"missing: {tool.how_to_get}") for tool in tools]
    return Report(
        {"devices": devices, "unavailable": missing, "tools": [tool._asdict() for tool in tools]},
        [
            *table([_HEADINGS, *device_rows]),
            *(f"Could not measure {device['name']}: {device['error']}" for device in devices if "error" in device),
            *(f"No {name}: {reason}" for name, reason in missing.items()),
            "",
            *table([("tool", "for", "state"), *tool_rows]),
        ],
    )


def _chosen(present: list[DeviceInfo], name: str | None) -> list[DeviceInfo]:
    if name is None:
        return present
    if named := [info for info in present if info.name == name]:
        return named
    with closing(open_device(name)) as device:
        return [device.info]


def _examine(info: DeviceInfo, format: Format | None) -> dict[str, Any]:
    """A device's facts and peaks. Its failure is reported in the result, so that the other devices still show."""
    format = format or info.native_format
    facts = {"name": info.name, "description": info.description, "driver": info.driver, "format": format.value}
    known = facts | {"projected": bool(info.lanes)}
    if info.kind == "simulator" and info.lanes:
        # Opening one might mean building it, for a minute.
        config = Settings.from_environment().config
        return known | peaks.projected(info, config.memory_bits * config.cores).facts()
    try:
        with closing(open_device(info.name)) as device:
            return known | peaks.measure(clock_for(device), format).facts()
    except DeviceError as error:
        return known | dict.fromkeys(peaks.FIGURES) | {"error": str(error)}
