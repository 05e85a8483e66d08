"""A team over an mpi4py communicator.

Every call to MPI is nonblocking, and every wait also listens for an alarm from a rank that has failed. So an error on
one rank, such as a lack of memory, leaves no other waiting for it. The others still finish the calls that it had
finished, so all come as far as it did, and which error is reported does not depend on timing.
"""

from __future__ import annotations

import ctypes
import math
import os
import pickle
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from smgp.executors.ranks.team import ALONE, Team
from smgp.executors.solvers.results import ConvergenceError
from smgp.hal.formats import Array

T = TypeVar("T")
# MPI's own waits spin, which starves a device's threads, and other ranks where they share cores. But a long message
# moves only while both ends poll, so a wait first yields its core, and sleeps only later.
_YIELD_SECONDS, _NAP_SECONDS = 1e-2, 2e-5
_yield_core = getattr(os, "sched_yield", partial(time.sleep, 0))  # Windows lacks the first
# MPI cannot cancel a collective, and may still write to its buffers.
_ABANDONED: list[Any] = []


class _OtherRankError(BaseException):
    """Unwinds a rank that has heard the alarm. No handler for ordinary errors may catch it."""


class _Alarms:
    """Counts a rank's waits. An alarm says after how many of them its sender failed."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._message = comm, np.zeros(1, np.int64)
        self._request = comm.Irecv(self._message)
        self._sent: list[Any] = []
        self._heard: list[int] = []
        self.waits = 0

    def check(self) -> None:
        """Raise if the present wait needs a rank that has failed."""
        if self._request.Test():
            self._heard.append(int(self._message[0]))
            self._request = self._comm.Irecv(self._message)
        if self._heard and self.waits >= min(self._heard):
            raise _OtherRankError

    def send(self) -> None:
        others = (rank for rank in range(self._comm.size) if rank != self._comm.rank)
        self._sent = [self._comm.Isend(np.array([self.waits], np.int64), rank) for rank in others]

    def close(self, senders: int) -> None:
        """Take the alarms that are still on their way from this many other ranks."""
        for _ in range(senders - len(self._heard)):
            self._request.Wait()
            self._request = self._comm.Irecv(self._message)
        self._request.Cancel()
        self._request.Waitall([self._request, *self._sent])


def team_of(comm: Any) -> Team:
    """The team for an mpi4py communicator, or for None. Making one is collective."""
    if comm is None or isinstance(comm, Team):
        return comm or ALONE
    is_communicator = isinstance(comm, getattr(sys.modules.get("mpi4py.MPI"), "Intracomm", ()))
    if not (is_communicator and comm):
        raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r}")
    return MpiTeam(comm) if comm.size > 1 else ALONE


class MpiTeam(Team):
    def __init__(self, comm: Any) -> None:
        self._mpi: Any = import_module("mpi4py.MPI")
        self.rank, self.size = comm.rank, comm.size
        self._given = self._comm = comm
        self._alarms: _Alarms | None = None
        self._pending: dict[int, tuple[Any, ...]] = {}
        hosts = self.gathered(self._mpi.Get_processor_name())
        self.rank_on_host, self.size_on_host = (part.count(hosts[self.rank]) for part in (hosts[: self.rank], hosts))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an executor with a communicator cannot be pickled")

    @property
    def takes_cuda_arrays(self) -> bool:
        """Whether the MPI library reads and writes a GPU's memory."""
        query = getattr(ctypes.CDLL(self._mpi.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    @contextmanager
    def together(self) -> Iterator[None]:
        if self._alarms is not None:
            yield
            return
        # A failure leaves the ranks at different calls, so the work has a communicator that is then thrown away.
        work, request = self._given.Idup()
        self.wait(self._started(request))
        alarms, failure = _Alarms(work), None
        error: BaseException | None = None
        self._comm, self._alarms = work, alarms
        try:
            yield
        except _OtherRankError:
            pass
        except ConvergenceError as caught:  # all ranks come to it by themselves, each with its rows of the result
            error = caught
        except BaseException as caught:
            error, failure = caught, (alarms.waits, self.rank, _for_others(caught, self.rank))
            alarms.send()
        self._comm, self._alarms = self._given, None
        _ABANDONED.extend(self._pending.values())
        self._pending.clear()
        failures = [each for each in self.gathered(failure) if each is not None]
        alarms.close(len(failures) - (failure is not None))
        if failures:
            _, rank, earliest = min(failures)
            error = error if rank == self.rank else earliest
        else:
            work.Free()
        if error is not None:
            raise error

    def sum(self, values: Any) -> Any:
        return self._reduced(values, self._mpi.SUM)

    def max(self, values: Any) -> Any:
        return self._reduced(values, self._mpi.MAX)

    def min(self, values: Any) -> Any:
        return self._reduced(values, self._mpi.MIN)

    def gathered(self, item: T) -> list[T]:
        own = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        sizes = self.sum(len(own) * (np.arange(self.size) == self.rank))
        everyone = np.empty(sizes.sum(), np.uint8)
        self.wait(self._started(self._comm.Iallgatherv(own, [everyone, sizes]), own, everyone))
        return [pickle.loads(part.data) for part in np.split(everyone, sizes.cumsum()[:-1])]

    def of_first(self, values: Array) -> Array:
        copy = np.array(values, order="C")
        self.wait(self._started(self._comm.Ibcast(copy), copy))
        return copy

    def in_turn(self, item: T) -> Iterator[T]:
        own = np.frombuffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL) if self.rank else b"", np.uint8)
        sizes, ranks = np.array(self.gathered(len(own))), np.arange(self.size)
        if not self.rank:
            yield item
        for turn in range(1, self.size):
            sent, received = len(own) * (ranks == 0) * (self.rank == turn), sizes * (ranks == turn) * (self.rank == 0)
            part = self.exchange(own, sent, received)
            if not self.rank:
                yield pickle.loads(part.data)

    def exchange(self, values: Array, sent: Array, received: Array) -> Array:
        arrived = np.empty((received.sum(), *values.shape[1:]), values.dtype)
        self.wait(self.start_exchange(np.ascontiguousarray(values), sent, arrived, received))
        return arrived

    def start_exchange(self, values: Any, sent: Array, arrived: Any, received: Array) -> Any:
        """As `exchange`, between contiguous arrays, which may be CuPy's. Returns what `wait` takes."""
        row = _row_type(values.dtype.itemsize * math.prod(values.shape[1:]))
        request = self._comm.Ialltoallv([values, sent, None, row], [arrived, received, None, row])
        return self._started(request, values, arrived)

    def wait(self, request: Any) -> None:
        start = time.monotonic()
        while not request.Test():
            if self._alarms is not None:
                self._alarms.check()
            if time.monotonic() - start < _YIELD_SECONDS:
                _yield_core()
            else:
                time.sleep(_NAP_SECONDS)
        del self._pending[id(request)]
        if self._alarms is not None:
            self._alarms.waits += 1

    def _started(self, request: Any, *buffers: Any) -> Any:
        self._pending[id(request)] = request, *buffers
        return request

    def _reduced(self, values: Any, operation: Any) -> Any:
        given = np.asarray(values)
        total = np.array(given, np.float64 if given.dtype.kind == "f" else np.int64, order="C", ndmin=1)
        self.wait(self._started(self._comm.Iallreduce(self._mpi.IN_PLACE, total, operation), total))
        return total if given.ndim else total.item()


@cache
def _row_type(size: int) -> Any:
    """Counting rows, and not bytes, keeps a message of over 2 GB within the 32-bit counts of older libraries."""
    return import_module("mpi4py.MPI").BYTE.Create_contiguous(size).Commit()


def _for_others(error: BaseException, rank: int) -> Any:
    """A copy that can be pickled. A traceback cannot, so it goes into a note."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.__notes__ = [f"It was raised on rank {rank}:\n{''.join(traceback.format_tb(error.__traceback__))}"]
    return copy
