"""Compiling and launching a user's kernels in CUDA C++, OpenCL C or the portable dialect."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from smgp.hal.errors import DeviceError
from smgp.hal.formats import Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.gpu.runtimes.base import Kernel, Launch
from smgp.workbench import formulas, lone
from smgp.workbench.clocks import Work
from smgp.workbench.compiling import complaints, for_compiler
from smgp.workbench.description import Step
from smgp.workbench.errors import KernelError, NotStartedError
from smgp.workbench.host_launch import HostCode, HostLaunch
from smgp.workbench.locating import KernelFile
from smgp.workbench.programs import Program
from smgp.workbench.request import Request
from smgp.workbench.roofline import Shape
from smgp.workbench.source import Parameter, Source, split_list
from smgp.workbench.validation import Buffers

_MOST_SHARED_BYTES = 1 << 20


class _Planned(NamedTuple):
    kernel: Kernel
    shape: Shape
    arguments: list[Any]  # an array's name, None for a null pointer, or a NumPy scalar


class CompiledProgram(Program):
    def __init__(
        self, file: KernelFile, request: Request, device: GpuDevice, format: Format, names: Mapping[str, float]
    ) -> None:
        assert isinstance(file.source, Source)
        super().__init__(file.description, names)
        self._source = file.source.with_macros({name: int(names[name]) for name in file.description.tune})
        self._is_lone, self._device, self._format = file.is_lone, device, format
        self.types = {}
        *earlier, last = file.description.steps
        self._steps = [self._plan(step, Request(request.target)) for step in earlier]
        self._steps.append(self._plan(replace(last, kernel=request.kernel or last.kernel), request))
        self.shape = self._steps[-1].shape
        if unused := (file.description.arrays.keys() | file.description.scratch.keys()) - self.types.keys():
            name = self._source.kernel_named(request.kernel or last.kernel)
            raise KernelError(f"{file.description.path} has the array {min(unused)}, but {name} has no such parameter")
        self._scratch = {name: self._allocate(name, shape) for name, shape in file.description.scratch.items()}

    def on(self, buffers: Buffers) -> Work:
        memory = {name: self._device.memory(handle) for name, handle in buffers.handles.items()} | self._scratch
        launches: list[Launch] = []

        def work() -> None:
            for launch in launches:
                launch()
            for kernel, (grid, block, _), arguments in self._steps[len(launches) :]:
                axes = max(len(grid), len(block))
                given = [memory[each] if isinstance(each, str) else each for each in arguments]
                launches.append(kernel((*grid, 1, 1)[:axes], (*block, 1, 1)[:axes], given))
                self.has_started = True

        return work

    def launch_note(self) -> str:
        hint = " (a guess: if that is wrong, give --op, --grid and --block)"
        return super().launch_note() + (hint if self._is_guess else "")

    def _plan(self, step: Step, request: Request) -> _Planned:
        source, description = self._source, self._description
        if not source.kernels:
            self._compile("none", 0)  # the compiler's message explains a broken file better than ours
        name = source.kernel_named(step.kernel)
        host = HostCode(source, name)
        instance, aliases = self._instance(name, step.kernel or "", host)
        kernel = self._compile(instance, 0)
        absent = [parameter for parameter, argument in step.arguments.items() if argument == 0]
        parameters = source.parameters(name, self._format, aliases, absent)
        if unknown := step.arguments.keys() - {parameter.name for parameter in parameters}:
            raise KernelError(f"{description.path} has an argument {min(unknown)}, but {name} has no such parameter")
        by_name = {parameter.name: parameter.name for parameter in parameters} | step.arguments
        passed: Mapping[str, formulas.Formula] = lone.match(description, parameters) if self._is_lone else by_name
        arguments = [
            self._argument(name, each, passed.get(each.name), each.name in step.arguments) for each in parameters
        ]

        own = HostLaunch()
        if self._is_lone:
            own = host.launch([str(passed[each.name]) for each in parameters], self._names)
            own = own._replace(grid=None, block=None) if request.block else own
            # On the command line a size may also go by the name of the kernel's parameter.
            self._names = {key: self._names[size] for key, size in passed.items() if size in self._names} | self._names
        block = self._axes("block", request.block, own.block or step.block)
        grid = own.grid or (lone.usual_grid(description, block) if self._is_lone else step.grid)
        self._is_guess = self._is_lone and not (own.grid or request.grid)
        if shared_bytes := self._shared_bytes(request.shared_bytes, own.shared_bytes or step.shared_bytes):
            kernel = self._compile(instance, shared_bytes)
        return _Planned(
            kernel, Shape(self._axes("grid", request.grid, grid), block, source.uses_shared_memory), arguments
        )

    def _compile(self, name: str, shared_bytes: int) -> Kernel:
        source, format = self._source, self._format
        try:
            return self._device.runtime.build(for_compiler(source, format), name, shared_bytes)
        except DeviceError as error:
            if shared_bytes:
                raise NotStartedError(f"{name} cannot have {shared_bytes:,} bytes of shared memory: {error}") from error
            found = complaints(source, format, str(error))
            if not source.kernels and source.path.name not in found:
                source.kernel_named(None)
            raise NotStartedError(f"{source.path} does not compile:\n{found}") from error

    def _instance(self, name: str, asked: str, host: HostCode) -> tuple[str, dict[str, str]]:
        """The name with its template arguments worked out, and the types among them. The numbers become names."""
        parameters, listed = self._source.template_parameters(name), re.search(r"<(.*)>", asked)
        given = split_list(listed[1]) if listed else host.template_arguments()
        texts = [*given, *(parameter.default for parameter in parameters[len(given) :])]
        if len(texts) != len(parameters) or not all(texts):
            form = f"{name}<{', '.join(parameter.name for parameter in parameters)}>" if parameters else name
            raise KernelError(
                f"{self._source.path}: the kernel is {form}; name it with a value for each template parameter, "
                "in --kernel or as `kernel` in launch.toml"
            )
        arguments = {}
        for parameter, text in zip(parameters, texts, strict=True):
            if not parameter.is_type and text not in ("true", "false"):
                value = formulas.evaluate(text, self._names, f"{name}'s template argument {parameter.name}")
                self._names.setdefault(parameter.name, value)
                text = str(value)
            arguments[parameter.name] = text
        aliases = {parameter.name: arguments[parameter.name] for parameter in parameters if parameter.is_type}
        return f"{name}<{', '.join(arguments.values())}>" if parameters else name, aliases

    def _argument(self, kernel: str, parameter: Parameter, passed: formulas.Formula | None, is_stated: bool) -> Any:
        description, (name, dtype, is_array, *_) = self._description, parameter
        if is_array and is_stated and passed == 0:
            return None
        arrays = description.arrays | description.scratch
        kind, known = ("arrays", arrays) if is_array else ("sizes", description.sizes | description.tune)
        if passed not in known and (is_array or not is_stated):
            place = description.operator if self._is_lone else description.path
            raise KernelError(f"{kernel} takes {passed or name}, but the {kind} of {place} are {', '.join(known)}")
        assert passed is not None
        if is_array:
            if self.types.setdefault(str(passed), dtype) != dtype:
                raise KernelError(f"{passed} is passed both as {self.types[str(passed)]} and as {dtype}")
            return passed
        # A size's name, such as lambda, need not be fit for a formula.
        subject = description.where(f"arguments.{name}")
        value = formulas.evaluate(passed, self._names, subject) if is_stated else self._names[str(passed)]
        if dtype.kind != "f" and (value % 1 or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max):
            raise ValueError(f"{name} is {value}, which the kernel's {dtype} parameter cannot hold")
        return dtype.type(value)

    def _shared_bytes(self, given: str | None, default: formulas.Formula | None) -> int:
        if (formula := given or default) is None:
            if re.search(r"\bextern\s+__shared__", self._source.code):
                raise KernelError(
                    f"{self._source.path} has `extern __shared__`; give its size with --shared-bytes, or as "
                    "`shared_bytes` in launch.toml"
                )
            return 0
        subject = "--shared-bytes" if given else self._description.where("shared_bytes")
        if (size := formulas.evaluate(formula, self._names, subject)) % 1 or not 0 <= size <= _MOST_SHARED_BYTES:
            raise ValueError(f"{subject} is {size}, and not a whole number from 0 to {_MOST_SHARED_BYTES:,}")
        return int(size)

    def _allocate(self, name: str, shape: list[formulas.Formula]) -> Any:
        subject = self._description.where(f"an axis of {name}")
        count = math.prod(formulas.count(axis, self._names, subject) for axis in shape)
        return self._device.runtime.allocate(count * self.types.pop(name).itemsize, True)
