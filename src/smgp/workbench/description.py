"""Reading `launch.toml`, which says what a kernel computes and how to launch it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from smgp.workbench import formulas
from smgp.workbench.formulas import Formula

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSIONS = 1, 2  # version 2 only adds optional keys
FILE_NAME = "launch.toml"
TEMPLATES = Path(__file__).with_name("templates")
OPERATORS = ("matmul", "matmul_relu", "vector_add", "spmm", "relu", "conv2d")
MAX_AXES = 3
ELEMENT_TYPES = ("float32", "float64", "int32", "int64", "uint32", "uint64")

Shapes = dict[str, list[Formula]]


@dataclass(frozen=True)
class Step:
    """One launch."""

    kernel: str | None
    grid: list[Formula]
    block: list[Formula]
    arguments: dict[str, Formula] = field(default_factory=dict)  # for parameters that are not found by name
    shared_bytes: Formula | None = None


@dataclass(frozen=True)
class Description:
    path: Path
    operator: str
    source: str
    reference: str
    grid: list[Formula]
    flops: Formula
    sizes: dict[str, Formula]
    outputs: Shapes
    inputs: Shapes = field(default_factory=dict)
    block: list[Formula] = field(default_factory=list)  # Triton has none
    kernel: str | None = None
    bytes: Formula | None = None
    roundings: Formula = 1000
    shared_bytes: Formula | None = None
    arguments: dict[str, Formula] = field(default_factory=dict)
    before: list[dict[str, Any]] = field(default_factory=list)
    scratch: Shapes = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    tune: dict[str, list[int]] = field(default_factory=dict)
    restrictions: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        main = Step(self.kernel, self.grid, self.block, self.arguments, self.shared_bytes)
        return [*(Step(**step) for step in self.before), main]

    @property
    def arrays(self) -> Shapes:
        return self.inputs | self.outputs

    def values(self, given: Mapping[str, Formula], macros: Mapping[str, int]) -> dict[str, float]:
        """Evaluate the sizes in order, with those in `given` overriding. Each may use macros and earlier sizes."""
        given = {name if name in self.sizes else name.lower(): formula for name, formula in given.items()}
        if unknown := given.keys() - self.sizes.keys():
            raise ValueError(f"--size: {self.operator} has no size {min(unknown)!r}; it has {', '.join(self.sizes)}")
        values: dict[str, float] = dict(macros)
        for name, formula in (self.sizes | given).items():
            subject = f"--size {name}" if name in given else self.where(f"sizes.{name}")
            values[name] = formulas.evaluate(formula, values, subject)
        return values

    def broken_restriction(self, names: Mapping[str, float]) -> str | None:
        where = self.where("a restriction")
        return next((each for each in self.restrictions if not formulas.evaluate(each, names, where)), None)

    def where(self, key: str) -> str:
        """Name a key for an error message: by its file, or by its operation if the file is a built-in template."""
        return f"{self.operator}: {key}" if TEMPLATES in self.path.parents else f"{self.path}: {key}"


def template(operator: str) -> Description:
    if operator not in OPERATORS:
        raise ValueError(f"there is no operation {operator!r}; there are {', '.join(OPERATORS)}")
    return load(TEMPLATES / operator / FILE_NAME)


def load(path: Path) -> Description:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    if (version := table.pop("version", None)) not in FORMAT_VERSIONS:
        found = "has no version before its first table" if version is None else f"is of version {version!r}"
        raise ValueError(f"{path} {found}; this release reads `version = 1` and `version = 2`")
    is_triton = str(table.get("source")).lower().endswith(".py")
    _check_keys(str(path), table, _KEYS, [key for key in _REQUIRED if not (is_triton and key == "block")])
    for step in table.get("before", ()):
        _check_keys(f"{path}, [[before]]", step, {key: _KEYS[key] for key in _STEP_KEYS}, _STEP_KEYS[:3])
    if unsuited := table.keys() & (("block", "shared_bytes", "before", "scratch") if is_triton else ("types",)):
        raise ValueError(f"{path}: {min(unsuited)} is {'not' if is_triton else 'only'} for Triton kernels")
    description = Description(path, **table)
    if not description.outputs:
        raise ValueError(f"{path}: [outputs] is empty, so there would be nothing to validate")
    kinds: dict[str, Mapping[str, object]] = {"tuned": description.tune}
    kinds |= {"a size": description.sizes, "an array": description.arrays, "scratch": description.scratch}
    for (first, names), (second, others) in combinations(kinds.items(), 2):
        if both := set(names) & set(others):
            raise ValueError(f"{path}: {min(both)} is both {first} and {second}")
    if unknown := description.types.keys() - description.arrays.keys():
        raise ValueError(f"{path}: [types] has {min(unknown)}, which is no input or output")
    amounts = description.flops, description.bytes, description.roundings
    problem = [*description.sizes.values(), *description.arrays.values(), *amounts]
    if tuned := description.tune.keys() & formulas.names_in(problem):
        raise ValueError(f"{path}: {min(tuned)} is tuned, so the sizes, arrays and amounts must not depend on it")
    for name, shape in description.inputs.items():
        if description.outputs.get(name, shape) != shape:
            raise ValueError(f"{path}: {name} has one shape as an input and another as an output")
    return description


def _check_keys(place: str, table: Mapping[str, Any], rules: Mapping[str, _Rule], required: Sequence[str]) -> None:
    for key, value in table.items():
        if key not in rules:
            raise ValueError(f"{place}: {key!r} is no key of a launch description; there are {', '.join(rules)}")
        is_valid, kind = rules[key]
        if not is_valid(value):
            raise ValueError(f"{place}: {key} must be {kind}, not {value!r}")
    if missing := [key for key in required if key not in table]:
        raise ValueError(f"{place} lacks {', '.join(missing)}; plain keys must stand before the first [table]")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def _is_formula(value: Any) -> bool:
    return type(value) in (str, int, float)


def _is_shape(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(map(_is_formula, value))


def _list_of(kind: type) -> Callable[[Any], bool]:
    return lambda items: isinstance(items, list) and all(type(item) is kind for item in items)


def _table_of(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda table: isinstance(table, dict) and all(map(is_valid, table.values()))


_Rule = tuple[Callable[[Any], bool], str]
_TEXT: _Rule = (lambda value: isinstance(value, str), "text in quotes")
_FORMULA: _Rule = (_is_formula, "a number, or a formula in quotes")
_AXES: _Rule = (
    lambda value: _is_shape(value) and len(value) <= MAX_AXES,
    'a list of 1 to 3 axes, such as ["n // 256"]',
)
_SHAPES: _Rule = (_table_of(_is_shape), 'a table of shapes, such as a = ["m", "k"]')
_KEYS = {
    **dict.fromkeys(("operator", "source", "kernel", "reference"), _TEXT),
    **dict.fromkeys(("grid", "block"), _AXES),
    **dict.fromkeys(("flops", "bytes", "roundings", "shared_bytes"), _FORMULA),
    **dict.fromkeys(("sizes", "arguments"), (_table_of(_is_formula), "a table of numbers and formulas")),
    **dict.fromkeys(("inputs", "outputs", "scratch"), _SHAPES),
    "types": (_table_of(lambda name: name in ELEMENT_TYPES), f"a table of types out of {', '.join(ELEMENT_TYPES)}"),
    "tune": (
        _table_of(lambda values: _list_of(int)(values) and len(values) > 0),
        "a table of lists of integers, such as TILE = [16, 32]",
    ),
    "restrictions": (_list_of(str), 'a list of comparisons, such as ["TILE % SIDE == 0"]'),
    "before": (_list_of(dict), "written as [[before]]"),
}
_REQUIRED = ("operator", "source", "reference", "grid", "block", "flops", "sizes", "outputs")
_STEP_KEYS = ("kernel", "grid", "block", "arguments", "shared_bytes")
