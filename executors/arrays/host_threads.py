"""The host's threads. BLAS's own spin after each call, and would take the cores from the sparse step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from smgp.hal.workers import parallel_map, worker_count

S = TypeVar("S")
T = TypeVar("T")
BAND_ROWS = 8192


class Threads:
    """They start when they are first needed. This many `processes` share the machine's cores."""

    def __init__(self, processes: int = 1) -> None:
        self._processes = processes

    @cached_property
    def _workers(self) -> int:
        return worker_count(16, self._processes)

    def map(self, work: Callable[[S], T], items: Iterable[S]) -> list[T]:
        # A thread does not inherit its caller's `np.errstate`. The solver looks for overflow itself.
        return parallel_map(np.errstate(over="ignore", invalid="ignore")(work), items, self._workers)

    def over_bands(self, rows: int, work: Callable[[slice], T]) -> list[T]:
        return self.map(work, bands_of(rows)) if rows > BAND_ROWS else [work(slice(None))]


def bands_of(rows: int) -> list[slice]:
    return [slice(start, start + BAND_ROWS) for start in range(0, rows, BAND_ROWS)]


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
