"""All that a solver knows of a matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from smgp.executors.arrays.base import Arrays, Block, Step
from smgp.executors.operators.pencil import Pencil
from smgp.hal.formats import Array


class Operator(ABC):
    """A matrix A that is held divided by `unit`, a power of two. Its spectrum is then within [lower, upper]."""

    nullity = 0  # how many null vectors are known in advance
    has_pencil = False

    def __init__(self, arrays: Arrays, rows: int, lower: float, upper: float, unit: float = 1.0) -> None:
        self.arrays = arrays
        self.rows = rows
        self.lower, self.upper = lower, upper
        self.unit = unit

    @property
    def norm(self) -> float:
        """What tolerances are relative to. For a Laplacian it is the largest diagonal entry."""
        return (self.upper - self.lower) / 2

    @property
    def resolution(self) -> float:
        """The rounding error of the eigenvalues that `project_finely` gives."""
        return self.arrays.precision.epsilon * self.norm * (0.5 if self.arrays.format.is_fixed else 2)

    @abstractmethod
    def apply(self, out: Block, x: Block, alpha: float = 1.0, beta: float = 0.0, gamma: float = 0.0) -> None:
        """out = alpha * A x + beta * x + gamma * out."""

    def recur(self, out: Block, x: Block, step: Step, count: int, on_step: Callable[[], None]) -> None:
        """`apply`, this many times. The blocks change roles after each step."""
        for _ in range(count):
            self.apply(out, x, *step)
            out, x = x, out
            on_step()

    def null_vectors(self, count: int) -> Array:
        """The first of the known null vectors, as orthonormal columns; across ranks, this one's rows of them."""
        return np.zeros((self.rows, 0))

    def null_block(self, count: int, bound: float) -> Block:
        """The same, in a new block."""
        return self.arrays.upload_share(self.rows, self.null_vectors(count), bound)

    def project(self, x: Block, scratch: Block) -> tuple[Array, Array]:
        """XᵀX and XᵀAX."""
        arrays, width = self.arrays, x.shape[1]
        products = arrays.empty(width, 2 * width, 2.0)
        self.apply(scratch, x)
        arrays.inner_products(arrays.columns(products, 0, width), x, x)
        arrays.inner_products(arrays.columns(products, width, 2 * width), x, scratch)
        both = arrays.download(products).astype(np.float64)
        arrays.free(products)
        return both[:, :width], both[:, width:]

    def project_finely(self, x: Block, scratch: Block) -> tuple[Array, Array]:
        """The same, as accurately as this operator can."""
        return self.project(x, scratch)

    def residual_norms(self, x: Block, scratch: Block, values: Array) -> Array:
        self.arrays.scale_columns_by(scratch, x, values)
        self.apply(scratch, x, gamma=-1.0)
        return self.arrays.column_norms(scratch, 2.0)[: len(values)]

    def pencil(self) -> Pencil:
        """With `has_pencil`: a K and a diagonal M such that A = M^-1/2 K M^-1/2."""
        raise NotImplementedError

    def pencil_null_block(self, count: int) -> Block:
        """With `has_pencil`: the same as `null_block`, for the pencil."""
        raise NotImplementedError

    def for_few_products(self) -> Operator:
        """Floats only. The same, without any preparation that only many products repay."""
        return self

    def narrowed(self) -> Operator | None:
        """The same in float32, if a solve that needs no more is worth doing there and polishing here."""
        return None
