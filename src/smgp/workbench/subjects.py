"""What the workbench runs on a device: a built-in operation or a user's kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from smgp.hal.device import Device
from smgp.hal.formats import NUMERIC, Format
from smgp.hal.tuning.winners import Key, Knobs
from smgp.workbench.clocks import Clock, Work, clock_for
from smgp.workbench.description import Description
from smgp.workbench.errors import NotStartedError
from smgp.workbench.isolation import Progress
from smgp.workbench.problem import Problem
from smgp.workbench.programs import Program
from smgp.workbench.request import Request
from smgp.workbench.validation import Buffers

Values = Mapping[str, float]


class Contender(NamedTuple):
    """One way to solve the subject's problem."""

    knobs: Knobs | None = None  # {} for the default, and None for the stored winner if there is one
    path: Path | None = None  # a source to take in place of the user's own


class Run(NamedTuple):
    program: Program
    buffers: Buffers
    work: Work


class Subject(ABC):
    description: Description
    format: Format
    values: Values  # of the sizes and the source's constants
    is_timed = True

    def __init__(self, request: Request, progress: Progress, device: Device) -> None:
        self.request, self.progress, self.device = request, progress, device
        self.device_name = device.info.name

    @abstractmethod
    def program(self, contender: Contender, values: Values) -> Program: ...

    @abstractmethod
    def pose(self, program: Program, values: Values, seed: int) -> Problem: ...

    @abstractmethod
    def space(self) -> tuple[Key, list[Knobs]]:
        """The key of its winner, and its configurations with the default first. Call it after a run."""

    @contextmanager
    def running(self, program: Program) -> Iterator[None]:
        """For the work with a program, whose errors it may explain."""
        yield

    @cached_property
    def clock(self) -> Clock:
        return clock_for(self.device)

    def validated(self, program: Program, problem: Problem) -> Run:
        """Run it once and check the result. The caller frees the buffers."""
        clock, buffers = self.clock, Buffers(self.device, problem)
        try:
            with self.running(program):
                work = program.on(buffers)
                self.progress(f"Validating on {self.device_name}{program.length_note}")
                clock.time(work)
                buffers.check()
        except NotStartedError:
            buffers.free()
            raise
        return Run(program, buffers, work)


def numeric_format(name: str) -> Format:
    if name.lower() not in NUMERIC:
        raise ValueError(f"--format is {name}, not one of {', '.join(NUMERIC)}")
    return Format(name)
