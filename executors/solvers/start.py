"""A warm start: the user's guesses at the vectors, checked on the host and made usable on the device."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from smgp.executors.arrays.base import Arrays, Block
from smgp.executors.operators.base import Operator
from smgp.executors.ranks.team import ALONE, Team
from smgp.executors.scaling import column_exponents, real_array
from smgp.hal.formats import Array

_USUAL_PEAK = 2.0**-16, 1.0  # a unit vector's largest entry, at any size that a graph may have
_MOST_IN_NULL_SPACE = 0.99


def checked_guesses(v0: ArrayLike, rows: int, team: Team = ALONE) -> Array:
    """Columns with no entry above 1. Unit vectors are not copied, which would take longer than a GPU's whole solve."""
    guesses = np.asarray(v0)
    if guesses.ndim not in (1, 2) or len(guesses) != rows:
        raise ValueError(f"v0 has shape {guesses.shape}; it needs {rows} rows, and a column for each guess")
    guesses = guesses if guesses.ndim == 2 else guesses[:, None]
    team.agree(**{"number of columns in v0": guesses.shape[1]})
    is_float = guesses.dtype in (np.float32, np.float64)
    peak = float(np.maximum(guesses.max(initial=0), -guesses.min(initial=0))) if is_float else math.nan
    if _USUAL_PEAK[0] <= team.max(math.inf if math.isnan(peak) else peak) <= _USUAL_PEAK[1]:
        return guesses
    guesses = real_array(guesses, "v0")
    peaks = team.max(np.abs(guesses).max(axis=0, initial=0))
    return np.asarray(np.ldexp(guesses, -column_exponents(peaks[None])))


class Start(NamedTuple):
    """The guesses as unit columns, without those that are mostly null vectors, and no more than are wanted."""

    block: Block

    @classmethod
    def of(cls, operator: Operator, guesses: Array, nulls: int, k: int) -> Start | None:
        arrays, rows, count = operator.arrays, operator.rows, guesses.shape[1]
        if not count or nulls == k:
            return None
        given = arrays.upload_share(rows, guesses, 1.0)
        lengths = arrays.column_norms(given, math.sqrt(rows))
        is_useful = lengths > max(1e-15, arrays.resolution(given) * math.sqrt(rows))
        arrays.scale_columns_by(given, given, is_useful / np.where(is_useful, lengths, 1))
        if nulls:
            null_vectors, overlap = operator.null_block(nulls, 1.0), arrays.empty(nulls, count, 1.0)
            arrays.inner_products(overlap, null_vectors, given)
            is_useful &= (arrays.download(overlap) ** 2).sum(axis=0) < _MOST_IN_NULL_SPACE
            arrays.free(null_vectors, overlap)
        if not len(kept := np.flatnonzero(is_useful)[: k - nulls]):
            arrays.free(given)
            return None
        block, selection = arrays.empty(rows, len(kept), 1.0), arrays.upload(np.eye(count)[:, kept], 1.0)
        arrays.matmul(block, given, selection)
        arrays.free(given, selection)
        return cls(block)

    @property
    def width(self) -> int:
        return int(self.block.shape[1])

    def copy_in(self, arrays: Arrays, bound: float) -> Block:
        copy = arrays.empty(self.block.shape[0], self.width, bound)
        arrays.axpby(copy, 1.0, self.block)
        return copy

    def largest_value(self, operator: Operator) -> float:
        """Of the columns' Rayleigh quotients."""
        scratch = operator.arrays.empty(operator.rows, self.width, 1.0)
        projected = operator.project(self.block, scratch)[1]
        operator.arrays.free(scratch)
        return float(np.diag(projected).max())
