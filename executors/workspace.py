"""The array primitives over which every algorithm is written, once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import scipy.sparse as sp

from smgp.executors.graphs import GraphFacts
from smgp.hal.errors import DeviceError
from smgp.hal.formats import Array, Format

Block = Any  # a matrix, wherever its workspace keeps it; it has a `shape`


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
    """The scalars of `out = alpha * L x + beta * x + gamma * out`."""

    alpha: float
    beta: float
    gamma: float


class ClampedError(DeviceError):
    """A fixed-point result outgrew the bound it was given."""


@dataclass
class Stats:
    """How many times each operation ran on the device, and on the host."""

    device: Counter[str] = field(default_factory=Counter)
    host: Counter[str] = field(default_factory=Counter)


@dataclass
class Laplacian:
    """A Laplacian divided by `unit`, a power of two that brings its spectrum into [0, upper] ⊆ [0, 2]."""

    graph: GraphFacts
    normalized: bool
    matrix: Any
    unit: float = 1.0
    upper: float = 2.0


class Workspace(ABC):
    """Holds blocks until it is closed.

    A `bound` is the largest magnitude a block is expected to hold. Fixed point places the binary point
    by it, with one bit to spare; floats ignore it.
    """

    def __init__(self, format: Format, stats: Stats) -> None:
        self.format = format
        self.precision = PRECISION[format]
        self.stats = stats

    @abstractmethod
    def laplacian(self, adjacency: sp.csr_array, normalized: bool) -> Laplacian: ...

    @abstractmethod
    def download_laplacian(self, laplacian: Laplacian) -> sp.csr_array:
        """Still divided by its unit."""

    @abstractmethod
    def zeros(self, rows: int, cols: int, bound: float) -> Block: ...

    def empty(self, rows: int, cols: int, bound: float) -> Block:
        """For results: it may hold anything."""
        return self.zeros(rows, cols, bound)

    @abstractmethod
    def upload(self, values: Array, bound: float) -> Block: ...

    @abstractmethod
    def download(self, block: Block) -> Array:
        """A whole block. Raises ClampedError if any work so far has clamped."""

    @abstractmethod
    def columns(self, block: Block, start: int, stop: int) -> Block:
        """A range of columns that shares the block's memory."""

    @abstractmethod
    def random(self, out: Block, amplitude: float, seed: int) -> None: ...

    @abstractmethod
    def steps(
        self, laplacian: Laplacian, out: Block, x: Block, step: Step, count: int, on_step: Callable[[], None]
    ) -> None:
        """A recurrence on two blocks of one bound, which change roles after each step."""

    def step(self, laplacian: Laplacian, out: Block, alpha: float, beta: float, x: Block, gamma: float = 0.0) -> None:
        self.steps(laplacian, out, x, Step(alpha, beta, gamma), 1, lambda: None)

    @abstractmethod
    def axpby(self, out: Block, alpha: float, x: Block, beta: float = 0.0) -> None:
        """out = alpha * x + beta * out."""

    @abstractmethod
    def matmul(self, out: Block, a: Block, b: Block, transpose_a: bool = False, subtract: bool = False) -> None:
        """out = a b, or with `subtract`, out -= a b."""

    @abstractmethod
    def scale_columns(self, out: Block, x: Block, scale: Block) -> None: ...

    @abstractmethod
    def column_norms(self, x: Block, bound: float) -> Array: ...

    def narrowed(self, laplacian: Laplacian) -> tuple[Workspace, Laplacian] | None:
        """The same in float32, if a solve that needs no more is worth doing there and polishing here."""
        return None

    def resolution(self, block: Block) -> float:
        """The absolute size of a block's last bit; 0 in floats."""
        return 0.0

    def free(self, *blocks: Block) -> None:  # noqa: B027
        """Give up whole blocks before the workspace closes."""

    def forgive_clamping(self) -> bool:
        """Whether work so far has clamped, which is then forgotten: for work that is checked or redone."""
        return False

    def close(self) -> None:  # noqa: B027
        pass
