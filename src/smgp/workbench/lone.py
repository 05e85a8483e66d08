"""A kernel file without a launch.toml. It uses the description of the built-in operation that it computes."""

from __future__ import annotations

import re
from dataclasses import replace

from smgp.workbench.description import OPERATORS, Description, template
from smgp.workbench.errors import KernelError
from smgp.workbench.formulas import Formula
from smgp.workbench.source import Parameter, Source

_NAMES = {
    "spmm": r"spmm",
    "conv2d": r"conv(?!ert)",
    "matmul_relu": r"(m(at(rix)?)?_?mul|gemm)_?relu",
    "matmul": r"m(at(rix)?)?_?mul|gemm",
    "vector_add": r"(vec(tor)?|\bv|\b)_?add",
    "relu": r"relu",
}
_DEFAULT_THREADS, _DEFAULT_TILE = 256, 16
# These values reduce a GEMM's alpha * A @ B + beta * C to A @ B.
_GEMM_SCALARS: dict[str, Formula] = {"alpha": 1, "beta": 0}


def description_for(source: Source, kernel: str, operator: str | None) -> Description:
    guesses = (op for name in (kernel, source.path.stem) for op in _NAMES if re.search(_NAMES[op], name, re.I))
    if (operator := operator or next(guesses, None)) is None:
        raise ValueError(
            f"{source.path}: to validate {kernel}, say what it computes. Either give --op ({', '.join(OPERATORS)}), or "
            "put a launch.toml and a reference.py beside it; `smgp init vector_add` writes a pair to start from"
        )
    description = template(operator)
    sizes = description.sizes | (_GEMM_SCALARS if operator.startswith("matmul") else {})
    if "N" in source.macros and all("*" in each or "[" in each for each in source.declared(kernel)):
        sizes["size"] = source.macros["N"]  # the kernel takes no size, so it works only at its own N
    return replace(description, sizes=sizes, block=_usual_block(source, operator), tune={}, restrictions=[])


def usual_grid(description: Description, block: tuple[int, ...]) -> list[Formula]:
    """A thread for each element of the output, with x along its rows."""
    (shape,) = description.outputs.values()
    threads = [" * ".join(map(str, shape))] if len(block) == 1 else [*shape[::-1], 1, 1]
    return [f"ceil({count} / {side})" for count, side in zip(threads, block, strict=False)]


def _usual_block(source: Source, operator: str) -> list[Formula]:
    if required := re.search(r"reqd_work_group_size\s*\(([^()]*?)(\s*,\s*1)*\s*\)", source.code):
        return list(required[1].split(","))
    named = [name for name in source.macros if re.fullmatch(r"TS|(TILE|BLOCK)(_?(SIZE|WIDTH|DIM))?", name, re.I)]
    if operator.startswith(("matmul", "spmm")) and re.search(r"(Idx\s*\.\s*y|_id\s*\(\s*1\s*\))", source.code):
        return [named[0] if named else _DEFAULT_TILE] * 2
    if operator.startswith("matmul") and named and named[0].upper().startswith("TILE"):
        return [f"{named[0]} * {named[0]}"]
    return [named[0] if named else _DEFAULT_THREADS]


def match(description: Description, parameters: list[Parameter]) -> dict[str, str]:
    """Map each parameter to an array or size of the description.

    The array that the kernel writes is the output. Inputs are matched by order, and sizes by name.
    """
    arrays = [parameter for parameter in parameters if parameter.is_array]
    if len(arrays) != len(description.arrays):
        raise KernelError(
            f"a kernel for {description.operator} takes {len(description.arrays)} arrays "
            f"({', '.join(description.arrays)}), and this one takes {len(arrays)}; for another form, write a "
            f"launch.toml (`smgp init {description.operator}` gives one)"
        )
    writable = [parameter for parameter in arrays if not parameter.is_const]
    outputs = writable if len(writable) == 1 else [parameter for parameter in writable if parameter.is_assigned]
    if len(outputs) == 1:
        arrays.sort(key=outputs.__contains__)
    names = dict(zip((parameter.name for parameter in arrays), description.arrays, strict=True))
    has_one_size = all(description.sizes.get(str(n)) == "size" for shape in description.arrays.values() for n in shape)
    for parameter in parameters:
        if parameter.is_array:
            continue
        if parameter.name.lower() in description.sizes:
            names[parameter.name] = parameter.name.lower()
        elif has_one_size and parameter.dtype.kind != "f":
            names[parameter.name] = "size"
    return names
