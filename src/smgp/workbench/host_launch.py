"""The grid and block that a CUDA file's own host code gives its kernel, as formulas of our sizes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from smgp.workbench import formulas
from smgp.workbench.source import BRACKETS, Source

_DEEPEST = 8  # of variables that are defined by others


def host_launch(
    source: Source, kernel: str, passed: Sequence[str], values: Mapping[str, float]
) -> tuple[list[str], list[str]] | None:
    """`passed` is our name for each parameter. None if there is no launch, or it needs more than arithmetic."""
    # C divides whole numbers as Python does with two strokes.
    code = " ".join(source.code.replace("/", "//").split())
    if not (call := re.search(rf"\b{kernel} ?<<<(.*?)>>> ?({BRACKETS})", code)):
        return None

    def axes(text: str, depth: int = 0) -> list[str]:
        declared = re.search(rf"\b{text}(?: ?= ?dim3)? ?({BRACKETS})", code) if text.isidentifier() else None
        inner = declared[1] if declared else text.removeprefix("dim3")
        return [expanded(axis, depth) for axis in formulas.split(inner)]

    def expanded(text: str, depth: int) -> str:
        if depth > _DEEPEST:
            raise ValueError("it is defined by itself")

        def meaning(match: re.Match[str]) -> str:
            name, axis = match.groups()
            if axis:
                return f"({[*axes(name, depth + 1), 1, 1]['xyz'.index(axis)]})"
            if name in sizes or name in source.macros:
                return sizes.get(name, name)
            assigned = re.search(rf"\b{name} ?= ?((?:{BRACKETS}|[^;,()])+)", code)
            return f"({expanded(assigned[1], depth + 1)})" if assigned else name

        return re.sub(r"\b([A-Za-z_]\w*)(?:\.([xyz])\b)?", meaning, text)

    try:
        arguments = map(str.strip, call[2][1:-1].split(","))
        sizes = {theirs: ours for theirs, ours in zip(arguments, passed, strict=True) if ours in values}
        grid, block = map(axes, formulas.split(call[1])[:2])
        for axis in (*grid, *block):
            formulas.count(axis, values, "an axis")
    except ValueError:
        return None
    return grid, block
