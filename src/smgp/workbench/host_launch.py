"""How a CUDA file's own host code launches its kernel, as formulas of our sizes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from smgp.workbench import formulas
from smgp.workbench.source import BRACKETS, TYPES, Source, split_list

_DEEPEST = 8  # the longest chain of variables defined by other variables that is followed


class HostLaunch(NamedTuple):
    """Each is None if there is no `<<<grid, block>>>` call, or if it takes more than arithmetic to work out."""

    grid: list[str] | None = None
    block: list[str] | None = None
    shared_bytes: str | None = None


class HostCode:
    """The file's first launch of a kernel."""

    def __init__(self, source: Source, kernel: str) -> None:
        self._macros = source.macros
        # C's / on integers is Python's //.
        code = re.sub(r"/(?! ?\d+\.)", "//", " ".join(source.code.split()))
        self._code = re.sub(r"\bsizeof ?\( ?([\w ]+?) ?\)", _size_of, code)
        call = re.search(rf"\b{kernel} ?(?:<([^<>;]*)> ?)?<<<(.*?)>>> ?({BRACKETS})", self._code)
        parts = (call[1] or "", call[2], call[3][1:-1]) if call else ("", "", "")
        self._template, self._shape, self._arguments = map(split_list, parts)
        self._sizes: dict[str, str] = {}

    def template_arguments(self) -> list[str]:
        try:
            return [self._expanded(argument) for argument in self._template]
        except ValueError:
            return []

    def launch(self, passed: Sequence[str], values: Mapping[str, float]) -> HostLaunch:
        """`passed` has the description's name for each parameter of the kernel."""
        self._sizes = {theirs: ours for theirs, ours in zip(self._arguments, passed, strict=False) if ours in values}

        def read(position: int) -> list[str] | None:
            try:
                found = self._axes(self._shape[position])
                for axis in found:
                    (formulas.count if position < 2 else formulas.evaluate)(axis, values, "an axis")
            except (ValueError, IndexError):
                return None
            return found

        block, shared = read(1), ["0"] if len(self._shape) == 2 else read(2)
        return HostLaunch(block and read(0), block, shared[0] if shared else None)

    def _axes(self, text: str, depth: int = 0) -> list[str]:
        declared = re.search(rf"\b{text}(?: ?= ?dim3)? ?({BRACKETS})", self._code) if text.isidentifier() else None
        inner = declared[1] if declared else text.removeprefix("dim3")
        return [self._expanded(axis, depth) for axis in formulas.split(inner)]

    def _expanded(self, text: str, depth: int = 0) -> str:
        if depth > _DEEPEST:
            raise ValueError("it is defined by itself")

        def meaning(match: re.Match[str]) -> str:
            name, axis = match.groups()
            if axis:
                return f"({[*self._axes(name, depth + 1), 1, 1]['xyz'.index(axis)]})"
            if name in self._sizes or name in self._macros:
                return self._sizes.get(name, name)
            assigned = re.search(rf"\b{name} ?= ?((?:{BRACKETS}|[^;,()])+)", self._code)
            return f"({self._expanded(assigned[1], depth + 1)})" if assigned else name

        return re.sub(r"\b([A-Za-z_]\w*)(?:\.([xyz])\b)?", meaning, text)


def _size_of(match: re.Match[str]) -> str:
    return str(TYPES[match[1]].itemsize) if match[1] in TYPES else match[0]
