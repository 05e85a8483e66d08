"""Searching the configurations of a built-in operation or a user's kernel, and storing the winner."""

from __future__ import annotations

import math
import statistics
import time

from smgp.hal.errors import DeviceError
from smgp.hal.tuning import winners
from smgp.hal.tuning.winners import Winner
from smgp.hal.user_warnings import warn_user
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
        run = _Search(trials, request)
        outcome = run.outcome
        while (place := run.next()) is not None:
            # However few the seconds, one configuration is tried.
            left = deadline - time.monotonic() - min(run.final_seconds(), seconds / 2) if outcome.tried else math.inf
            best = f", the best in {run.best_ms:.3g} ms" if math.isfinite(run.best_ms) else ""
            progress(f"{outcome.tried} tried{best}", is_heading=True)
            if left <= 0 or not run.try_out(place, left):
                break
        if outcome.timing.times_ms:
            run.decide()
    return outcome


class _Search:
    """Configurations go by their places in the list. The default's is 0."""

    def __init__(self, trials: Isolated[Trials], request: Request) -> None:
        self._trials = trials
        start = time.monotonic()
        self._key, self._configurations, timing = trials.call(Trials.survey)
        self._patience = max(_PATIENCE * (time.monotonic() - start), _LEAST_PATIENCE_SECONDS)
        default, *others = self._configurations
        if not others and not is_built_in(request.target):
            raise ValueError(
                f"{request.target} has no other configuration to try; list some in its launch.toml, under [tune] as "
                "TILE = [16, 32], that its restrictions allow; or use --propose"
            )
        default_ms = timing.percentile(50) if timing.times_ms else None
        self.outcome = Outcome(timing, default_ms, default_ms, default, candidates=len(others))
        self._order = Order(self._configurations, request.seed)
        self._times = self._order.times
        self._times[0] = default_ms or math.inf
        stored = winners.configurations().get(self._key)
        self._stored = 1 + others.index(stored) if stored is not None and stored in others else 0

    @property
    def best_ms(self) -> float:
        return min(self._times.values())

    def next(self) -> int | None:
        return self._order.next() if self._stored in self._times else self._stored

    def try_out(self, place: int, seconds: float) -> bool:
        """False if the seconds ran out first."""
        knobs, found = self._configurations[place], None
        limit = min(seconds, self._patience) if self.outcome.tried else None
        try:
            found = self._trials.call(Trials.time, Contender(knobs), self.best_ms, seconds=limit)
        except FAILURES as error:
            if isinstance(error, OutOfTimeError) and seconds < self._patience:
                return False
            self.outcome.rejections.append(Rejection(knobs, str(error)))
        self._times[place] = found or math.inf
        self.outcome.tried += 1
        return True

    def final_seconds(self) -> float:
        round_ms = self._round_ms([*self._holders(), *self._challengers()])
        return 1 + 2 * (rounds_for(round_ms) + 1) * round_ms / 1e3 if math.isfinite(round_ms) else 0

    def decide(self) -> None:
        """The fastest of many is partly the luckiest, so it is chosen in one race and judged in another."""
        holders, challengers, outcome = self._holders(), self._challengers(), self.outcome
        try:
            if len(challengers) > 1:
                challengers = [_fastest(self._race(challengers))]
            times = self._race([*holders, *challengers])
        except FAILURES as error:
            warn_user(f"the store is unchanged, since one of the fastest configurations fails at times: {error}")
            return
        holder = _fastest({place: times[place] for place in holders})
        winner = next((place for place in challengers if beats(times[place], times[holder])), holder)
        default_ms, best_ms = statistics.median(times[0]), statistics.median(times[winner])
        outcome.default_ms, outcome.best_ms, outcome.configuration = default_ms, best_ms, self._configurations[winner]
        outcome.is_kept, outcome.has_dropped = winner > 0, bool(self._stored and not winner)
        winners.replace(self._key, Winner(self._key, outcome.configuration, default_ms, best_ms) if winner else None)

    def _holders(self) -> list[int]:
        """The default, and the stored winner if it is still right."""
        return [0, self._stored] if self._stored and math.isfinite(self._times.get(self._stored, math.inf)) else [0]

    def _challengers(self) -> list[int]:
        timed = [place for place, ms in self._times.items() if math.isfinite(ms) and place not in (0, self._stored)]
        return sorted(timed, key=self._times.__getitem__)[:_FINALISTS]

    def _round_ms(self, places: list[int]) -> float:
        return sum(self._times[place] for place in places)

    def _race(self, places: list[int]) -> dict[int, list[float]]:
        contenders = [Contender(self._configurations[place]) for place in places]
        times = self._trials.call(Trials.race, contenders, rounds_for(self._round_ms(places)))
        return dict(zip(places, times, strict=True))


def _fastest(times: dict[int, list[float]]) -> int:
    return min(times, key=lambda place: statistics.median(times[place]))
