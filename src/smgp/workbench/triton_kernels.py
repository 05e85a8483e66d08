"""Launching a user's Triton kernel: on a GPU, or in Triton's interpreter."""

from __future__ import annotations

import importlib
import os
import runpy
import threading
import traceback
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

from smgp.hal.device import Device
from smgp.hal.errors import DeviceTimeoutError
from smgp.hal.formats import WORD_BYTES, Format
from smgp.hal.gpu.device import GpuDevice
from smgp.workbench import formulas
from smgp.workbench.clocks import Work
from smgp.workbench.errors import KernelError, NotStartedError
from smgp.workbench.locating import KernelFile
from smgp.workbench.programs import Program
from smgp.workbench.request import Request
from smgp.workbench.roofline import Shape
from smgp.workbench.triton_source import LAUNCH_OPTIONS, TritonSource
from smgp.workbench.validation import Buffers

_WARP = 32


class TritonProgram(Program):
    def __init__(
        self, file: KernelFile, request: Request, device: Device, format: Format, names: Mapping[str, float]
    ) -> None:
        source, description, _ = file
        assert isinstance(source, TritonSource)
        if request.block or request.shared_bytes:
            raise ValueError(
                "--block and --shared-bytes are not for Triton kernels, whose groups follow from num_warps"
            )
        super().__init__(description, names)
        self._path, self._device, self._seconds = source.path, device, request.timeout
        name = source.kernel_named(request.kernel or description.kernel)
        self._torch = _import_triton(is_interpreted=not isinstance(device, GpuDevice))
        with self._blamed(NotStartedError, "does not compile"):
            self._kernel = runpy.run_path(str(source.path), run_name="kernel")[name]

        parameters = source.parameters(name)
        if unknown := description.arguments.keys() - parameters.keys() - LAUNCH_OPTIONS.keys():
            raise KernelError(f"{description.path} has an argument {min(unknown)}, but {name} has no such parameter")
        known = description.arrays | description.sizes | description.tune
        passed = {each: each for each in (*parameters, *LAUNCH_OPTIONS) if each in known} | description.arguments
        if missing := [each for each, has_default in parameters.items() if each not in passed and not has_default]:
            raise KernelError(f"{name} takes {missing[0]}, but {description.path} has only {', '.join(known)}")
        self._arrays = {each: str(array) for each, array in passed.items() if array in description.arrays}
        if unused := description.arrays.keys() - set(self._arrays.values()):
            raise KernelError(f"{description.path} has the array {min(unused)}, but {name} has no such parameter")
        self._scalars = {
            each: formulas.evaluate(formula, names, description.where(f"arguments.{each}"))
            for each, formula in passed.items()
            if each not in self._arrays
        }
        self._names |= self._scalars
        self.types = {array: np.dtype(description.types.get(array, format.storage)) for array in description.arrays}
        threads = int(self._names["num_warps"]) * _WARP
        self._grid = self._axes("grid", request.grid, description.grid)
        self.shape = Shape(self._grid, (threads,), uses_shared_memory=True)

    def on(self, buffers: Buffers) -> Work:
        if isinstance(self._device, GpuDevice):
            return self._on_gpu(self._device, buffers)
        return lambda: self._interpret(buffers)

    def _on_gpu(self, device: GpuDevice, buffers: Buffers) -> Work:
        cupy, torch = importlib.import_module("cupy"), self._torch
        if not torch.cuda.is_available():
            raise ValueError("Triton needs a PyTorch that was built for this GPU; or use --device interpreter")
        tensors = {}
        for name, handle in buffers.handles.items():
            count = buffers.whole_words(name) * WORD_BYTES // self.types[name].itemsize
            tensors[name] = torch.from_dlpack(cupy.ndarray((count,), self.types[name], device.memory(handle)))
        # Our events time our own stream, so Triton must launch there.
        place = next(iter(tensors.values())).device
        stream = torch.cuda.ExternalStream(device.runtime.stream.ptr, place)  # type: ignore[attr-defined]

        def work() -> None:
            kind = KernelError if self.has_started else NotStartedError
            with torch.cuda.device(place), torch.cuda.stream(stream), self._blamed(kind, "does not compile or launch"):
                self._launch(tensors)
            self.has_started = True

        return work

    def _interpret(self, buffers: Buffers) -> None:
        device, done = self._device, Future[None]()
        words = {name: device.read(handle, 0, buffers.whole_words(name)) for name, handle in buffers.handles.items()}
        tensors = {name: self._torch.from_numpy(each.view(self.types[name])) for name, each in words.items()}

        def launch() -> None:
            try:
                with np.errstate(all="ignore"):
                    self._launch(tensors)
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        # In a thread that can be left behind, since the kernel may never end.
        self.has_started = True
        threading.Thread(target=launch, daemon=True).start()
        if not wait([done], self._seconds).done:
            raise DeviceTimeoutError("the interpreter did not finish")
        with self._blamed(KernelError, "fails in Triton's interpreter"):
            done.result()
        for name, handle in buffers.handles.items():
            device.write(handle, 0, words[name])

    def _launch(self, tensors: Mapping[str, Any]) -> None:
        self._kernel[self._grid](**{each: tensors[name] for each, name in self._arrays.items()}, **self._scalars)

    @contextmanager
    def _blamed(self, kind: type[KernelError], failure: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            causes = [each for each in (error, error.__cause__) if each is not None]
            frames = [frame for cause in causes for frame in traceback.extract_tb(cause.__traceback__)]
            lines = [f", line {frame.lineno}," for frame in frames if frame.filename == str(self._path)]
            detail = error if str(causes[-1]) in str(error) else f"{error}\n{causes[-1]}"
            raise kind(f"{self._path}{''.join(lines[-1:])} {failure}: {type(error).__name__}: {detail}") from error


def _import_triton(is_interpreted: bool) -> Any:
    """Returns PyTorch, which Triton runs on. Triton reads the variable as it is imported."""
    os.environ["TRITON_INTERPRET"] = str(int(is_interpreted))
    try:
        torch = importlib.import_module("torch")
        version = importlib.import_module("triton").__version__
    except ImportError as error:
        raise ValueError(f"Triton kernels need SMGPU's `triton` extra ({error})") from None
    if is_interpreted and _release(version) < (3, 7) and _release(np.__version__) >= (2, 4):
        raise ValueError(f"the interpreter of Triton {version} fails with NumPy {np.__version__}; install Triton 3.7")
    return torch


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
