"""What a kernel or an instruction becomes in one configuration and at one size."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from smgp.hal.tuning.winners import Knobs
from smgp.workbench import formulas
from smgp.workbench.clocks import Work
from smgp.workbench.description import MAX_AXES, Description
from smgp.workbench.roofline import Shape
from smgp.workbench.validation import Buffers

_MAX_AXIS = 2**31 - 1


class Program(ABC):
    types: dict[str, np.dtype[Any]]  # of the arrays
    shape: Shape | None = None  # of a user's kernel
    configuration: Knobs | None = None  # if there is a choice
    is_tuned = has_started = False
    length_note = ""  # for work that takes long

    def __init__(self, description: Description, names: Mapping[str, float]) -> None:
        self._description = description
        self._names = dict(names)  # all that formulas may use

    @abstractmethod
    def on(self, buffers: Buffers) -> Work: ...

    def launch_note(self) -> str:
        note = f"It ran as {self._description.operator} on row-major arrays, in {self.shape}"
        if self.is_tuned:
            note += ", as `smgp tune` chose (--untuned takes the file's own constants)"
        with suppress(ValueError):  # a variant of the folder's kernel need not have its constants
            if broken := self._description.broken_restriction(self._names):
                note += f", against the restriction {broken}"
        return note

    def _axes(self, key: str, given: str | None, default: Sequence[formulas.Formula]) -> tuple[int, ...]:
        subject = f"--{key}" if given else self._description.where(key)
        listed = formulas.split(given) if given else default
        axes = tuple(formulas.count(axis, self._names, subject) for axis in listed)
        if len(axes) > MAX_AXES or max(axes, default=math.inf) > _MAX_AXIS:
            raise ValueError(f"{subject} is {axes}; it can have {MAX_AXES} axes, each of up to {_MAX_AXIS:,}")
        return axes
