"""The arithmetic that a launch description may use in place of a number."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

Formula = str | int | float

_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # in floats, so that a huge one is an error and not a long wait
}
_COMPARISONS: dict[type, Callable[[float, float], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"ceil": math.ceil, "sqrt": math.sqrt, "min": min, "max": max}


def evaluate(formula: Formula, names: Mapping[str, float], subject: str) -> float:
    """Return a formula's value. `subject` names its place, for error messages."""
    try:
        value = _value(_parse(str(formula)), names)
        if math.isfinite(value):
            return value if value % 1 else int(value)
        raise ValueError("it is not finite")
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"{subject} is {formula!r}: {error}") from None


def count(formula: Formula, names: Mapping[str, float], subject: str) -> int:
    value = evaluate(formula, names, subject)
    if value < 1 or value % 1:
        hint = "; round it with ceil() or //" if value % 1 else ""
        raise ValueError(f"{subject} is {formula!r}, which is {value:g} and not a whole number from 1 up{hint}")
    return int(value)


def split(formulas: str) -> tuple[str, ...]:
    """Split a list of formulas at the commas outside brackets."""
    try:
        tree = _parse(formulas)
    except ValueError as error:
        raise ValueError(f"{formulas!r}: {error}; part the axes with commas") from None
    return tuple(map(ast.unparse, tree.elts if isinstance(tree, ast.Tuple) else [tree]))


def names_in(formulas: object) -> set[str]:
    """The words in a formula, or in any nesting of lists of them."""
    if isinstance(formulas, list | tuple):
        return set().union(*map(names_in, formulas))
    return set(re.findall(r"[A-Za-z_]\w*", str(formulas)))


@lru_cache(256)
def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        raise ValueError("that is not a formula") from None


def _value(node: ast.expr, names: Mapping[str, float]) -> float:
    match node:
        case ast.Constant(int() | float() as value):
            return value
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Name(name):
            raise ValueError(f"{name} is unknown; it can use {', '.join(names) or 'only numbers'}")
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, names)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
            sides = pairwise(_value(side, names) for side in (left, *others))
            return int(all(_COMPARISONS[type(op)](*pair) for op, pair in zip(ops, sides, strict=True)))
        case ast.BoolOp(op, parts):
            return int((all if isinstance(op, ast.And) else any)(_value(part, names) for part in parts))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            result: float = _FUNCTIONS[name](*(_value(argument, names) for argument in arguments))
            return result
    raise ValueError(
        f"a formula has numbers, names, + - * / // % **, comparisons with `and` and `or`, and {', '.join(_FUNCTIONS)}"
    )
