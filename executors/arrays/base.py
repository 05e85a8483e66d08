"""The array primitives over which every algorithm is written, once."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors.ranks.team import ALONE, Team
from smgp.executors.stats import Stats
from smgp.hal.errors import DeviceError
from smgp.hal.formats import Array, Format

Block = Any  # a dense matrix, wherever its `Arrays` keeps it; it has a `shape`
Sparse = Any  # likewise, a sparse one


class Precision(NamedTuple):
    epsilon: float  # of one rounding, relative to the norm of a column
    default_tolerance: float
    least_tolerance: float


PRECISION = {
    Format.FLOAT32: Precision(2**-23, 1e-5, 1e-6),
    Format.FLOAT64: Precision(2**-52, 1e-8, 1e-13),
    Format.Q8_24: Precision(2**-24, 1e-5, 1e-6),
    Format.Q16_16: Precision(2**-24, 1e-3, 1e-6),
}


class Step(NamedTuple):
    """The scalars of `out = alpha * A x + beta * x + gamma * out`."""

    alpha: float
    beta: float
    gamma: float


class Network(NamedTuple):
    """A symmetric matrix as edge weights w and a column of row sums: (K x)ᵢ = Σⱼ wᵢⱼ (xᵢ - xⱼ) + shuntsᵢ xᵢ."""

    edges: Sparse
    shunts: Block | None = None


class Coarsening(NamedTuple):
    """A graph's nodes merged into `nodes` aggregates."""

    nodes: int
    entry_share: float  # the coarse graph's entries over the fine one's
    degrees: Block  # a column, for the fine nodes; loops do not count
    prolongation: Sparse  # gives each fine node its aggregate's value
    restriction: Sparse  # its transpose, which sums over each aggregate
    coarse: Sparse  # the edges between aggregates


class ClampedError(DeviceError):
    """A fixed-point result outgrew the bound it was given."""


