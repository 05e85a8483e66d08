"""Searching the configurations of a built-in operation or a user's kernel, and storing the winner."""

from __future__ import annotations

import math
import statistics
import time

from smgp.hal.errors import DeviceError
from smgp.hal.tuning import winners
from smgp.hal.tuning.winners import Key, Knobs, Winner
from smgp.workbench.errors import KernelError
from smgp.workbench.isolation import Isolated, OutOfTimeError, Progress
from smgp.workbench.locating import is_built_in
from smgp.workbench.request import Request
from smgp.workbench.subjects import Contender
from smgp.workbench.tuning.order import Order
from smgp.workbench.tuning.trials import Trials
from smgp.workbench.tuning.verdict import Outcome, Rejection, beats, rounds_for

FAILURES = KernelError, DeviceError, ValueError
_FINALISTS = 3
# A trial is stopped when it has taken this many times as long as the default's, compiling included.
_PATIENCE, _LEAST_PATIENCE_SECONDS = 5, 15.0


def search(request: Request, seconds: float, progress: Progress) -> Outcome:
    deadline = time.monotonic() + seconds
    winners.store().check_writable()
    with Isolated(Trials, request, progress) as trials:
        trials.call(Trials.sizes)
        start = time.monotonic()
        key, configurations, timing = trials.call(Trials.survey)
        patience = max(_PATIENCE * (time.monotonic() - start), _LEAST_PATIENCE_SECONDS)
        if len(configurations) == 1 and not is_built_in(request.target):
            raise ValueError(
                f"{request.target} has no other configuration to try; list some in its launch.toml, under [tune] as "
                "TILE = [16, 32], that its restrictions allow; or use --propose"
            )
        outcome = Outcome(timing, configuration=configurations[0], candidates=len(configurations) - 1)
        order, stored = Order(configurations, request.seed), winners.configurations().get(key)
        order.times[0] = timing.percentile(50) if timing.times_ms else math.inf
        place = configurations.index(stored, 1) if stored in configurations[1:] else order.next()
        while place is not None:
            best = min(order.times.values())
            # The first trial is never cut short, so that too few --seconds do not cost the stored winner its place.
            left = deadline - time.monotonic() - min(_final_seconds(order), seconds / 2) if outcome.tried else patience
            if left <= 0:
                break
            progress(
                f"{outcome.tried} tried" + (f", the best in {best:.3g} ms" if timing.times_ms else ""), is_heading=True
            )
            try:
                found = trials.call(Trials.time, Contender(configurations[place]), best, seconds=min(left, patience))
            except FAILURES as error:
                if isinstance(error, OutOfTimeError) and left < patience:
                    break
                found = None
                outcome.rejections.append(Rejection(configurations[place], str(error)))
            order.times[place], outcome.tried = found or math.inf, outcome.tried + 1
            place = order.next()
        if timing.times_ms:
            _final(
                trials, [configurations[place] for place in _finalists(order)], rounds_for(_round_ms(order)), outcome
            )
            _store(key, outcome)
    return outcome


def _finalists(order: Order) -> list[int]:
    """The default, and the fastest of the others."""
    timed = [place for place, time_ms in order.times.items() if place and math.isfinite(time_ms)]
    return [0, *sorted(timed, key=order.times.__getitem__)[:_FINALISTS]]


def _round_ms(order: Order) -> float:
    return sum(order.times[place] for place in _finalists(order))


def _final_seconds(order: Order) -> float:
    round_ms = _round_ms(order)
    return 1 + 2 * (rounds_for(round_ms) + 1) * round_ms / 1e3 if math.isfinite(round_ms) else 0


def _final(trials: Isolated[Trials], finalists: list[Knobs], rounds: int, outcome: Outcome) -> None:
    """The fastest of many is partly the luckiest, so it is chosen in one race and judged in another."""
    contenders = list(map(Contender, finalists))
    if len(contenders) > 2:
        medians = list(map(statistics.median, trials.call(Trials.race, contenders[1:], rounds)))
        contenders[1:] = [contenders[1 + medians.index(min(medians))]]
    default, *others = trials.call(Trials.race, contenders, rounds)
    outcome.default_ms = outcome.best_ms = statistics.median(default)
    if others and beats(others[0], default):
        outcome.is_kept, outcome.best_ms = True, statistics.median(others[0])
        outcome.configuration = contenders[1].knobs or {}


def _store(key: Key, outcome: Outcome) -> None:
    assert outcome.default_ms is not None
    assert outcome.best_ms is not None
    winner = Winner(key, outcome.configuration, outcome.default_ms, outcome.best_ms)
    winners.replace(key, winner if outcome.is_kept else None)
