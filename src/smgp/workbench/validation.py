"""A problem's arrays on a device, laid out so that each usual mistake of a kernel shows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from smgp.hal.device import Device
from smgp.hal.formats import WORD_BYTES, Array, as_words
from smgp.workbench.errors import KernelError
from smgp.workbench.problem import Problem

# A NaN in either float format, so that reading it spoils the result. Each array adds its own number, because
# arithmetic passes a NaN's bits on, and one guard zone could be copied into another unseen.
_GUARD = 0x7FF8A000
_GUARD_WORDS, _SLOW_GUARD_WORDS = 1 << 16, 64
_CHUNK = 1 << 20
_ROUNDING = 2.0**-22


class Buffers:
    """A problem's arrays on the device, each followed by a guard zone. Outputs are prefilled with a sentinel value."""

    def __init__(self, device: Device, problem: Problem) -> None:
        self._device, self.problem = device, problem
        self._guard_words = _SLOW_GUARD_WORDS if device.info.lanes else _GUARD_WORDS
        self._fillers = {name: self._filler(name) for name in problem.expected if name not in problem.inputs}
        self._words: dict[str, int] = {}
        self.handles: dict[str, int] = {}
        for name in problem.inputs | problem.expected:
            filler = self._fillers.get(name)
            words = as_words(problem.inputs[name] if filler is None else np.full(problem.expected[name].size, filler))
            self._words[name] = len(words)
            handle = self.handles[name] = device.alloc(len(words) + self._guard_words)
            device.write(handle, 0, words)
            device.write(handle, len(words), np.full(self._guard_words, _GUARD + handle, np.uint32))

    def replace_inputs(self, problem: Problem) -> None:
        """Take other data of the same shapes. The outputs keep the last run's results."""
        self.problem = problem
        for name, values in problem.inputs.items():
            self._device.write(self.handles[name], 0, as_words(values))

    def check(self) -> None:
        """After one run, raise KernelError for a wrong output, a changed input or a write past an array's end."""
        problem = self.problem
        for name, handle in self.handles.items():
            guard = self._device.read(handle, self._words[name], self._guard_words)
            for word in np.flatnonzero(guard != _GUARD + handle)[:1]:
                each = problem.types[name].itemsize // WORD_BYTES
                length = self._words[name] // each
                raise KernelError(
                    f"{name}[{length + word // each}] was written, past the end of its {length:,} elements"
                )
        for name in problem.expected:
            self._check_output(name)
        for name, given in problem.inputs.items():
            if name not in problem.expected:
                for index in np.flatnonzero(self.read(name) != given.reshape(-1))[:1]:
                    raise KernelError(f"{_element(name, given, index)} was changed, but {name} is only an input")

    def whole_words(self, name: str) -> int:
        """The length of an array's buffer, with its guard zone."""
        return self._words[name] + self._guard_words

    def free(self) -> None:
        for handle in self.handles.values():
            self._device.free(handle)

    def read(self, name: str) -> Array:
        return self._device.read(self.handles[name], 0, self._words[name]).view(self.problem.types[name])

    def _filler(self, name: str) -> Any:
        """An output's sentinel. It is finite, to tell apart a kernel that adds to it, skips it or writes NaN."""
        expected, dtype = self.problem.expected[name], self.problem.types[name]
        if dtype.kind != "f":
            return dtype.type(0x5A5A5A5A)
        return dtype.type(np.ceil(3 * max(float(expected.max()), -float(expected.min()))) + 0.125)

    def _check_output(self, name: str) -> None:
        problem, stored = self.problem, self.read(name)
        expected, step = problem.expected[name].reshape(-1), 2.0 ** -problem.frac_bits[name]
        relative, absolute = 0.0, step if problem.frac_bits[name] else 0.0
        if stored.dtype.kind == "f":
            # After cancellation a small result keeps the error of its large terms, so add a bound from the RMS.
            relative = problem.roundings * float(np.finfo(stored.dtype).eps)
            absolute = relative * float(np.linalg.norm(expected)) / len(expected) ** 0.5
        first, wrong = 0, 0
        for start in range(0, len(stored), _CHUNK):
            got, wanted = stored[start : start + _CHUNK], expected[start : start + _CHUNK]
            with np.errstate(invalid="ignore"):
                allowed = absolute + relative * abs(wanted)
                right = abs(got * np.float64(step) - wanted) <= allowed if absolute else got == wanted
            first = first if wrong else start + int(right.argmin())
            wrong += len(right) - int(np.count_nonzero(right))
        if wrong:
            filler = self._fillers[name].item() * step if name in self._fillers else None
            finding = _explain(stored[first].item() * step, float(expected[first]), filler, absolute, relative)
            element = _element(name, problem.expected[name], first)
            raise KernelError(f"{element} {finding}. Wrong elements: {wrong:,} of {len(stored):,}")


def _explain(got: float, wanted: float, filler: float | None, absolute: float, relative: float) -> str:
    allowed = absolute + relative * abs(wanted)
    if got == filler:
        return f"was never written; it should be {wanted:.9g}"
    if filler is not None and abs(got - filler - wanted) <= allowed + (relative + _ROUNDING) * filler:
        return f"is {got:.9g}, not {wanted:.9g}: the kernel adds to what was there, which need not be 0"
    if math.isnan(got):
        return f"is NaN, not {wanted:.9g} (reading past the end of an input gives NaN here)"
    return f"is {got:.9g}, not {wanted:.9g}" + (f" (within {allowed:.1e})" if allowed else "")


def _element(name: str, array: Array, index: int) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(index, array.shape)))}]"
