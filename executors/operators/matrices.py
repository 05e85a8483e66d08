"""Operators that are held as a sparse or a dense matrix."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

from smgp.executors.arrays.base import Arrays, Block, Sparse, Step
from smgp.executors.operators.base import Operator

_NARROWED_ROWS = 20_000  # smaller blocks fit the cache as they are


class SparseOperator(Operator):
    _is_arranged = True  # whether products use the sparse step, for which the matrix is reordered first

    def __init__(
        self, arrays: Arrays, matrix: Sparse, rows: int, lower: float, upper: float, unit: float = 1.0
    ) -> None:
        super().__init__(arrays, rows, lower, upper, unit)
        self.matrix = matrix

    def apply(self, out: Block, x: Block, alpha: float = 1.0, beta: float = 0.0, gamma: float = 0.0) -> None:
        if x.shape == out.shape and (beta or self._is_arranged):
            self.recur(out, x, Step(alpha, beta, gamma), 1, lambda: None)
        else:
            assert not beta, "a matrix that is not square cannot be shifted"
            self.arrays.sparse_product(self.matrix, out, x, gamma, alpha)

    def recur(self, out: Block, x: Block, step: Step, count: int, on_step: Callable[[], None]) -> None:
        self.arrays.steps(self.matrix, out, x, step, count, on_step)

    def for_few_products(self) -> SparseOperator:
        plain = copy(self)
        plain._is_arranged = False
        return plain

    def narrowed(self) -> Operator | None:
        if self.rows < _NARROWED_ROWS or (found := self.arrays.narrowed(self.matrix)) is None:
            return None
        narrow = copy(self)
        narrow.arrays, narrow.matrix = found
        return narrow


class DenseOperator(Operator):
    """The matrix in a block, or its transpose."""

    def __init__(self, arrays: Arrays, matrix: Block, lower: float, upper: float, transposed: bool = False) -> None:
        super().__init__(arrays, matrix.shape[transposed], lower, upper)
        self.matrix = matrix
        self._multiply = arrays.inner_products if transposed else arrays.matmul

    def apply(self, out: Block, x: Block, alpha: float = 1.0, beta: float = 0.0, gamma: float = 0.0) -> None:
        arrays = self.arrays
        if (alpha, beta, gamma) == (1, 0, 0):
            self._multiply(out, self.matrix, x)
            return
        product = arrays.empty(self.rows, x.shape[1], 2 * self.norm)
        self._multiply(product, self.matrix, x)
        arrays.axpby(out, alpha, product, gamma)
        if beta:
            arrays.axpby(out, beta, x, 1.0)
        arrays.free(product)
