"""Choosing among the devices and the function."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from smgp import __version__
from smgp.executors.dispatch import devices
from smgp.executors.dispatch.calls import Call
from smgp.executors.dispatch.decisions import OUT_OF_MEMORY, Candidate, Decision
from smgp.executors.dispatch.identity import State, name_of
from smgp.executors.dispatch.settings import FUNCTION, Settings
from smgp.executors.dispatch.trial import Trial, UnfitError
from smgp.hal.device import DeviceInfo
from smgp.hal.errors import DeviceMemoryError
from smgp.hal.formats import Format
from smgp.hal.tuning.store import warn_once

# A round trip to any device takes longer than this, so no device is opened for a function that is quicker.
FLOOR_MS = 0.1
_MAY_BE_COLD_MS = 50  # a first call shorter than this may be slow only from cold caches, so it is repeated
_LONG_MS = 1000  # a function that takes this long gains nothing from warming up
_CLOSE = 1.5  # candidates within this factor of the fastest are timed again


def question(function: Callable[..., Any], state: State, call: Call, settings: Settings) -> Decision:
    """A decision with only its lookup key filled in, for searching the store."""
    asked = f"prefer {','.join(settings.prefer) or 'any'}; format {settings.format or 'own'}; smgpu {__version__}"
    facts: dict[str, Any] = call.problem._asdict() | {"policy": settings.policy, "settings": asked}
    facts |= {"flops": call.operation.flops(call.arrays, call.result_shape), "shapes": call.shapes}
    return Decision(FUNCTION, "", (Candidate(FUNCTION, "ok"),), name_of(function), state.fingerprint, **facts)


def hardware(settings: Settings) -> str:
    found = [(name, info) for name, info in devices.lineup(settings.prefer).items() if isinstance(info, DeviceInfo)]
    return "; ".join(f"{name}: {info.description}, driver {info.driver or 'none'}" for name, info in found) or "none"


def decide(
    function: Callable[..., Any], state: State, call: Call, settings: Settings, floor_ms: float = FLOOR_MS
) -> Decision:
    asked = question(function, state, call, settings)
    if settings.prefer[:1] == (FUNCTION,) and (settings.policy == "order_probe" or not settings.prefer[1:]):
        return replace(asked, reason="the function is preferred")
    try:
        if state.obstacle:
            raise UnfitError(state.obstacle)
        return _decide(asked, function, call, settings, floor_ms)
    except call.library.memory_errors as error:
        reason = f"the test data does not fit in memory: {error}"
    except UnfitError as error:
        reason = f"no device can stand in for the function: {error}"
    warn_once(f"{asked.function} runs as written, because {reason}")
    return replace(asked, reason=reason)


def disagreement(
    decision: Decision, function: Callable[..., Any], call: Call, settings: Settings, at_full_size: bool
) -> str:
    """Check an earlier decision's device against the function again. Returns how they differ, or "" if they agree."""
    for small in (True, False) if at_full_size else (True,):
        try:
            trial = Trial(function, call, settings.format, small)
        except UnfitError as error:
            return str(error)
        if trial.dtype != decision.result_dtype:
            return f"the function returns {trial.dtype}"
        if difference := trial.difference(decision.device):
            return difference
    return ""


def _decide(asked: Decision, function: Callable[..., Any], call: Call, settings: Settings, floor_ms: float) -> Decision:
    by_time = settings.policy == "benchmark"
    # The small trial comes first: it pays for the function's imports, and shows if it changes its arguments.
    small = Trial(function, call, settings.format, small=True)
    full = Trial(function, call, settings.format)
    quickest = full.first_ms
    for _ in range(2):
        if by_time and floor_ms <= quickest < _MAY_BE_COLD_MS:
            quickest = min(quickest, full.milliseconds(FUNCTION))
    if by_time and quickest < floor_ms:
        reason = f"the function takes under {floor_ms} ms, which no device can beat"
        return replace(asked, reason=reason, candidates=(Candidate(FUNCTION, "ok", "", (quickest,)),))

    candidates: dict[str, Candidate] = {}
    for name, info in devices.lineup(settings.prefer).items():
        if not by_time and any(candidate.status == "ok" for candidate in candidates.values()):
            candidates[name] = Candidate(name, "not tried", "an earlier candidate agrees")
        else:
            candidates[name] = _examine(name, info, call, small, full)
        if candidates[name].status in ("wrong", OUT_OF_MEMORY):
            warn_once(f"{name} is not used for {asked.function}: {candidates[name].note}")
    agreeing = [name for name, candidate in candidates.items() if candidate.status == "ok"]
    times = _race(agreeing, full, quickest, settings) if by_time else {agreeing[0]: [full.milliseconds(agreeing[0])]}
    ranked = sorted(times, key=lambda name: statistics.median(times[name]))
    if agreeing == [FUNCTION]:
        reason = "no device is available and agrees with the function"
    elif by_time:
        ratio = statistics.median(times[ranked[1]]) / statistics.median(times[ranked[0]])
        reason = f"it is the fastest: {ranked[1]} takes {ratio:.2f} times as long"
    else:
        reason = "it is the first in order that agrees with the function"
    timed = tuple(replace(candidate, times_ms=tuple(times.get(name, ()))) for name, candidate in candidates.items())
    found: dict[str, Any] = {"device": ranked[0], "reason": reason, "candidates": timed, "result_dtype": full.dtype}
    return replace(asked, **found, devices=hardware(settings))


def _examine(name: str, info: DeviceInfo | str | None, call: Call, small: Trial, full: Trial) -> Candidate:
    if info is None:
        return Candidate(name, "ok")
    if obstacle := info if isinstance(info, str) else _obstacle(info, call, full.format):
        return Candidate(name, "unavailable", obstacle)
    try:
        difference = small.difference(name) or full.difference(name)
    except DeviceMemoryError as error:
        return Candidate(name, OUT_OF_MEMORY, str(error))
    return Candidate(name, "wrong", difference) if difference else Candidate(name, "ok")


def _obstacle(info: DeviceInfo, call: Call, format: Format) -> str | None:
    if call.gpu and (call.gpu != info.name or format.is_fixed):
        return f"the arrays would have to leave {call.gpu}"
    if call.operation.op not in info.ops:
        return f"it has no {call.operation.op.label} instruction"
    if not info.supports(call.operation.op, format):
        return f"it computes in {', '.join(info.formats)}, and {format} is needed"
    return None


def _race(names: list[str], trial: Trial, function_ms: float, settings: Settings) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in names}
    best = math.inf

    def time_runs(name: str) -> None:
        # The correctness check has already served as one warm-up run.
        for _ in range(settings.warmup - 1):
            trial.milliseconds(name)
        for _ in range(settings.iters):
            times[name].append(trial.milliseconds(name))
            rival = best if name == FUNCTION else min(best, function_ms)
            # Stop early if far behind. One short run may be slow by chance, so that takes two runs or a long one.
            if min(times[name]) > settings.early_exit * rival and (times[name][1:] or times[name][0] > _LONG_MS):
                break

    for name in sorted(names, key=FUNCTION.__eq__):
        is_far_off = not best / settings.early_exit < function_ms < best * settings.early_exit
        if name == FUNCTION and function_ms > _LONG_MS and is_far_off:
            times[name].append(function_ms)
        else:
            time_runs(name)
        best = min(best, statistics.median(times[name]))
    close = [name for name in names if statistics.median(times[name]) < _CLOSE * best < _CLOSE * _LONG_MS]
    for name in close if close[1:] else ():
        time_runs(name)
    return times
