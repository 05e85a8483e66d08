"""Threads that share a list of tasks with their caller.

`ThreadPoolExecutor` takes locks in Python code, so Ctrl-C at the wrong line leaves one held and the pool hung, and
after a fork it waits for threads that are gone. These threads share only queues whose operations are atomic.
"""

from __future__ import annotations

import _thread
import os
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Any, TypeVar

import psutil

from smgp.hal.forks import after_fork

T = TypeVar("T")
R = TypeVar("R")


class _Pool:
    """Its threads start when they are first needed, and last as long as the process."""

    def __init__(self) -> None:
        self.empty()

    def empty(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads = 0

    def start(self, job: Callable[[], None], copies: int) -> None:
        while self._threads < copies:
            _thread.start_new_thread(self._serve, ())  # `Thread.start` also takes locks
            self._threads += 1
        for _ in range(copies):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_pool = _Pool()
after_fork(_pool.empty)


def worker_count(most: int, processes: int = 1) -> int:
    """A thread for each core that this process may use, up to `most`, and up to its share among these many."""
    allowed = len(psutil.Process().cpu_affinity()) if hasattr(psutil.Process, "cpu_affinity") else most
    return max(1, min(most, allowed, (os.cpu_count() or 1) // processes))


def parallel_map(work: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """`work` of each item, in order, on up to this many threads, of which the caller's is one.

    After an error or an interrupt no further item is begun, but other threads may still be finishing theirs.
    """
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def take_items() -> None:
        while True:
            try:
                place, item = waiting.popleft()
            except IndexError:
                return
            results[place] = work(item)
            outcomes.put(None)

    def help_out() -> None:
        try:
            take_items()
        except BaseException as error:
            waiting.clear()
            outcomes.put(error)

    try:
        _pool.start(help_out, min(workers, len(results)) - 1)
        take_items()
        for _ in results:
            if (error := outcomes.get()) is not None:
                raise error
    finally:
        waiting.clear()
    return results
