"""`smgp policy explain`."""

from __future__ import annotations

import math
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view

from smgp.cli.decisions import facts_of, number
from smgp.cli.output import Activity, Report, table
from smgp.executors.dispatch import decisions, devices, identity, policy, settings
from smgp.executors.dispatch.calls import Reader
from smgp.executors.dispatch.decisions import Decision
from smgp.executors.dispatch.decorator import Dispatcher
from smgp.executors.dispatch.operations import Operation, Shape, operation_named
from smgp.executors.dispatch.trial import require_room
from smgp.hal.formats import Array

_SHAPE = re.compile(r"\d+([x,]\d+)*")


class Request(NamedTuple):
    operation: str
    shapes: list[str]
    dtype: str
    function: str | None
    row_entries: int
    options: dict[str, int | None]  # of the operation
    settings: dict[str, Any]


def product(a: Any, b: Array) -> Any:
    return a @ b


def relu(x: Array) -> Any:
    return np.maximum(x, 0)


def matmul_relu(a: Array, b: Array) -> Any:
    return relu(a @ b)


def conv2d(x: Array, weights: Array, stride: int = 1, padding: int = 0) -> Any:
    padded = np.pad(x, ((0, 0), (0, 0), (padding, padding), (padding, padding)))
    windows = sliding_window_view(padded, weights.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.stack([np.tensordot(weights, image, ((1, 2, 3), (0, 3, 4))) for image in windows])


def conv2d_relu(x: Array, weights: Array, stride: int = 1, padding: int = 0) -> Any:
    return relu(conv2d(x, weights, stride, padding))


_PLAIN: dict[str, Callable[..., Any]] = {
    "matmul": product,
    "matmul_relu": matmul_relu,
    "spmm": product,
    "relu": relu,
    "conv2d": conv2d,
    "conv2d_relu": conv2d_relu,
}


def run(request: Request, with_spread: bool) -> Report:
    operation = operation_named(request.operation)
    function = _PLAIN[operation.name] if request.function is None else _imported(request.function)
    given = settings.checked(**request.settings)
    if isinstance(dispatcher := getattr(getattr(function, "explain", None), "__self__", None), Dispatcher):
        function, given = dispatcher.function, dispatcher.given | given
    chosen = settings.resolve(given)
    devices.check_names(chosen.prefer)
    operation.check_format(chosen.format)
    options = {name: value for name, value in request.options.items() if value is not None}
    call = Reader(operation, function).read(_arrays(operation, request, options), options)

    stored = [decision for decision in decisions.load() if decision.problem == call.problem]
    with Activity("Trying the candidates"):
        fresh = policy.decide(function, identity.state_of(operation, function), call, chosen, floor_ms=0)
    cached = [facts_of(decision) | {"same_choice": decision.device == fresh.device} for decision in stored]
    facts: dict[str, Any] = facts_of(fresh) | {"parameters": chosen._asdict(), "cached": cached}
    return Report(facts, _lines(fresh, facts["candidates"], stored, with_spread))


def _lines(fresh: Decision, candidates: list[dict[str, Any]], stored: list[Decision], with_spread: bool) -> list[str]:
    figures = ["median", "mean", "min", "max", "std"] if with_spread else ["median"]
    rows = [(c["name"], c["status"], *(number(c[f"{name}_ms"]) for name in figures), c["note"]) for c in candidates]
    comparisons = [
        f"Cached for {old.function} by {old.policy}: {old.device}"
        + (", the same" if old.device == fresh.device else f", which DIFFERS from the fresh {fresh.device}")
        for old in stored
    ]
    return [
        f"{fresh.operation} of {fresh.dtype} in the class {fresh.shape_class}, for {fresh.function}",
        *table([("candidate", "status", *(f"{name} ms" for name in figures), ""), *rows]),
        f"Choice by {fresh.policy}: {fresh.device}, because {fresh.reason}",
        *(comparisons or ["Cached: nothing for this class"]),
    ]


def _imported(name: str) -> Callable[..., Any]:
    sys.path.insert(0, str(Path.cwd()))
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:  # the user's module can raise anything
        raise ValueError(f"--function {name} cannot be imported as MODULE:NAME: {error!r}") from error
    if not callable(function):
        raise ValueError(f"--function {name} is not a function")
    return function


def _arrays(operation: Operation, request: Request, options: dict[str, int]) -> tuple[Any, ...]:
    """Placeholder arrays of the requested shapes. Their values are never read, and take no memory."""
    if len(request.shapes) != operation.arity:
        raise ValueError(f"{operation.name} needs --arg-shape {('once', 'twice')[operation.arity - 1]}")
    if (dtype := request.dtype.lower()) not in ("float32", "float64"):
        raise ValueError(f"--dtype must be float32 or float64, not {request.dtype}; others stay with the function")
    if options and not operation.options:
        raise ValueError(f"{operation.name} has no --{min(options)}")
    shapes = [_shape(text) for text in request.shapes]
    counts = [math.prod(shape) for shape in (*shapes, operation.result_shape(shapes, options))]
    if operation.takes_sparse:
        (rows, cols), row_entries = shapes[0], min(request.row_entries, shapes[0][1])
        counts[0] = rows * row_entries
    require_room(sum(counts))
    dense = [np.broadcast_to(np.zeros((), dtype), shape) for shape in shapes[operation.takes_sparse :]]
    if not operation.takes_sparse:
        return tuple(dense)
    columns = np.random.default_rng(0).integers(max(cols, 1), size=rows * row_entries)
    return sp.csr_array(
        (np.ones(len(columns), dtype), columns, np.arange(rows + 1) * row_entries), (rows, cols)
    ), *dense


def _shape(text: str) -> Shape:
    sizes = text.lower().replace(" ", "").replace("\N{MULTIPLICATION SIGN}", "x").strip("()")
    if not _SHAPE.fullmatch(sizes):
        raise ValueError(f"--arg-shape must be sizes joined by x, such as 512x512, not {text!r}")
    return tuple(map(int, re.split("[x,]", sizes)))
