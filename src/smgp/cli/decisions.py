"""`smgp cache`, `smgp config` and `smgp kpi`."""

from __future__ import annotations

import os
import statistics
from collections import Counter
from typing import Any

from smgp.cli.output import Report, assignments, figure, table
from smgp.executors.dispatch import decisions, devices, settings
from smgp.executors.dispatch.decisions import Candidate, Decision
from smgp.executors.dispatch.settings import FUNCTION
from smgp.hal.tuning import winners


def facts_of(decision: Decision) -> dict[str, Any]:
    return vars(decision) | {"candidates": [_candidate_facts(candidate) for candidate in decision.candidates]}


def number(value: float | None) -> str:
    return "-" if value is None else figure(value)


def list_report() -> Report:
    stored, path = decisions.load(), settings.store_path()
    rows = [(d.function, *d.problem, d.policy, d.device, d.reason) for d in stored]
    header = "function", "operation", "shape class", "dtype", "arrays", "policy", "choice", "reason"
    facts = {"path": str(path), "version": decisions.STORE_VERSION, "decisions": list(map(facts_of, stored))}
    lines = [*(table([header, *rows]) if rows else []), f"{_counted(len(stored))} in {path}"]
    tuned, path = winners.load(), winners.store().path
    facts |= {"winners_path": str(path), "winners": [winner.entry() for winner in tuned]}
    if tuned:
        heads = "operation", "source", "format", "shape class", "device", "driver", "gain", "configuration"
        lines += [*table([heads, *map(_winner_row, tuned)]), f"{_counted(len(tuned), 'winner')} in {path}"]
    return Report(facts, lines)


def _winner_row(winner: winners.Winner) -> tuple[str, ...]:
    key, gain = winner.key, f"{winner.default_ms / winner.best_ms:.2f}" if winner.best_ms else "-"
    subject = key.operation, key.kernel or "built in", key.format, key.shape_class, key.device, key.driver
    return *subject, gain, assignments(winner.configuration)


def clear_report(only: str | None) -> Report:
    if only not in (None, "decisions", "winners"):
        raise ValueError(f"--only is {only}, not decisions or winners")
    count, path = decisions.clear() if only != "winners" else 0, settings.store_path()
    tuned, tuned_path = winners.clear() if only != "decisions" else 0, winners.store().path
    lines = [f"Removed {_counted(count)} from {path}"] if only != "winners" else []
    lines += [f"Removed {_counted(tuned, 'winner')} from {tuned_path}"] if tuned or only == "winners" else []
    facts = {"path": str(path), "removed": count, "winners_path": str(tuned_path), "removed_winners": tuned}
    return Report(facts, lines)


def config_report() -> Report:
    chosen = settings.resolve({})
    devices.check_names(chosen.prefer)
    entries = [
        {"name": name, "value": getattr(chosen, name), "variable": variables[0]}
        | {"source": settings.variable_in_force(name) or "default"}
        for name, variables in settings.VARIABLES.items()
    ]
    source = next((variable for variable in ("SMGP_DECISIONS", "SMGP_CACHE") if os.environ.get(variable)), "default")
    entries.append(
        {"name": "store", "value": str(settings.store_path()), "variable": "SMGP_DECISIONS", "source": source}
    )
    rows = [(entry["name"], _text(entry["value"]), entry["variable"], entry["source"]) for entry in entries]
    return Report({"settings": entries}, table([("setting", "value", "variable", "set by"), *rows]))


def kpi_report() -> Report:
    stored = decisions.load()
    selections = Counter(decision.device for decision in stored)
    rejections = Counter(c.name for decision in stored for c in decision.candidates if c.status == "wrong")
    results: list[dict[str, Any]] = []
    for decision in stored:
        if chosen_ms := decision.median_ms(decision.device):
            function_ms = decision.median_ms(FUNCTION)
            speed = {"gflops": decision.flops / chosen_ms / 1e6, "speedup": function_ms and function_ms / chosen_ms}
            subject = {"function": decision.function, **decision.problem._asdict(), "device": decision.device}
            results.append(subject | {"median_ms": chosen_ms} | speed)
    header = "function", "operation", "shape class", "dtype", "arrays", "choice", "ms", "GFLOP/s", "speed-up"
    rows = [[value if isinstance(value, str) else number(value) for value in result.values()] for result in results]
    return Report(
        {"decisions": len(stored), "selections": selections, "rejections": rejections, "results": results},
        [
            *(table([header, *rows]) if rows else []),
            _counted(len(stored)) + "".join(f"; {count} for {name}" for name, count in selections.most_common()),
            *(f"{name} differed from the function in {_counted(count)}" for name, count in rejections.items()),
        ],
    )


def _candidate_facts(candidate: Candidate) -> dict[str, Any]:
    times = candidate.times_ms
    spread = {"mean_ms": statistics.fmean, "min_ms": min, "max_ms": max, "std_ms": statistics.pstdev}
    summary = {name: function(times) if times else None for name, function in spread.items()}  # type: ignore[operator]
    return vars(candidate) | {"median_ms": candidate.median_ms} | summary


def _counted(count: int, thing: str = "decision") -> str:
    return f"1 {thing}" if count == 1 else f"{count} {thing}s"


def _text(value: object) -> str:
    return (",".join(value) or "any card, GPU or OpenCL CPU") if isinstance(value, tuple) else str(value)
