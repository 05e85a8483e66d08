"""The interface that all executors share, and the executor that runs on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from smgp.executors import series
from smgp.executors.device_workspace import DeviceWorkspace
from smgp.executors.eigen import Eigenpairs, Progress, smallest_eigenpairs
from smgp.executors.graphs import as_adjacency
from smgp.executors.host_workspace import HostWorkspace
from smgp.executors.matmul import multiply
from smgp.executors.offload import Offload, free_collected
from smgp.executors.operators import linear_operator
from smgp.executors.scaling import real_array
from smgp.executors.workspace import Stats, Workspace
from smgp.hal import SMGPU_HAL, DeviceError, DeviceFaultError, DeviceTimeoutError
from smgp.hal.formats import Array, Format

OP_CLASSES = frozenset({"spectral", "hd", "topology", "rewrite", "matmul"})
# The host solves problems of the block's width, at a cost of its cube.
MAX_EIGENPAIRS = 10_000

Self = TypeVar("Self", bound="Executor")


class Executor:
    """Runs the classes of work in `accel_ops` on `hal`, the rest on the host. Use one from one thread at a time."""

    def __init__(self) -> None:
        self.device = "software"
        self.format = Format.FLOAT64
        self.accel_ops: frozenset[str] = frozenset()
        self.fallback = False
        self.hal: SMGPU_HAL | None = None
        self.stats = Stats()
        self._closed = False

    def matmul(self, a: ArrayLike, b: ArrayLike) -> Array:
        """`a @ b` for matrices and vectors: float32 from a float32 device, else float64."""
        left, right = real_array(a, "a"), real_array(b, "b")
        if left.ndim not in (1, 2) or right.ndim not in (1, 2) or left.shape[-1] != right.shape[0]:
            raise ValueError(f"mismatched shapes: cannot multiply {left.shape} by {right.shape}")
        with self._workspace("matmul") as space:
            product = multiply(space, np.atleast_2d(left), right if right.ndim == 2 else right[:, None])
        return product.reshape(left.shape[:-1] + right.shape[1:])

    def as_linear_operator(self, matrix: Any) -> Any:
        """A SciPy LinearOperator for a copy of a dense or sparse matrix, which stays on the device."""
        return linear_operator(self, matrix)

    def eigenpairs(
        self,
        adjacency: Any,
        k: int,
        *,
        normalized: bool = True,
        tol: float | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Eigenpairs:
        """The k smallest eigenpairs of an adjacency matrix's Laplacian; k is capped at the node count."""
        adjacency = as_adjacency(adjacency)
        n = adjacency.shape[0]
        if n < 2:
            raise ValueError(f"a spectrum needs at least two nodes; the graph has {n}")
        if operator.index(k) < 1 or min(k, n) > MAX_EIGENPAIRS:
            raise ValueError(f"the number of eigenvalues must be from 1 to {MAX_EIGENPAIRS:,}, not {k}")
        if tol is not None and not 0 < tol < math.inf:
            raise ValueError(f"tol must be a positive number, not {tol}")
        with self._workspace("spectral") as space:
            laplacian = space.laplacian(adjacency, normalized)
            tolerance = tol or space.precision.default_tolerance
            return smallest_eigenpairs(space, laplacian, int(min(k, n)), tolerance, progress)

    def laplacian(self, adjacency: sp.csr_array, normalized: bool) -> sp.csr_array:
        if not adjacency.shape[0]:
            return sp.csr_array((0, 0))
        with self._workspace("spectral") as space:
            laplacian = space.laplacian(adjacency, normalized)
            return space.download_laplacian(laplacian) * laplacian.unit

    def chebyshev_series(
        self, adjacency: sp.csr_array, normalized: bool, signals: Array, coefficients: Array, lmax: float
    ) -> Array:
        with self._workspace("spectral") as space:
            laplacian = space.laplacian(adjacency, normalized)
            return series.chebyshev_series(space, laplacian, signals, coefficients[None], lmax).squeeze(0)

    def heat_kernel(self, adjacency: sp.csr_array, normalized: bool, signals: Array, scales: Array) -> Array:
        with self._workspace("spectral") as space:
            laplacian = space.laplacian(adjacency, normalized)
            lmax = laplacian.upper * laplacian.unit
            coefficients = series.heat_coefficients(space, scales, lmax)
            return series.chebyshev_series(space, laplacian, signals, coefficients, lmax)

    def close(self) -> None:
        self._closed = True

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self: Self, memo: object) -> Self:
        """A copy of a graph shares its executor."""
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.device} in {self.format}>"

    @contextmanager
    def offload(self, op_class: str) -> Iterator[Offload | None]:
        """The device for work on bits and indices, or None if this class of work is the host's."""
        with self._device_for(op_class) as hal:
            if hal is None:
                yield None
            else:
                with closing(Offload(hal, self.stats)) as device:
                    yield device

    @contextmanager
    def _workspace(self, op_class: str) -> Iterator[Workspace]:
        with self._device_for(op_class) as hal:
            space = HostWorkspace(self.stats) if hal is None else DeviceWorkspace(hal, self.format, self.stats)
            with closing(space):
                yield space

    @contextmanager
    def _device_for(self, op_class: str) -> Iterator[SMGPU_HAL | None]:
        if self._closed:
            raise DeviceError(f"the executor for {self.device} is closed")
        if self.hal is None or op_class not in self.accel_ops:
            yield None
            return
        free_collected(self.hal)
        try:
            yield self.hal
        except DeviceFaultError:
            self.hal.reset()
            raise
        except (KeyboardInterrupt, DeviceTimeoutError):
            self.hal.back_end.abandon()
            raise


class SoftwareExecutor(Executor):
    """NumPy and SciPy, in float64."""


def executor_or_software(executor: Executor | None) -> Executor:
    if not isinstance(executor, Executor | None):
        raise TypeError(f"expected an executor, such as HWExecutor({executor!r}), not {executor!r}")
    return executor or SoftwareExecutor()
