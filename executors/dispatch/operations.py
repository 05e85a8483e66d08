"""The operations that can be dispatched: their shapes, their instructions and their test data."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors import neural
from smgp.hal.descriptors import describe
from smgp.hal.formats import Array, Format
from smgp.hal.isa import Descriptor, Op, View

Shape = tuple[int, ...]
Options = dict[str, Any]

# Rows and columns of test data are scaled by 2^-20 to 2^20, to expose a function that clips or rounds.
_ORDERS = (20, -20)
_RELU_ORDERS = (126, -100)  # nothing is multiplied there, so the data can span float32's normal numbers


class Probe(NamedTuple):
    arrays: list[Any]
    magnitude: Array  # for each element of the result, the size that its rounding error is relative to


class Operation(ABC):
    name: str
    op: Op
    arity = 2
    options: tuple[str, ...] = ()
    takes_sparse = False  # whether its first array is sparse
    runs_in_fixed_point = False
    rectifies = False  # whether it ends in max(x, 0), so that its function has to choose by value
    shows_bad_input = False  # whether a NaN or infinity in any argument reaches the result

    @abstractmethod
    def result_shape(self, shapes: Sequence[Shape], options: Options) -> Shape:
        """Raises ValueError for shapes that no device takes."""

    @abstractmethod
    def flops(self, arrays: Sequence[Any], result: Shape) -> int: ...

    @abstractmethod
    def probe(self, like: Sequence[Any], rng: np.random.Generator) -> Probe:
        """Random float32 arrays of these arrays' shapes; a sparse one keeps its pattern."""

    @abstractmethod
    def small(self, like: Sequence[Any], rng: np.random.Generator) -> list[Any]:
        """Arrays of a few odd, unequal sizes that are valid wherever these are."""

    @abstractmethod
    def descriptor(self, views: Sequence[View], shapes: Sequence[Shape], options: Options) -> Descriptor:
        """The instruction's descriptor for these views, of which the last is the result."""

    def as_matrix(self, shape: Shape) -> tuple[int, int]:
        return shape[0], math.prod(shape[1:])

    def check_format(self, format: Format | None) -> None:
        if format and format.is_fixed and not self.runs_in_fixed_point:
            raise ValueError(f"{self.name} is dispatched in float32 or float64, not in {format}")


class Matmul(Operation):
    name, op = "matmul", Op.MATMUL
    runs_in_fixed_point = shows_bad_input = True

    def result_shape(self, shapes: Sequence[Shape], options: Options) -> Shape:
        a, b = shapes
        if len(a) != 2 or len(b) != 2 or a[1] != b[0]:
            raise ValueError(f"devices multiply n x k by k x m matrices, not {a} by {b}")
        return a[0], b[1]

    def flops(self, arrays: Sequence[Any], result: Shape) -> int:
        return 2 * math.prod(result) * int(arrays[0].shape[1])

    def probe(self, like: Sequence[Any], rng: np.random.Generator) -> Probe:
        (rows, terms), (_, cols) = (array.shape for array in like)
        left, right = _scales(rows, rng)[:, None], _scales(cols, rng)
        return Probe([_noise((rows, terms), rng) * left, _noise((terms, cols), rng) * right], left * terms / 3 * right)

    def small(self, like: Sequence[Any], rng: np.random.Generator) -> list[Any]:
        return [np.empty((13, 19)), np.empty((19, 11))]

    def descriptor(self, views: Sequence[View], shapes: Sequence[Shape], options: Options) -> Descriptor:
        return describe(self.op, a=views[0], b=views[1], out=views[2])


class MatmulRelu(Matmul):
    name, op = "matmul_relu", Op.MATMUL_RELU
    runs_in_fixed_point = shows_bad_input = False
    rectifies = True


