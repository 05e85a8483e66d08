"""The `optimize` decorator, which routes each call to a device or to the function itself."""

from __future__ import annotations

import functools
import inspect
import logging
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from smgp.executors.dispatch import decisions, devices, identity, policy, running, settings
from smgp.executors.dispatch.calls import Call, Problem, Reader
from smgp.executors.dispatch.decisions import Decision
from smgp.executors.dispatch.identity import State
from smgp.executors.dispatch.libraries import library_of
from smgp.executors.dispatch.operations import Operation, operation_named
from smgp.executors.dispatch.settings import FUNCTION, Settings
from smgp.hal.formats import Format

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_REMEMBERED = 4096
_MOST_STATES = 16  # for one shape class; checking a new state costs more than calling the function

_log = logging.getLogger("smgp")
# One decision at a time, or timings would disturb each other. Other threads call the function instead of waiting,
# since the function under test may be waiting for them.
_deciding = threading.Lock()
_BUSY = Decision(FUNCTION, "another decision is being made")


def optimize(
    operation: str,
    *,
    policy: str | None = None,
    prefer: str | Iterable[str] | None = None,
    format: str | None = None,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorate a function so that it runs on a device that gives the same answers sooner.

    At the first call with arrays of a new size, the function and each device are compared and timed on random data.
    The choice is stored for later runs. So the function must have no side effects, and work for any shapes. A
    device is used only while all that the function reads is known to be as it was checked. Any other call goes to the
    function as it is.

    Parameters
    ----------
    operation : {"matmul", "matmul_relu", "spmm", "relu", "conv2d", "conv2d_relu"}
        What the function computes from its first parameters.
    policy : {"benchmark", "order_probe"}, optional
        Choose the fastest candidate that agrees with the function, or the first. By default `$SMGP_POLICY`, or else
        "benchmark".
    prefer : str or iterable of str, optional
        The candidates in order: device names, and "function". By default `$SMGP_PREFER`, `$SMGP_DEVICE`, or else all
        cards, GPUs and OpenCL CPUs.
    format : {"float32", "float64", "q8.24", "q16.16"}, optional
        What a device computes in. By default, the dtype that the function returns.

    Returns
    -------
    callable
        The decorator. The decorated function gains `explain`, which takes the same arguments and returns the
        decision: its `device`, `reason` and `candidates`.

    Raises
    ------
    ValueError
        For an unknown operation, policy, device or format.

    Examples
    --------
    >>> import numpy as np
    >>> from smgp import optimize
    >>> @optimize("matmul", policy="order_probe", prefer="model")
    ... def multiply(a, b):
    ...     return a @ b
    >>> a = np.ones((2, 2))
    >>> multiply(a, a).tolist()
    [[2.0, 2.0], [2.0, 2.0]]
    >>> multiply.explain(a, a).device
    'model'
    """
    meaning = operation_named(operation)
    given = settings.checked(policy=policy, prefer=prefer, format=format)
    devices.check_names(given.get("prefer", ()))
    meaning.check_format(given.get("format"))

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"optimize takes a plain function, not {function!r}")
        dispatcher = Dispatcher(meaning, function, given)
        left_to_function = dispatcher.left_to_function

        @functools.wraps(function)
        def optimized(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            key = _key(args, kwargs)
            if key in left_to_function:
                return function(*args, **kwargs)
            result: Result | None = dispatcher.on_device(key, args, kwargs)
            return function(*args, **kwargs) if result is None else result

        vars(optimized)["explain"] = dispatcher.explain
        return optimized

    return decorate


def _key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    """A key that differs for any two calls that may get different decisions. It takes about a microsecond."""
    key: list[Any] = [*kwargs]
    for value in (*args, *kwargs.values()) if kwargs else args:
        kind = type(value)
        if kind is np.ndarray:
            key += value.shape, value.dtype
        elif kind is int or (kind is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int):
            key.append(value)
        else:
            library = library_of(kind)
            key += kind, library and library.traits(value)
    return tuple(key)


def _variant(call: Call, state: State) -> str:
    """What the function may tell apart within a shape class. SciPy's matrices and arrays differ in their operators."""
    return type(call.arrays[0]).__name__ if state.is_shape_blind else call.shapes


def _short_of_memory(function: Callable[..., Any], error: Exception) -> Decision:
    _log.warning("%s runs as written this time: %s", identity.name_of(function), error)
    return Decision(FUNCTION, f"memory is short: {error}")


class Dispatcher:
    """Makes and remembers the decisions for one decorated function."""

    def __init__(self, operation: Operation, function: Callable[..., Any], given: dict[str, Any]) -> None:
        self.left_to_function: set[Hashable] = set()
        self.function, self.given = function, given
        self._reader = Reader(operation, function)
        self._decided: dict[Problem, Decision] = {}
        # Why the chosen device must not be used, or "" if it may: by the function's state, and then by exact shapes.
        self._checked: dict[Problem, dict[Hashable, dict[str, str]]] = {}

    def on_device(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any | None:
        """Run the call on its chosen device. Returns None if the function itself must be called instead."""
        decision, call, is_lasting = self._route(args, kwargs)
        if call is None:
            if is_lasting:
                if len(self.left_to_function) >= _MOST_REMEMBERED:
                    self.left_to_function.clear()
                self.left_to_function.add(key)
            return None
        format = self.given.get("format") or Format(decision.result_dtype)
        try:
            return running.run(decision.device, call, format, decision.result_dtype)
        except call.library.memory_errors as error:
            _short_of_memory(self.function, error)
            return None

    def explain(self, *args: Any, **kwargs: Any) -> Decision:
        """The decision for these arguments, which is made now if it has not been."""
        return self._route(args, kwargs)[0]

    def _route(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Decision, Call | None, bool]:
        """Return the decision, the parsed call if it goes to a device, and whether that holds for all such calls."""
        if not devices.are_usable():
            return Decision(FUNCTION, "this process was forked from one that may have opened a device"), None, True
        try:
            call = self._reader.read(args, kwargs)
        except ValueError as error:
            return Decision(FUNCTION, str(error)), None, True
        if any(map(call.library.is_intercepted, call.arrays)):
            return Decision(FUNCTION, f"{call.library.name} is tracing or casting operations"), None, False

        problem = call.problem
        decision = self._decided.get(problem)
        if decision and decision.device == FUNCTION:
            return decision, None, True
        state = self._state(call)
        objection = self._objection(problem, state, call) if decision else None
        if decision is None or objection is None:
            if not _deciding.acquire(blocking=False):
                return _BUSY, None, False
            try:
                if self._decided.get(problem) is not decision:
                    return _BUSY, None, False
                decision, objection = self._settle(call, state)
            except call.library.memory_errors as error:
                return _short_of_memory(self.function, error), None, False
            finally:
                _deciding.release()
        if objection:
            return Decision(FUNCTION, objection), None, False
        return decision, None if decision.device == FUNCTION else call, True

    def _objection(self, problem: Problem, state: State, call: Call) -> str | None:
        """Why this call must not go to the chosen device; "" if it may, and None if that has to be checked."""
        states = self._checked[problem]
        if state.obstacle:
            return f"no device can stand in for the function: {state.obstacle}"
        if (by_shapes := states.get(state.values)) is None:
            return None if len(states) < _MOST_STATES else "what the function reads keeps changing"
        return by_shapes.get(_variant(call, state))

    def _settle(self, call: Call, state: State) -> tuple[Decision, str]:
        problem, chosen, objection = call.problem, settings.resolve(self.given), ""
        if (decision := self._decided.get(problem)) is None:
            decision = self._recall_or_decide(call, state, chosen)
        elif difference := policy.disagreement(decision, self.function, call, chosen, at_full_size=True):
            changed = (
                "for these arrays" if state.values in self._checked[problem] else "since what it reads has changed"
            )
            objection = f"the function differs from {decision.device} {changed}: {difference}"
        if self._state(call) != state:
            decision = Decision(FUNCTION, "what the function reads changed while it was being checked")
        by_shapes = self._checked.setdefault(problem, {}).setdefault(state.values, {})
        if len(by_shapes) >= _MOST_REMEMBERED:
            by_shapes.clear()
        by_shapes[_variant(call, state)] = objection
        self._decided[problem] = decision
        return decision, objection

    def _recall_or_decide(self, call: Call, state: State, chosen: Settings) -> Decision:
        devices.check_names(chosen.prefer)
        for stored in reversed(decisions.recall(policy.question(self.function, state, call, chosen))):
            if stored.devices and stored.devices != policy.hardware(chosen):
                continue
            # A stored decision saves only the timing. Agreement with the function is checked in every process.
            is_new_shape = not state.is_shape_blind and stored.shapes != call.shapes
            if stored.device == FUNCTION or not policy.disagreement(stored, self.function, call, chosen, is_new_shape):
                return stored
        decision = policy.decide(self.function, state, call, chosen)
        if self._state(call) == state:
            decisions.remember(decision)
        return decision

    def _state(self, call: Call) -> State:
        return identity.state_of(call.operation, self.function, *call.args[: self._reader.owners])
