"""The part of tuning that runs kernels, in a child process."""

from __future__ import annotations

import secrets
import statistics
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from smgp.hal.tuning.winners import Key, Knobs
from smgp.workbench.bench import is_cold, on_roofline, timing_of
from smgp.workbench.built_in import BuiltIn
from smgp.workbench.clocks import Clock, EventClock, QueueClock
from smgp.workbench.errors import NotStartedError
from smgp.workbench.isolation import Progress
from smgp.workbench.locating import is_built_in
from smgp.workbench.request import Request
from smgp.workbench.roofline import Roofline, Timing
from smgp.workbench.subjects import Contender, Run, Subject
from smgp.workbench.user_kernel import UserKernel
from smgp.workbench.validation import Buffers

_FEWEST_RUNS, _MOST_RUNS, _TRIAL_SECONDS = 3, 25, 0.2
_HOPELESS = 2  # a run this many times as long as the best so far is not repeated


class Survey(NamedTuple):
    key: Key
    configurations: list[Knobs]  # the default first
    timing: Timing  # of the default


class Trials:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._subject: Subject = (BuiltIn if is_built_in(request.target) else UserKernel)(request, progress)
        subject = self._subject
        if isinstance(subject, BuiltIn):
            subject.device = subject.gpu
        problem = subject.pose(subject.program(Contender({}), subject.values), subject.values, request.seed)
        self._problem = subject.by_golden_model(problem) if isinstance(subject, BuiltIn) else problem

    @cached_property
    def _clock(self) -> Clock:
        """A built-in operation's configurations differ in their launches, which an executor also pays for."""
        clock = self._subject.clock
        return QueueClock(clock) if isinstance(self._subject, BuiltIn) and isinstance(clock, EventClock) else clock

    def survey(self) -> Survey:
        timing = self.timing(Contender({}))
        return Survey(*self._subject.space(), timing)

    def timing(self, contender: Contender) -> Timing:
        run = self._validated(contender)
        timing = timing_of(self._subject, run, self._clock, _FEWEST_RUNS)
        run.buffers.free()
        return timing

    def roofline(self, contender: Contender) -> Roofline:
        return on_roofline(self.timing(contender), self._subject.clock, self._subject.progress)

    def time(self, contender: Contender, best_ms: float) -> float | None:
        """Validate it, and return the median of a few runs; None in Triton's interpreter."""
        subject, run = self._subject, self._validated(contender)
        times: list[float] = []
        start, cold = time.monotonic(), is_cold(run, self._clock)
        subject.progress(f"Timing on {subject.device_name}")
        with subject.running(run.program):
            while subject.is_timed and len(times) < _MOST_RUNS:
                times.append(self._clock.time(run.work, cold))
                is_enough = len(times) >= _FEWEST_RUNS and time.monotonic() - start > _TRIAL_SECONDS
                if is_enough or min(times) > _HOPELESS * best_ms:
                    break
        run.buffers.free()
        return statistics.median(times) if times else None

    def race(self, contenders: Sequence[Contender], rounds: int) -> list[list[float]]:
        """Each one's times. They take turns, so that a drift in the machine's speed meets all alike."""
        subject, buffers = self._subject, Buffers(self._subject.device, self._problem)
        programs = [subject.program(contender, subject.values) for contender in contenders]
        runs = [Run(program, buffers, program.on(buffers)) for program in programs]
        times: list[list[float]] = [[] for _ in runs]
        subject.progress("Timing the best side by side")
        for turn in range(rounds + 1):
            for place in ((turn + step) % len(runs) for step in range(len(runs))):
                with subject.running(runs[place].program):
                    times[place].append(self._clock.time(runs[place].work, is_cold(runs[place], self._clock)))
        buffers.free()
        return [each[1:] for each in times]  # the first round may compile

    def check(self, contender: Contender, sizes: Mapping[str, float], timeout: float) -> None:
        """Validate a user's kernel on two sets of data that nobody could foresee, with these sizes changed.

        The second run finds the first one's results in its outputs, as a timed run does.
        """
        subject = self._subject
        assert isinstance(subject, UserKernel)
        subject.timeout, values = timeout, subject.values_with(sizes)
        program = subject.program(contender, values)
        if program.types != self._problem.types:
            raise NotStartedError("its arrays must be of the same types as the kernel's that it would replace")
        first, second = (subject.pose(program, values, secrets.randbits(63)) for _ in range(2))
        run = subject.validated(program, first)
        run.buffers.replace_inputs(second)
        subject.progress("Validating on new data")
        with subject.running(program):
            subject.clock.time(run.work)
            run.buffers.check()
        run.buffers.free()

    def _validated(self, contender: Contender) -> Run:
        return self._subject.validated(self._subject.program(contender, self._subject.values), self._problem)