class Arrays(ABC):
    """Holds matrices until it is closed, and computes with them.

    Only `inner_products` and `column_norms` sum over rows, and only the sparse products read other rows than
    they write. So a block's rows can be shared out among a team's ranks, by giving its height as `Rows`.

    A `bound` is the largest magnitude a block is expected to hold. Fixed point places the binary point
    by it, with one bit to spare; floats ignore it.
    """

    is_gpu = is_host = False
    team: Team = ALONE
    most_whole_rows = sys.maxsize  # of a coarse graph that every rank holds

    def __init__(self, format: Format, stats: Stats) -> None:
        self.format = format
        self.precision = PRECISION[format]
        self.stats = stats

    @abstractmethod
    def upload_sparse(self, matrix: sp.csr_array, bound: float) -> Sparse: ...

    def upload_sparse_share(self, rows: int, cols: int, matrix: sp.csr_array, bound: float) -> Sparse:
        """From this rank's rows of a matrix of that shape; or from its columns, if only those are shared."""
        return self.upload_sparse(matrix, bound)

    @abstractmethod
    def download_sparse(self, matrix: Sparse) -> sp.csr_array: ...

    @abstractmethod
    def zeros(self, rows: int, cols: int, bound: float) -> Block: ...

    def empty(self, rows: int, cols: int, bound: float) -> Block:
        """For results: it may hold anything."""
        return self.zeros(rows, cols, bound)

    @abstractmethod
    def upload(self, values: Array, bound: float) -> Block: ...

    def upload_share(self, rows: int, values: Array, bound: float) -> Block:
        """A block of this height, from this rank's rows of it."""
        return self.upload(values, bound)

    @abstractmethod
    def store(self, out: Block, values: Array) -> None:
        """Upload into a block that exists."""

    @abstractmethod
    def download(self, block: Block) -> Array:
        """Whole rows of a block. Raises ClampedError if any work so far has clamped."""

    def peek(self, block: Block) -> Array:
        """The same, whether or not work has clamped."""
        return self.download(block)

    @abstractmethod
    def between_rows(self, block: Block, start: int, stop: int) -> Block:
        """A range of rows that shares the block's memory."""

    @abstractmethod
    def columns(self, block: Block, start: int, stop: int) -> Block:
        """A range of columns that shares the block's memory."""

    @abstractmethod
    def full(self, rows: int, cols: int, value: float) -> Block:
        """Floats only."""

    @abstractmethod
    def random(self, out: Block, amplitude: float, seed: int) -> None: ...

    def portable_random(self, out: Block, amplitude: float, seed: int) -> None:
        """The same, with numbers that do not depend on how many ranks share the block."""
        self.random(out, amplitude, seed)

    @abstractmethod
    def steps(self, matrix: Sparse, out: Block, x: Block, step: Step, count: int, on_step: Callable[[], None]) -> None:
        """A three-term recurrence: the blocks change roles after each step.

        They must share a bound, unless there is one step and its beta is 0.
        """

    @abstractmethod
    def sparse_product(self, matrix: Sparse, out: Block, x: Block, gamma: float = 0.0, alpha: float = 1.0) -> None:
        """out = alpha * A x + gamma * out, for a matrix of any shape."""

    @abstractmethod
    def laplacian_step(
        self, network: Network, out: Block, x: Block, step: Step, z: Block | None = None, divisor: Block | None = None
    ) -> None:
        """out = beta * x + (alpha * K x + gamma * z) / divisor. The divisor is a column, and z may be out.

        Floats only, as are the next four.
        """

    @abstractmethod
    def scale_rows(self, out: Block, x: Block, scale: Block, alpha: float = 1.0, divide: bool = False) -> None:
        """out = alpha * x times a column, or divided by it."""

    @abstractmethod
    def row_norms(self, out: Block, x: Block) -> None:
        """Into a column."""

    @abstractmethod
    def hardmax(self, x: Block) -> None:
        """The first of each row's largest elements becomes 1, and the others 0."""

    @abstractmethod
    def coarsen(self, edges: Sparse, seed: int) -> Coarsening: ...

    @abstractmethod
    def axpby(self, out: Block, alpha: float, x: Block, beta: float = 0.0) -> None:
        """out = alpha * x + beta * out."""

    @abstractmethod
    def matmul(self, out: Block, a: Block, b: Block, subtract: bool = False) -> None:
        """out = a b, or with `subtract`, out -= a b."""

    @abstractmethod
    def inner_products(self, out: Block, x: Block, y: Block) -> None:
        """out = xᵀy."""

    @abstractmethod
    def scale_columns(self, out: Block, x: Block, scale: Block) -> None: ...

    def scale_columns_by(self, out: Block, x: Block, factors: Array) -> None:
        """With factors from the host. Columns past their number become 0."""
        row = np.zeros((1, x.shape[1]))
        row[0, : len(factors)] = factors
        scale = self.upload(row, max(1.0, float(np.abs(factors).max())))
        self.scale_columns(out, x, scale)
        self.free(scale)

    @abstractmethod
    def column_norms(self, x: Block, bound: float) -> Array: ...

    def has_room(self, elements: int, share: float) -> bool:
        """Whether this many elements fit in that share of the memory."""
        return elements * self.format.storage.itemsize <= share * self.memory_bytes

    @property
    @abstractmethod
    def memory_bytes(self) -> int: ...

    def resolution(self, block: Block) -> float:
        """The absolute size of a block's last bit; 0 in floats."""
        return 0.0

    def bound_of(self, block: Block) -> float:
        """One that gives a new block this one's binary point."""
        return self.resolution(block) * 2**30

    def narrowed(self, matrix: Sparse) -> tuple[Arrays, Sparse] | None:
        """The same in float32, with a copy of the matrix, where that is quicker and the blocks of both can mix."""
        return None

    def flush(self) -> None:  # noqa: B027
        """Start the work that is queued."""

    def free(self, *blocks: Block) -> None:  # noqa: B027
        """Give up whole blocks before `close`."""

    def has_clamped(self) -> bool:
        return False

    def forgive_clamping(self) -> bool:
        """Whether work so far has clamped, which is then forgotten: for work that is checked or redone."""
        return False

    def close(self) -> None:  # noqa: B027
        pass
