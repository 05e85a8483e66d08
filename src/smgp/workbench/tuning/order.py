"""Which configuration to try next: Bayesian optimisation with a lower confidence bound."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from smgp.hal.formats import Array
from smgp.hal.tuning.winners import Knobs

_RANDOM_TRIALS = 5
_MOST_SCORED, _MOST_FITTED = 5000, 300
_NOISE, _OPTIMISM = 0.02, 1.0


class Order:
    """Configurations go by their places in the list."""

    def __init__(self, configurations: Sequence[Knobs], seed: int) -> None:
        self._points = _coordinates(configurations)
        self._rng = np.random.default_rng(seed)
        self._methods = [knobs.get("method") for knobs in configurations]
        self.times: dict[int, float] = {}  # infinite for one that failed

    def next(self) -> int | None:
        untried = self._rng.permutation(np.setdiff1d(np.arange(len(self._points)), list(self.times)))
        if not len(untried):
            return None
        # Nothing is known of a method from the times of another.
        seen = {self._methods[place] for place in self.times}
        unseen = [place for place in untried[:_MOST_SCORED] if self._methods[place] not in seen]
        timed = [time for time in self.times.values() if math.isfinite(time)]
        if unseen or len(timed) <= _RANDOM_TRIALS:
            return int((unseen or untried)[0])
        known = sorted(self.times, key=self.times.__getitem__)[:_MOST_FITTED]
        # How slow the slow ones are matters little, and would swamp the differences among the fast.
        costs = np.log(np.minimum([self.times[place] for place in known], np.percentile(timed, 75)))
        model = GaussianProcessRegressor(Matern(1.0, "fixed"), alpha=_NOISE, normalize_y=True)
        mean, spread = model.fit(self._points[known], costs).predict(self._points[untried[:_MOST_SCORED]], True)
        return int(untried[np.argmin(mean - _OPTIMISM * spread)])


def _coordinates(configurations: Sequence[Knobs]) -> Array:
    """A number goes by its rank, from 0 to 1. A word, such as a method's name, has an axis for each value."""
    axes = [np.zeros(len(configurations))]
    for name in dict.fromkeys(name for knobs in configurations for name in knobs):
        column = np.array([knobs.get(name, -1) for knobs in configurations])
        values, ranks = np.unique(column, return_inverse=True)
        axes += list(np.eye(len(values))[ranks].T) if column.dtype.kind == "U" else [ranks / max(len(values) - 1, 1)]
    return np.stack(axes, axis=1)
