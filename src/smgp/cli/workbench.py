"""`smgp init`, `smgp bench` and `smgp profile`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from smgp.cli.output import Activity, Report, assignments, check_destination, figure, table
from smgp.hal.user_warnings import warn_user
from smgp.workbench import scaffold
from smgp.workbench.advice import advise
from smgp.workbench.bench import bench
from smgp.workbench.errors import KernelError
from smgp.workbench.isolation import Progress
from smgp.workbench.locating import is_built_in
from smgp.workbench.lowering import lowered
from smgp.workbench.request import Request
from smgp.workbench.roofline import Roofline, Timing

T = TypeVar("T")
_PERCENTILES = (50, 90, 99)


def init_report(request: Request, folder: Path, built_in: bool, triton: bool) -> Report:
    operator, place = request.target, shlex.quote(str(folder))
    if built_in and triton:
        raise ValueError("the built-in kernels are not in Triton; give --builtin or --triton")
    if not built_in and request != Request(operator):
        raise ValueError("--device, --format and --size choose among the built-in kernels, so they need --builtin")
    files = scaffold.triton_files(operator) if triton else scaffold.template_files(operator)
    facts: dict[str, Any] = {"operator": operator, "out": str(folder)}
    notes: list[str] = []
    if built_in:
        with Activity(f"Lowering {operator}"):
            files, facts["configuration"], notes = lowered(request, lambda *_, **__: None)
        facts["notes"], notes = notes, [f"Configuration: {assignments(facts['configuration'])}", *notes]
        given = {"--device": request.device, "--format": request.format}
        place += "".join(f" {option} {shlex.quote(value)}" for option, value in given.items() if value)
    paths = scaffold.write_files(files, folder)
    steps = f"Next: smgp bench {place}, smgp profile {place} --plot roofline.png, or smgp tune {place}"
    return Report(facts | {"files": list(map(str, paths))}, [*(f"Wrote {path}" for path in paths), *notes, steps])


def run(request: Request, plot: Path | None, as_json: bool) -> int:
    """Run `smgp bench` or `smgp profile`, print the report, and return the exit status."""
    check_destination("--plot", plot, (".png", ".svg", ".pdf"))
    return run_reporting(request, partial(bench, request), partial(_report, request, plot), as_json)


def run_reporting(
    request: Request, work: Callable[[Progress], T], report: Callable[[T, dict[str, Any]], Report], as_json: bool
) -> int:
    """Show the work's progress, and then its report or the kernel's failure. Returns the exit status."""
    source = None if is_built_in(request.target) else request.target
    known: dict[str, Any] = {"device": None, "operator": None, "source": source}
    try:
        with Activity("Starting") as activity:
            heading = ""

            def progress(stage: str, is_heading: bool = False, **news: str) -> None:
                nonlocal heading
                heading = f"{stage}. " if is_heading else heading
                activity.message = stage if is_heading else heading + stage
                known.update(news)

            result = work(progress)
    except KernelError as error:
        print(f"smgp: not valid: {error}", file=sys.stderr)
        if as_json:
            Report(known | {"valid": False, "error": str(error)}, []).show(as_json)
        return 1
    report(result, known).show(as_json)
    return 0


def title_of(timing: Timing, known: dict[str, Any]) -> str:
    return f"{timing.operator} ({known['source'] or 'built in'}) on {known['device']} in {timing.format}"


def _report(request: Request, plot: Path | None, result: Timing | Roofline, known: dict[str, Any]) -> Report:
    timing = result.timing if isinstance(result, Roofline) else result
    title, facts, rows, advice = title_of(timing, known), known | _timing_facts(timing), _timing_rows(timing), []
    if isinstance(result, Roofline):
        advice = advise(result)
        facts["roofline"] = result.facts() | {"recommendations": advice}
        rows += _roofline_rows(result)
        if plot:
            from smgp.cli.roofline_plot import write_roofline

            write_roofline(plot, title, result)
    elif request.with_roofline:
        facts["roofline"] = None
        warn_user(f"Triton's interpreter gives no times, so there is no roofline{' to plot' if plot else ''}")
    return Report(facts, [f"{title}: valid", *table(rows), *(f"- {line}" for line in advice)])


def _timing_facts(timing: Timing) -> dict[str, Any]:
    is_timed = bool(timing.times_ms)
    return {
        "valid": True,
        "format": timing.format.value,
        "sizes": timing.sizes,
        **({"grid": timing.shape.grid, "block": timing.shape.block} if timing.shape else {}),
        "runs": len(timing.times_ms),
        **{f"p{share}_ms": timing.percentile(share) if is_timed else None for share in _PERCENTILES},
        "gflops": timing.gflops if is_timed else None,
        "gbps": timing.gbps if is_timed else None,
        **({"configuration": timing.configuration, "tuned": timing.is_tuned} if timing.configuration else {}),
        "fits_in_cache": timing.fits_in_cache,
        "projected": timing.counters is not None,
        **({"cycles": timing.counters.cycles} if timing.counters else {}),
    }


def _timing_rows(timing: Timing) -> list[tuple[str, str]]:
    rows = [("Sizes", assignments(timing.sizes)), *([("Launch", str(timing.shape))] if timing.shape else [])]
    if timing.configuration:
        rows.append(("Tuned" if timing.is_tuned else "Default", assignments(timing.configuration)))
    if not timing.times_ms:
        return [*rows, ("Time", "none: with no GPU for it, it ran in Triton's interpreter")]
    times = ", ".join(f"p{share} {figure(timing.percentile(share))} ms" for share in _PERCENTILES)
    origin = f"over {len(timing.times_ms)} runs"
    if timing.counters:
        origin = f"projected from {timing.counters.cycles:,} cycles at {timing.device.clock_mhz} MHz"
    data = f"{figure(timing.bytes / 1e6)} MB must move"
    if timing.cache_bytes:
        verb = "fit in" if timing.fits_in_cache else "exceed"
        data += f", which {verb} the {figure(timing.cache_bytes / 1e6)} MB cache"
    return [
        *rows,
        ("Data", data),
        ("Time", f"{times}, {origin}"),
        ("Rate", f"{figure(timing.gflops)} GFLOP/s, {figure(timing.gbps)} GB/s"),
    ]


def _roofline_rows(roofline: Roofline) -> list[tuple[str, str]]:
    peaks, regime = roofline.peaks, "memory" if roofline.is_memory_bound else "compute"
    ceiling = f"{figure(roofline.ceiling_gflops)} GFLOP/s"
    if roofline.ceiling_gflops < peaks.arithmetic_gflops:
        ceiling = f"{figure(peaks.streaming_gbps)} GB/s"
    rates = f"{figure(peaks.gbps)} GB/s, {figure(peaks.gflops)} GFLOP/s"
    if roofline.timing.device.kind == "gpu":
        rates = (
            f"{figure(peaks.gbps)} GB/s in a copy ({figure(peaks.streaming_gbps)} streaming), "
            f"{figure(peaks.gflops)} GFLOP/s in a matmul ({figure(peaks.arithmetic_gflops)} in bare multiply-adds)"
        )
    return [
        ("Peaks", rates + (", projected from lanes and port" if roofline.timing.counters else ", measured")),
        (
            "Intensity",
            f"{figure(roofline.intensity)} FLOP/byte, and the knee is at {figure(peaks.knee)}: {regime}-bound",
        ),
        ("Efficiency", "unknown" if roofline.is_impossible else f"{roofline.share:.1%} of the ceiling, {ceiling}"),
    ]
