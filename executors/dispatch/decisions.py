"""What was decided, and the file that keeps it."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, fields

from smgp.executors.dispatch.calls import Problem
from smgp.executors.dispatch.settings import store_path
from smgp.hal.tuning.store import Entry, NewerStoreError, Store, warn_once

STORE_VERSION = 1
MOST_DECISIONS = 2000  # the oldest go first
OUT_OF_MEMORY = "out of memory"
_QUESTION = ("function", "fingerprint", *Problem._fields, "policy", "settings")


@dataclass(frozen=True)
class Candidate:
    name: str
    status: str  # "ok" if it agrees with the function; else "wrong", "unavailable", OUT_OF_MEMORY or "not tried"
    note: str = ""
    times_ms: tuple[float, ...] = ()

    @property
    def median_ms(self) -> float | None:
        return statistics.median(self.times_ms) if self.times_ms else None


@dataclass(frozen=True)
class Decision:
    device: str
    reason: str
    candidates: tuple[Candidate, ...] = ()
    function: str = ""
    fingerprint: str = ""  # a hash of the function's code and the values that it reads
    operation: str = ""
    shape_class: str = ""
    dtype: str = ""
    arrays: str = ""
    policy: str = ""
    settings: str = ""  # the preference order and the format asked for, and our own version
    devices: str = ""  # each device and driver that it was chosen among; empty if none could have mattered
    result_dtype: str = ""
    flops: int = 0
    shapes: str = ""  # the exact sizes at which the devices were checked; older entries lack it

    @property
    def problem(self) -> Problem:
        return Problem(self.operation, self.shape_class, self.dtype, self.arrays)

    def median_ms(self, name: str) -> float | None:
        return next((candidate.median_ms for candidate in self.candidates if candidate.name == name), None)


def load() -> list[Decision]:
    """Return the stored decisions, oldest first. A damaged file or entry is skipped."""
    return [decision for entry in _store().entries() if (decision := _parse(entry))]


def recall(asked: Decision) -> list[Decision]:
    """Return the stored decisions with the same lookup key as `asked`, whichever devices they were made among."""
    try:
        # Parsing all entries would take longer than deciding again.
        return [decision for entry in _store().entries() if _answers(entry, asked) and (decision := _parse(entry))]
    except (OSError, NewerStoreError):
        return []  # `remember` will meet the same error, and warn


def remember(decision: Decision) -> None:
    """Add a decision to the store. Failing to write only warns, since the decision can be made again."""
    if decision.median_ms(decision.device) is None or any(c.status == OUT_OF_MEMORY for c in decision.candidates):
        return  # there is no timing to save, or the next run may have more memory
    entry = vars(decision) | {"candidates": list(map(vars, decision.candidates))}

    def change(entries: list[Entry]) -> list[Entry]:
        kept = [
            old for old in entries if not (_answers(old, decision) and old.get("devices") in (decision.devices, ""))
        ]
        return [*kept, entry][-MOST_DECISIONS:]

    try:
        _store().rewrite(change)
    except (OSError, NewerStoreError) as error:
        warn_once(f"Decisions are kept in memory only: {error}")


def clear() -> int:
    """Empty the store, and return how many decisions it held."""
    return sum(_parse(entry) is not None for entry in _store().clear())


def _store() -> Store:
    return Store(store_path(), "decisions", STORE_VERSION)


def _answers(entry: Entry, asked: Decision) -> bool:
    return all(entry.get(name) == getattr(asked, name) for name in _QUESTION)


def _parse(entry: Entry) -> Decision | None:
    entry = {"shapes": ""} | entry
    try:
        candidates = tuple(
            Candidate(str(c["name"]), str(c["status"]), str(c["note"]), tuple(map(float, c["times_ms"])))
            for c in entry["candidates"]
        )
        text = {field.name: entry[field.name] for field in fields(Decision) if field.type == "str"}
        decision = Decision(**text, candidates=candidates, flops=int(entry["flops"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    agreed = [candidate.name for candidate in candidates if candidate.status == "ok"]
    return decision if all(isinstance(value, str) for value in text.values()) and decision.device in agreed else None
