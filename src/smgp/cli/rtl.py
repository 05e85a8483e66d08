"""`smgp rtl verilog`, `smgp rtl project` and `smgp rtl synth`."""

from __future__ import annotations

import shlex
import tempfile
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import typer

from smgp.cli.output import Activity, Report, check_destination, table
from smgp.hal.atomic import new_folder, replacing
from smgp.rtl import synthesis
from smgp.rtl.boards.project import SCRIPT, u280_project
from smgp.rtl.boards.top import BOARD_TOP
from smgp.rtl.config import ENGINES, TOP, Config
from smgp.rtl.export import to_verilog

_TARGETS = ("ecp5", "ultrascale")


def configuration(context: typer.Context) -> Config:
    """The card that `--card` names, changed by those of its options that are on the command line."""
    given = {
        field.name: context.params[field.name]
        for field in fields(Config)
        if (source := context.get_parameter_source(field.name)) and source.name != "DEFAULT"
    }
    return Config.named(context.params["card"], **given)


def verilog_report(config: Config, out: Path) -> Report:
    check_destination("--out", out, (".v",))
    with Activity("Writing Verilog"):
        verilog = to_verilog(config)
    with replacing(out) as stream:
        stream.write(verilog.encode())
    return Report({"out": str(out), "top": TOP, **_facts(config)}, [f"Wrote {out}: module {TOP}, {_summary(config)}"])


def project_report(config: Config, out: Path) -> Report:
    with new_folder(out) as folder, Activity("Writing Verilog"):
        project = u280_project(config)
        for name, text in project.files.items():
            with replacing(folder / name) as stream:
                stream.write(text.encode())
    facts = {"out": str(out), "top": BOARD_TOP, "files": list(project.files), "hbm_ports": project.hbm_ports}
    lines = [
        f"Wrote {out}: a project for the Alveo U280, with {_summary(config)}, at {config.clock_mhz} MHz",
        f"Next: vivado -mode batch -source {shlex.quote(str(out / SCRIPT))}",
        "Vivado has never opened this project, and no board has run it.",
    ]
    return Report(facts | _facts(config), lines)


def synthesis_report(config: Config, target: str, seed: int, keep: Path | None) -> Report:
    if target.lower() not in _TARGETS:
        raise ValueError(f"--target must be {' or '.join(_TARGETS)}, not {target!r}")
    if keep:
        keep.mkdir(parents=True)
    with (
        nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder,
        Activity("Writing Verilog") as activity,
    ):

        def show(message: str) -> None:
            activity.message = message

        if target.lower() == "ecp5":
            figures = synthesis.place_and_route_ecp5(to_verilog(config), Path(folder), config.clock_mhz, seed, show)
        else:
            figures = synthesis.count_ultrascale(to_verilog(config), Path(folder), show)

    ok = figures.clock_mhz is None or figures.clock_mhz >= config.clock_mhz
    rows = [
        (name.replace("_", " "), f"{count:,}", f"of {figures.available[name]:,}" if figures.available else "")
        for name, count in figures.used.items()
    ]
    lines = [f"{figures.part}: {_summary(config)}", *table(rows)]
    if figures.clock_mhz is not None:
        lines.append(
            f"Routed at {figures.clock_mhz:.1f} MHz, which {'meets' if ok else 'MISSES'} {config.clock_mhz} MHz"
        )
    if levels := figures.logic_levels:
        lines.append(f"Logic levels: {levels['luts']} LUTs, or {levels['cells']} cells with carry chains and DSPs")
    facts = {"ok": ok, "part": figures.part, **_facts(config), "resources": figures.used, "fmax_mhz": figures.clock_mhz}
    return Report(facts | {"logic_levels": levels}, lines)


def _facts(config: Config) -> dict[str, Any]:
    engines = [name for name, engine in ENGINES.items() if engine & config.engines]
    return {
        "lanes": config.total_lanes,
        "memory_bits": config.memory_bits,
        "engines": engines,
        "cores": config.cores,
        "channels": config.channels,
        "cache_kib": config.cache_kib,
    }


def _summary(config: Config) -> str:
    engines = ", ".join(_facts(config)["engines"]) or "none"
    cores = f" in {config.cores} cores" if config.cores > 1 else ""
    channels = f" in {config.channels} channels" if config.channels > 1 else ""
    return f"{config.total_lanes} lanes{cores}, {config.memory_bits}-bit memory{channels}, engines: {engines}"
