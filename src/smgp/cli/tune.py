"""`smgp tune`."""

from __future__ import annotations

from typing import Any

from smgp.cli.output import Report, assignments, figure, table
from smgp.cli.workbench import run_reporting, title_of
from smgp.hal.tuning import winners
from smgp.workbench.request import Request
from smgp.workbench.tuning.proposals import propose
from smgp.workbench.tuning.search import search
from smgp.workbench.tuning.verdict import Outcome

_SHOWN_REJECTIONS, _SHOWN_CHARACTERS = 5, 200


def run(request: Request, seconds: float, command: str | None, as_json: bool) -> int:
    """Print the report, and return the exit status."""
    if command is None:
        return run_reporting(request, lambda progress: search(request, seconds, progress), _report, as_json)
    return run_reporting(request, lambda progress: propose(request, command, seconds, progress), _report, as_json)


def _report(outcome: Outcome, known: dict[str, Any]) -> Report:
    timing, is_search = outcome.timing, outcome.candidates is not None
    facts = known | {
        "valid": True,
        "format": timing.format.value,
        "sizes": timing.sizes,
        "default_ms": outcome.default_ms,
        "best_ms": outcome.best_ms,
        "configuration": outcome.configuration,
        "kept": outcome.is_kept,
        "tried": outcome.tried,
        "rejected": len(outcome.rejections),
        "rejections": [
            {"configuration" if is_search else "proposal": which, "error": error} for which, error in outcome.rejections
        ],
    }
    facts |= (
        {"candidates": outcome.candidates}
        if is_search
        else {"file": outcome.file and str(outcome.file), "shapes": outcome.shapes}
    )
    tried = (
        f"of {outcome.candidates:,} other configurations"
        if is_search
        else f"proposed, each at {outcome.shapes} sets of sizes"
    )
    rows = [
        ("Sizes", assignments(timing.sizes)),
        ("Tried", f"{outcome.tried} {tried}; {len(outcome.rejections)} rejected"),
    ]
    if outcome.default_ms is not None and outcome.best_ms is not None:
        rows.append(("Default", f"{figure(outcome.default_ms)} ms" + _with(timing.configuration)))
        if outcome.is_kept:
            gain = f"{figure(outcome.best_ms)} ms, {outcome.default_ms / outcome.best_ms:.2f} times as fast"
            rows.append(("Best", gain + _with(outcome.configuration)))
    rejections = [
        f"- {assignments(which) if isinstance(which, dict) else f'Proposal {which}'}: {_one_line(error)}"
        for which, error in outcome.rejections[:_SHOWN_REJECTIONS]
    ]
    return Report(facts, [title_of(timing, known), *table(rows), *rejections, _ending(outcome, known)])


def _with(knobs: winners.Knobs | None) -> str:
    return f", with {assignments(knobs)}" if knobs else ""


def _one_line(error: str) -> str:
    line = " ".join(error.split())
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}..."


def _ending(outcome: Outcome, known: dict[str, Any]) -> str:
    if outcome.default_ms is None:
        return "Triton's interpreter checks configurations, but gives no times, so nothing is kept."
    if outcome.has_dropped:
        return "Nothing was faster, not even the stored winner, which is now removed."
    if not outcome.is_kept:
        return "Nothing was clearly faster, so nothing is kept."
    if outcome.file:
        return f"Wrote {outcome.file}. Read it before you use it; `smgp bench` takes it with the same options."
    user = "`smgp bench` uses" if known["source"] else "Executors use"
    return f"Stored in {winners.store().path}. {user} it for sizes like these."