class Spmm(Operation):
    name, op = "spmm", Op.SPARSE_STEP
    takes_sparse = runs_in_fixed_point = True

    def result_shape(self, shapes: Sequence[Shape], options: Options) -> Shape:
        a, x = shapes
        if len(a) != 2 or len(x) not in (1, 2) or a[1] != x[0]:
            raise ValueError(f"devices multiply a sparse n x k matrix by k numbers or k rows, not {a} by {x}")
        return a[0], *x[1:]

    def flops(self, arrays: Sequence[Any], result: Shape) -> int:
        return 2 * int(arrays[0].nnz) * math.prod(result[1:])

    def probe(self, like: Sequence[Any], rng: np.random.Generator) -> Probe:
        matrix, shape = sp.csr_array(like[0], dtype=np.float32, copy=True), like[1].shape
        matrix.sum_duplicates()
        matrix.data = _noise(matrix.data.shape, rng)
        scales, sums = _scales(math.prod(shape[1:]), rng), np.diff(matrix.indptr).astype(np.float32)
        # In fixed point one scale serves all rows, so short rows also get some of the longest row's error.
        magnitude = np.outer(sums + sums.max() / 256, scales).reshape(-1, *shape[1:])
        return Probe([matrix, _noise(shape, rng) * scales], magnitude)

    def small(self, like: Sequence[Any], rng: np.random.Generator) -> list[Any]:
        pattern = rng.random((13, 71)) < 0.2
        pattern[3], pattern[5] = True, False  # a full row, which GPUs split into segments, and an empty one
        return [sp.csr_array(pattern), np.empty((71, 11)[: like[1].ndim])]

    def descriptor(self, views: Sequence[View], shapes: Sequence[Shape], options: Options) -> Descriptor:
        return describe(Op.SPARSE_STEP, **dict(zip(("indptr", "indices", "values", "x", "out"), views, strict=True)))


class Relu(Operation):
    name, op, arity = "relu", Op.RELU, 1
    rectifies = True

    def result_shape(self, shapes: Sequence[Shape], options: Options) -> Shape:
        if not shapes[0]:
            raise ValueError("devices take arrays, not single numbers")
        return shapes[0]

    def flops(self, arrays: Sequence[Any], result: Shape) -> int:
        return math.prod(result)

    def probe(self, like: Sequence[Any], rng: np.random.Generator) -> Probe:
        x = _noise(like[0].shape, rng)
        x *= np.resize(_scales(1009, rng, _RELU_ORDERS), x.shape)
        return Probe([x], np.zeros((), np.float32))

    def small(self, like: Sequence[Any], rng: np.random.Generator) -> list[Any]:
        return [np.empty((1,) * (like[0].ndim - 2) + (3, 331)[-like[0].ndim :])]

    def descriptor(self, views: Sequence[View], shapes: Sequence[Shape], options: Options) -> Descriptor:
        return neural.relu_descriptor(*views)

    def as_matrix(self, shape: Shape) -> tuple[int, int]:
        return 1, math.prod(shape)


class Conv2d(Operation):
    op, options = Op.CONV2D, ("stride", "padding")

    def __init__(self, name: str, relu: bool) -> None:
        self.name, self.rectifies = name, relu

    def result_shape(self, shapes: Sequence[Shape], options: Options) -> Shape:
        return neural.conv2d_shape(shapes[0], shapes[1], **options)

    def flops(self, arrays: Sequence[Any], result: Shape) -> int:
        return 2 * math.prod(result) * math.prod(arrays[1].shape[1:])

    def probe(self, like: Sequence[Any], rng: np.random.Generator) -> Probe:
        x, weights = (_noise(array.shape, rng) for array in like)
        images, filters = (_scales(len(array), rng)[:, None, None, None] for array in (x, weights))
        # A reference that works by Fourier transforms spreads its error over the whole image.
        terms = max(weights[0].size, 16)
        return Probe([x * images, weights * filters], images * terms / 3 * filters[None, :, 0])

    def small(self, like: Sequence[Any], rng: np.random.Generator) -> list[Any]:
        height, width = like[1].shape[2:]
        return [np.empty((2, 3, height + 4, width + 7)), np.empty((5, 3, height, width))]

    def descriptor(self, views: Sequence[View], shapes: Sequence[Shape], options: Options) -> Descriptor:
        x, weights, out = views
        return neural.conv2d_descriptor(x, weights, out, shapes[0], shapes[1], relu=self.rectifies, **options)


OPERATIONS = {
    operation.name: operation
    for operation in (Matmul(), MatmulRelu(), Spmm(), Relu(), Conv2d("conv2d", False), Conv2d("conv2d_relu", True))
}


def operation_named(name: str) -> Operation:
    if not isinstance(name, str) or name.lower() not in OPERATIONS:
        raise ValueError(f"the operation must be one of {', '.join(OPERATIONS)}, not {name!r}")
    return OPERATIONS[name.lower()]


def _noise(shape: Shape, rng: np.random.Generator) -> Array:
    values = rng.random(tuple(shape), np.float32)
    values -= 0.5
    values *= 2
    return values


def _scales(count: int, rng: np.random.Generator, orders: tuple[int, int] = _ORDERS) -> Array:
    return np.asarray(np.exp2(rng.permutation(np.rint(np.linspace(*orders, count)))), np.float32)
