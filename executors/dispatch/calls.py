"""Reading a call of the user's function: where its arrays are, and whether a device can take them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from smgp.executors.dispatch.libraries import NumPy, SciPy, library_of
from smgp.executors.dispatch.operations import Operation, Options, Shape
from smgp.hal.isa import MAX_DIMENSION
from smgp.hal.tuning.winners import size_class


class Problem(NamedTuple):
    """A class of calls that share one decision."""

    operation: str
    shape_class: str
    dtype: str
    arrays: str  # the arrays' library, and their GPU if they are on one


class Call(NamedTuple):
    operation: Operation
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    places: list[int | str]  # each array's position in `args`, or its key in `kwargs`
    arrays: list[Any]
    libraries: list[NumPy]
    options: Options
    result_shape: Shape

    @property
    def library(self) -> NumPy:
        """The array library of the result."""
        return self.libraries[-1]

    @property
    def gpu(self) -> str | None:
        return self.library.gpu(self.arrays[-1])

    @property
    def dtypes(self) -> list[str]:
        return [str(library.dtype(array)) for library, array in zip(self.libraries, self.arrays, strict=True)]

    @property
    def counts(self) -> list[int]:
        """The number of elements in each array, and then in the result."""
        counts = [math.prod(shape) for shape in (*(array.shape for array in self.arrays), self.result_shape)]
        return [self.arrays[0].nnz, *counts[1:]] if self.operation.takes_sparse else counts

    @property
    def shapes(self) -> str:
        """The arrays' exact sizes, and the type of a sparse one."""
        sizes = ", ".join("x".join(map(str, array.shape)) for array in self.arrays)
        first = self.arrays[0]
        return f"{sizes}, {type(first).__name__} of {first.nnz}" if self.operation.takes_sparse else sizes

    @property
    def problem(self) -> Problem:
        sizes = ["x".join(str(size_class(size)) for size in array.shape) for array in self.arrays]
        if self.operation.takes_sparse:
            sizes[0] += f" {self.arrays[0].format} of {size_class(self.arrays[0].nnz)}"
        if self.operation.options:  # a convolution's window size is not rounded: each has its own kernel
            sizes[1] = "x".join([*sizes[1].split("x")[:2], *map(str, self.arrays[1].shape[2:])])
        sizes += [f"{name} {value}" for name, value in self.options.items()]
        place = self.library.name + (f" on {self.gpu}" if self.gpu else "")
        return Problem(self.operation.name, ", ".join(sizes), ", ".join(dict.fromkeys(self.dtypes)), place)

    def run(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def with_values(self, values: Sequence[Any]) -> Call:
        """The same call on other values, which are copied into arrays like its own."""
        args, kwargs, arrays = list(self.args), dict(self.kwargs), []
        for place, library, like, dtype, host in zip(
            self.places, self.libraries, self.arrays, self.dtypes, values, strict=True
        ):
            arrays.append(library.from_host(host.astype(dtype), like))
            if isinstance(place, int):
                args[place] = arrays[-1]
            else:
                kwargs[place] = arrays[-1]
        shape = self.operation.result_shape([host.shape for host in values], self.options)
        return self._replace(args=tuple(args), kwargs=kwargs, arrays=arrays, result_shape=shape)


class Reader:
    """Parses calls. The arrays are the function's first parameters, after any `self`; options are found by name."""

    def __init__(self, operation: Operation, function: Callable[..., Any]) -> None:
        self._operation = operation
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # a compiled function may have no signature
            parameters = []
        self._names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.owners = int(self._names[:1] in (["self"], ["cls"]))
        self._defaults = {p.name: p.default for p in parameters if p.name in operation.options}
        self._none_by_default = {p.name for p in parameters if p.default is None}

    def read(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        """Parse a call. Raises ValueError, with the reason, if no device can take it."""
        operation, end = self._operation, self.owners + self._operation.arity
        places: list[int | str] = [*range(self.owners, min(end, len(args))), *self._names[len(args) : end]]
        others = {self._name(place): args[place] for place in range(end, len(args))}
        if len(places) != operation.arity or any(isinstance(place, str) and place not in kwargs for place in places):
            raise ValueError(f"{operation.name} takes {operation.arity} arrays")
        if repeated := kwargs.keys() & self._names[: len(args)]:
            raise ValueError(f"{min(repeated)} is given twice")
        others |= {name: value for name, value in kwargs.items() if name not in places}
        others = {n: value for n, value in others.items() if value is not None or n not in self._none_by_default}
        if unknown := others.keys() - operation.options:
            raise ValueError(f"{operation.name} has no argument {min(unknown)}")
        options = {name: _sizes(name, value) for name, value in sorted((self._defaults | others).items())}

        arrays = [args[place] if isinstance(place, int) else kwargs[place] for place in places]
        libraries = [_library(array, operation.takes_sparse and not n) for n, array in enumerate(arrays)]
        homes = {(library.name, library.gpu(array)) for library, array in zip(libraries, arrays, strict=True)}
        if len({("numpy", None) if name == "scipy" else (name, gpu) for name, gpu in homes}) > 1:
            raise ValueError("the arrays are of different libraries, or on different devices")
        shape = operation.result_shape([tuple(array.shape) for array in arrays], options)
        call = Call(operation, args, kwargs, places, arrays, libraries, options, shape)
        if not all(0 < count <= MAX_DIMENSION for count in call.counts):
            raise ValueError(f"devices take arrays of 1 to {MAX_DIMENSION:,} numbers")
        return call

    def _name(self, place: int) -> str:
        return self._names[place] if place < len(self._names) else f"number {place + 1}"


def _library(array: Any, sparse: bool) -> NumPy:
    library = library_of(type(array))
    if library is None or isinstance(library, SciPy) != sparse:
        wanted = "a SciPy sparse matrix" if sparse else "a NumPy, CuPy or PyTorch array"
        raise ValueError(f"devices take {wanted}, not {type(array).__name__}")
    if library.dtype(array) is None:
        raise ValueError("devices take plain float32 and float64 arrays that need no gradient")
    return library


def _sizes(name: str, value: Any) -> int | tuple[int, ...]:
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, tuple) and len(value) == 2 and all(isinstance(size, int | np.integer) for size in value):
        return tuple(map(int, value))
    raise ValueError(f"devices take an int, or a tuple of two, for {name}")
