"""From a folder or a file to a compiled kernel with its launch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from smgp.hal.errors import DeviceError
from smgp.hal.formats import Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.gpu.runtime import Launch
from smgp.workbench import formulas, lone
from smgp.workbench.description import FILE_NAME, MAX_AXES, Description, load
from smgp.workbench.errors import KernelError
from smgp.workbench.request import Request
from smgp.workbench.source import Source

SUFFIXES = (".cl", ".cu", ".hip")
_MAX_AXIS = 2**31 - 1


class UserKernel:
    """Make it, then `compile`, `plan` and `launch` it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.source, description = _locate(Path(request.target), request)
        self.is_lone = description is None
        self.description = description or lone.description_for(
            self.source, self.source.kernel_named(request.kernel), request.operator
        )

    def compile(self, device: GpuDevice, format: Format) -> None:
        source, wanted = self.source, self._request.kernel or self.description.kernel
        try:
            # A file too broken to show its kernel still gets the compiler's view first.
            name = source.kernel_named(wanted) if source.kernels else None
            self._kernel = device.runtime.build(source.for_compiler(format), name or "none")
        except DeviceError as error:
            if source.kernels or source.path.name in str(error):
                raise KernelError(f"{source.path} does not compile:\n{_diagnostics(str(error))}") from error
        name = source.kernel_named(wanted)
        self._parameters = source.parameters(name, format)

        description = self.description
        own_names = {parameter.name: parameter.name for parameter in self._parameters}
        self._names = lone.match(description, self._parameters) if self.is_lone else own_names
        for parameter in self._parameters:
            kind, known = ("arrays", description.arrays) if parameter.is_array else ("sizes", description.sizes)
            if self._names.get(parameter.name) not in known:
                place = description.operator if self.is_lone else description.path
                raise KernelError(f"{name} takes {parameter.name}, but the {kind} of {place} are {', '.join(known)}")
        self.types = {self._names[each.name]: each.dtype for each in self._parameters if each.is_array}
        if unused := description.arrays.keys() - self.types.keys():
            raise KernelError(f"{description.path} has the array {min(unused)}, but {name} has no such parameter")

    def plan(self, values: Mapping[str, float]) -> None:
        request, description = self._request, self.description
        self.block = self._axes("block", request.block, description.block, values)
        grid = lone.usual_grid(description, self.block) if self.is_lone else description.grid
        self.grid = self._axes("grid", request.grid, grid, values)
        self._scalars = {}
        for name, dtype, is_array, _ in self._parameters:
            if not is_array:
                value = values[self._names[name]]
                if dtype.kind != "f" and (value % 1 or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max):
                    raise ValueError(f"{name} is {value}, which the kernel's {dtype} parameter cannot hold")
                self._scalars[name] = dtype.type(value)

    def launch(self, device: GpuDevice, handles: Mapping[str, int]) -> Launch:
        arguments: list[Any] = [
            device.memory(handles[self._names[name]]) if is_array else self._scalars[name]
            for name, _, is_array, _ in self._parameters
        ]
        axes = max(len(self.grid), len(self.block))
        return self._kernel((*self.grid, 1, 1)[:axes], (*self.block, 1, 1)[:axes], arguments)

    @property
    def threads(self) -> int:
        return math.prod(self.grid) * math.prod(self.block)

    def launch_note(self) -> str:
        shapes = " of ".join(" x ".join(map(str, axes)) for axes in (self.grid, self.block))
        is_guess = self.is_lone and not self._request.grid
        return f"It was launched as {shapes} threads" + ", a guess: give --grid and --block" * is_guess

    def _axes(
        self, key: str, given: str | None, default: list[formulas.Formula], values: Mapping[str, float]
    ) -> tuple[int, ...]:
        subject = f"--{key}" if given else self.description.where(key)
        # On the command line a size may also be spelled as the kernel spells it.
        names = {name: values[size] for name, size in self._names.items() if size in values} | dict(values)
        axes = tuple(formulas.count(axis, names, subject) for axis in (formulas.split(given) if given else default))
        if len(axes) > MAX_AXES or max(axes, default=math.inf) > _MAX_AXIS:
            raise ValueError(f"{subject} is {axes}; it can have {MAX_AXES} axes, each of up to {_MAX_AXIS:,}")
        return axes


def _locate(path: Path, request: Request) -> tuple[Source, Description | None]:
    if path.suffix.lower() in SUFFIXES and not path.is_dir():
        source, beside = Source(path), path.with_name(FILE_NAME)
        if request.operator or not beside.is_file():
            return source, None
        description = load(beside)
        if (beside.parent / description.source).resolve() == path.resolve():
            return source, description
        # Another file of the folder is a variant of its kernel if it names the same arrays.
        is_variant = any(description.arrays.keys() <= source.words_in(kernel) for kernel in source.kernels)
        return source, replace(description, kernel=None) if is_variant else None
    if path.is_dir() and not (path / FILE_NAME).is_file():
        raise ValueError(f"{path} has no {FILE_NAME}; name a kernel file in it, or make one with `smgp init`")
    if not path.is_dir() and path.suffix.lower() != ".toml":
        raise ValueError(f"{path} is not a folder from `smgp init`, a {FILE_NAME} or a {', '.join(SUFFIXES)} file")
    if request.operator:
        raise ValueError(f"--op is for a lone kernel file; {path} says itself what it computes")
    description = load(path / FILE_NAME if path.is_dir() else path)
    return Source(description.path.parent / description.source), description


def _diagnostics(message: str) -> str:
    """Without the calls, options and temporary files that pyopencl puts around them."""
    noise = "clBuildProgram failed", "Build on <", "(options:", "(source saved as"
    return "\n".join(line for line in message.splitlines() if line.strip() and not line.startswith(noise))
