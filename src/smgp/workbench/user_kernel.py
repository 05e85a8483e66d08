"""A user's kernel as the workbench's subject."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product

import numpy as np

from smgp.hal.errors import DeviceError, DeviceTimeoutError
from smgp.hal.formats import Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.tuning import winners
from smgp.hal.tuning.winners import Key, Knobs, size_class
from smgp.workbench import formulas
from smgp.workbench.errors import STRAY_ACCESS, KernelError, NotStartedError
from smgp.workbench.instructions import SMALL_SIZES
from smgp.workbench.isolation import Progress
from smgp.workbench.kernels import CompiledProgram
from smgp.workbench.locating import INTERPRETER, locate, open_device_for, source_at, variant
from smgp.workbench.problem import Problem, pose
from smgp.workbench.programs import Program
from smgp.workbench.request import Request
from smgp.workbench.subjects import Contender, Subject, Values, numeric_format
from smgp.workbench.triton_kernels import TritonProgram
from smgp.workbench.triton_source import LAUNCH_OPTIONS, TritonSource

MOST_CONFIGURATIONS = 200_000


class UserKernel(Subject):
    """Make it in a child process: it never closes the device, since closing would wait for a kernel that hangs."""

    def __init__(self, request: Request, progress: Progress) -> None:
        self.file = locate(request)
        self.description, self._number = self.file.description, numeric_format(request.format or Format.FLOAT32)
        if self._number.is_fixed:
            raise ValueError(f"{self._number} is for built-in operations; a kernel's `number` is float32 or float64")
        super().__init__(request, progress, open_device_for(self.file.source, request.device))
        self.is_timed = isinstance(self.device, GpuDevice)
        self.device_name = self.device_name if self.is_timed else INTERPRETER
        if self._number not in self.device.info.formats:
            raise ValueError(f"{self.device_name} has no {self._number}")
        progress("Compiling", device=self.device_name, operator=self.description.operator)
        self.values, self.timeout = self.values_with({}), request.timeout

    def values_with(self, sizes: Mapping[str, float]) -> Values:
        description = self.description
        given: dict[str, formulas.Formula] = {**self.request.given_sizes(), **sizes}
        own, small = description.sizes.get("size"), SMALL_SIZES.get(description.operator)
        if not self.is_timed and isinstance(own, int) and small:
            given.setdefault("size", min(own, small))
        return description.values(given, self.file.source.macros)

    def program(self, contender: Contender, values: Values) -> Program:
        self.progress("Compiling")
        file = self.file
        if contender.path is not None:
            file = variant(source_at(contender.path), file.description)._replace(is_lone=file.is_lone)
        winner = self._winner() if contender == Contender() else None
        knobs = file.defaults | {name: int(value) for name, value in (winner or contender.knobs or {}).items()}
        names = {**file.source.macros, **knobs} | {name: values[name] for name in file.description.sizes}
        if isinstance(file.source, TritonSource):
            program: Program = TritonProgram(file, self.request, self.device, self._number, names)
        else:
            assert isinstance(self.device, GpuDevice)
            program = CompiledProgram(file, self.request, self.device, self._number, names)
        program.configuration, program.is_tuned = {**knobs} or None, winner is not None
        has_doubles = np.dtype(np.float64) in program.types.values()
        if self.request.format and has_doubles != (self._number is Format.FLOAT64):
            raise ValueError(
                f"--format {self._number} sets the dialect's `number`, and this kernel's arrays are of another type"
            )
        if contender.path is None:
            self.format = Format.FLOAT64 if has_doubles else Format.FLOAT32
        return program

    def pose(self, program: Program, values: Values, seed: int) -> Problem:
        self.progress("Making the data")
        return pose(self.description, values, program.types, {}, self.device.info, seed)

    def space(self) -> tuple[Key, list[Knobs]]:
        description, (source, *_) = self.description, self.file
        used = formulas.names_in([source.code, self._launch()])
        used |= LAUNCH_OPTIONS.keys() if isinstance(source, TritonSource) else set()
        if unused := description.tune.keys() - used:
            raise ValueError(
                f"{description.path}: [tune] has {min(unused)}, which the kernel and its launch do not use"
            )
        if (count := math.prod(map(len, description.tune.values()))) > MOST_CONFIGURATIONS:
            raise ValueError(
                f"{description.path}: [tune] has {count:,} combinations; the limit is {MOST_CONFIGURATIONS:,}"
            )
        combinations = dict.fromkeys([tuple(self.file.defaults.values()), *product(*description.tune.values())])
        default, *others = (dict(zip(description.tune, each, strict=True)) for each in combinations)
        allowed = (each for each in others if not description.broken_restriction({**self.values, **each}))
        return self._key(), [{**each} for each in (default, *allowed)]

    @contextmanager
    def running(self, program: Program) -> Iterator[None]:
        """Report device faults and timeouts as failures of the kernel."""
        usual, self.clock.timeout = self.clock.timeout, self.timeout
        try:
            yield
        except DeviceTimeoutError as error:
            remedy = "raise --timeout" if self.is_timed else "lower --size, since the interpreter is slow"
            raise KernelError(
                f"the kernel did not finish in {self.timeout:g} s: look for an endless loop or a barrier that some "
                f"threads miss, or {remedy}"
            ) from error
        except (KernelError, DeviceError) as error:
            # NVIDIA's OpenCL reports an out-of-bounds access as a lack of resources, or by a bare number.
            hint = STRAY_ACCESS if isinstance(error, DeviceError) and program.has_started else ""
            kind = KernelError if program.has_started else NotStartedError
            raise kind(f"{error}{hint}. {program.launch_note()}") from error
        finally:
            self.clock.timeout = usual

    def _launch(self) -> list[object]:
        """All that says how the source is launched."""
        description, request = self.description, self.request
        steps = [
            [step.kernel, step.grid, step.block, step.shared_bytes, sorted(step.arguments.items())]
            for step in description.steps
        ]
        given = [request.kernel, request.grid, request.block, request.shared_bytes]
        return [steps, sorted(description.scratch.items()), given]

    def _key(self) -> Key:
        sizes = {name: self.values[name] for name in self.description.sizes}
        classes = (f"{name} {size if size % 1 or size < 0 else size_class(int(size))}" for name, size in sizes.items())
        digest = hashlib.sha256(json.dumps([self.file.source.text, self._launch()]).encode()).hexdigest()[:16]
        return Key.on(self.device.info, self.description.operator, self._number, ", ".join(classes), digest)

    def _winner(self) -> Knobs | None:
        """The stored one, if launch.toml still allows it at these sizes."""
        tune = self.description.tune
        knobs = winners.configurations().get(self._key(), {}) if tune else {}
        if not knobs or knobs.keys() != tune.keys() or any(knobs[name] not in tune[name] for name in tune):
            return None
        names = {**self.values, **{name: int(value) for name, value in knobs.items()}}
        return None if self.description.broken_restriction(names) else knobs
