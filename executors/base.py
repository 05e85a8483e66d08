"""The interface that all executors share, and the executor that runs on the host."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from smgp.executors.arrays.base import Arrays
from smgp.executors.arrays.device import DeviceArrays
from smgp.executors.arrays.host import HostArrays
from smgp.executors.arrays.host_threads import Threads
from smgp.executors.arrays.placement import Placement, placement_for
from smgp.executors.batches.packing import Graphs
from smgp.executors.batches.results import EigenpairsBatch
from smgp.executors.batches.solving import solve_in_packs, solve_singly
from smgp.executors.interchange import in_library_of, is_host_array, native, to_host
from smgp.executors.linear_operator import checked_matrix, linear_operator
from smgp.executors.matmul import multiply
from smgp.executors.operators.device_laplacian import laplacian_on, native_adjacency
from smgp.executors.operators.graphs import check_adjacency
from smgp.executors.operators.laplacian import Laplacian
from smgp.executors.ranks.arrays import across
from smgp.executors.ranks.mpi import team_of
from smgp.executors.ranks.team import ALONE, Team
from smgp.executors.room import require_blocks, require_vectors
from smgp.executors.scaling import check_real, real_array
from smgp.executors.session import DeviceSession, free_collected
from smgp.executors.solvers import series
from smgp.executors.solvers.graph_pairs import graph_pairs
from smgp.executors.solvers.results import ConvergenceError, Eigenpairs, Progress
from smgp.executors.solvers.start import checked_guesses
from smgp.executors.solvers.tolerances import Tolerances
from smgp.executors.stats import Stats
from smgp.hal import SMGPU_HAL, DeviceError, DeviceFaultError, DeviceTimeoutError
from smgp.hal.formats import Array, Format

OP_CLASSES = frozenset({"spectral", "hd", "topology", "rewrite", "matmul"})
# The host solves problems of the block's width, at a cost of its cube.
MAX_EIGENPAIRS = 10_000

Self = TypeVar("Self", bound="Executor")


class Executor:
    """Where work runs: the interface of `SoftwareExecutor` and `HWExecutor`.

    An executor is a context manager that closes itself. Use it from one thread at a time.

    Attributes
    ----------
    device : str
        The device in use; "software" on the host.
    format : Format
        The number format that it computes in.
    accel_ops : frozenset of str
        The classes of work that run on the device; the rest run on the host.
    hal : SMGPU_HAL or None
        The connection to the device.
    stats : Stats
        `stats.device` and `stats.host` count the operations that ran in each place.
    """

    team: Team = ALONE  # older pickles lack it

    def __init__(self, *, comm: Any = None) -> None:
        self.team = team_of(comm)
        self.device = "software"
        self.format = Format.FLOAT64
        self.accel_ops: frozenset[str] = frozenset()
        self.fallback = False
        self.hal: SMGPU_HAL | None = None
        self.stats = Stats()
        self._closed = False

    def matmul(self, a: ArrayLike, b: ArrayLike) -> Array:
        """Multiply two dense matrices or vectors.

        Parameters
        ----------
        a, b : array_like
            Finite real numbers, in one or two dimensions.

        Returns
        -------
        ndarray
            `a @ b`: float32 from a float32 device, and otherwise float64.

        Raises
        ------
        ValueError
            If the shapes do not match, or an element or the product is not finite.
        MemoryError
            Before the work, if it cannot fit on the host or the device.
        """
        left, right = np.asarray(a), np.asarray(b)
        check_real(left, "a")
        check_real(right, "b")
        if left.ndim not in (1, 2) or right.ndim not in (1, 2) or left.shape[-1] != right.shape[0]:
            raise ValueError(f"mismatched shapes: cannot multiply {left.shape} by {right.shape}")
        shape = left.shape[:-1] + right.shape[1:]
        with self.arrays("matmul") as arrays:
            sizes = left.size, right.size, math.prod(shape)
            require_blocks(arrays, sizes, f"multiplying {left.shape} by {right.shape}", math.prod(shape))
            left, right = real_array(left, "a"), real_array(right, "b")
            product = multiply(arrays, np.atleast_2d(left), right if right.ndim == 2 else right[:, None])
        return product.reshape(shape)

    def as_linear_operator(self, matrix: Any) -> Any:
        """Keep a copy of a matrix on the device, for SciPy's iterative solvers.

        Parameters
        ----------
        matrix : array_like or sparse matrix
            Finite real numbers, of any shape. The copy is freed when the operator is garbage-collected.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            Each product with it, or with its transpose, moves only the vectors to and from the device.
        """
        matrix = checked_matrix(matrix)
        in_use = partial(self._device_for, "spectral" if sp.issparse(matrix) else "matmul")
        with in_use() as hal:
            return linear_operator(self._new_arrays(hal), matrix, in_use)

    def eigenpairs(
        self,
        adjacency: Any,
        k: int,
        *,
        normalized: bool = True,
        tol: float | None = None,
        progress: Callable[[Progress], None] | None = None,
        rtol: float | None = None,
        v0: ArrayLike | None = None,
    ) -> Eigenpairs:
        """Find the smallest eigenpairs of a graph's Laplacian.

        Parameters
        ----------
        adjacency : array_like or sparse matrix
            Square, with weights that are finite and not negative. Of the two directions of an edge the heavier counts.
            It may be CuPy's or PyTorch's, and on `cuda` it then stays on the GPU. With a communicator, each
            rank passes its own block of rows, here and in `v0`, and gets the same rows of the vectors.
        k : int
            How many eigenpairs; capped at the number of nodes.
        normalized : bool
            Whether the Laplacian is `I - D^-1/2 A D^-1/2` or `D - A`.
        tol : float, optional
            The bound on each eigenvalue's error and residual. Its default depends on the format.
        progress : callable, optional
            Called at each step with a record of `converged`, `wanted`, `residual` and `steps`.
        rtol : float, optional
            The bound on each eigenvalue's error, relative to the eigenvalue. By default 1e-4, or ten times a looser
            `tol`.
        v0 : array_like of shape (n,) or (n, columns), optional
            Guesses at the vectors, such as those from before a small change to the graph.

        Returns
        -------
        Eigenpairs
            Its arrays are in the adjacency's library, except that a dense PyTorch tensor on the host gives NumPy's.

        Raises
        ------
        ConvergenceError
            If `tol` is not reached.
        MemoryError
            Before the work, if it cannot fit on the host or the device. The message gives the need and the limit.

        Warns
        -----
        AccuracyWarning
            If the format cannot reach `rtol` on this graph.

        Examples
        --------
        >>> from smgp import SoftwareExecutor
        >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        >>> SoftwareExecutor().eigenpairs(path, 3).values.round(6).tolist()
        [0.0, 1.0, 2.0]
        """
        given, team = adjacency, self.team
        with team.together():
            adjacency = native(given)
            check_adjacency(adjacency, team)
            rows, n = adjacency.shape
            if n < 2:
                raise ValueError(f"a spectrum needs at least two nodes; the graph has {n}")
            k, tolerances = _capped(k, n), Tolerances.checked(tol, rtol)
            team.agree(k=k, normalized=bool(normalized), tol=tol, rtol=rtol, v0=None if v0 is None else "an array")
            guesses = None if v0 is None else checked_guesses(to_host(native(v0)), rows, team)
            with self.graph_arrays() as arrays, placement_for(arrays, adjacency) as placement:
                # How many of the vectors need a solver is known only once the components are.
                require_vectors(arrays, n, k, (k,))
                laplacian = laplacian_on(placement, native_adjacency(adjacency, team), normalized)
                try:
                    pairs = graph_pairs(laplacian, k, tolerances, progress, guesses)
                except ConvergenceError as error:
                    error.partial = _pairs_in_library_of(given, error.partial)
                    raise
                pairs = replace(pairs, vectors=placement.fetch(pairs.vectors))
        return _pairs_in_library_of(given, pairs)

    def eigenpairs_batch(
        self, adjacencies: Iterable[Any], k: int, *, normalized: bool = True, rtol: float | None = None
    ) -> Sequence[Eigenpairs]:
        """Find the smallest eigenpairs of many graphs' Laplacians, as `eigenpairs` would for each.

        Graphs of up to 512 nodes are solved thousands at a time, and larger ones by `eigenpairs`.

        Parameters
        ----------
        adjacencies : iterable of matrices
            Each as for `eigenpairs`, though it may have only one node. Their sizes and types may differ. SciPy's CSR
            matrices are the quickest.
        k : int
            How many eigenpairs of each graph; capped at its number of nodes.
        normalized : bool
            Whether the Laplacian is `I - D^-1/2 A D^-1/2` or `D - A`.
        rtol : float, optional
            The bound on each eigenvalue's error, relative to the eigenvalue. By default 1e-4.

        Returns
        -------
        sequence of Eigenpairs
            One for each graph, in their order. Each is built when it is asked for.

        Raises
        ------
        ValueError
            If a graph has no nodes, or is not a valid adjacency matrix. The message gives its index.

        Warns
        -----
        AccuracyWarning
            Once, with the graphs' indices, if the format cannot reach `rtol` on some of them.

        Examples
        --------
        >>> from smgp import SoftwareExecutor
        >>> edge, triangle = [[0, 1], [1, 0]], [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
        >>> [pairs.values.round(6).tolist() for pairs in SoftwareExecutor().eigenpairs_batch([edge, triangle], 3)]
        [[0.0, 2.0], [0.0, 1.5, 1.5]]
        """
        graphs, tolerances = Graphs(adjacencies), Tolerances.checked(None, rtol)
        count, k = len(graphs.given), _capped(k, graphs.sizes.max(initial=1))
        with self.arrays("spectral") as arrays:
            packs, left = solve_in_packs(arrays, graphs, k, bool(normalized), tolerances.relative)
        solve = partial(self.eigenpairs, k=k, normalized=normalized, rtol=rtol)
        batch = EigenpairsBatch(count, packs, solve_singly(solve, graphs, left, self.format))
        batch.single |= {index: _pairs_in_library_of(graphs.given[index], batch[index]) for index in graphs.foreign}
        return batch

    def laplacian(self, adjacency: sp.csr_array, normalized: bool) -> sp.csr_array:
        """The work behind `SpectralMethods.compute_laplacian`."""
        if not adjacency.shape[0]:
            return sp.csr_array((0, 0))
        with self._laplacian(adjacency, normalized) as laplacian:
            return laplacian.arrays.download_sparse(laplacian.matrix) * laplacian.unit

    def chebyshev_series(
        self, adjacency: sp.csr_array, normalized: bool, signals: Array, coefficients: Array, lmax: float
    ) -> Array:
        """The work behind `SpectralMethods.chebyshev_convolution`."""
        with self._laplacian(adjacency, normalized) as laplacian:
            return series.user_series(laplacian, signals, coefficients, lmax)

    def heat_kernel(self, adjacency: sp.csr_array, normalized: bool, signals: Array, scales: Array) -> Array:
        """The work behind `SpectralMethods.graph_wavelet_transform`."""
        with self._laplacian(adjacency, normalized) as laplacian:
            lmax = laplacian.upper * laplacian.unit
            coefficients = series.heat_coefficients(laplacian.arrays, scales, lmax)
            return series.chebyshev_series(laplacian, signals, coefficients, lmax)

    def close(self) -> None:
        """Refuse all further work."""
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
    def offload(self, op_class: str) -> Iterator[DeviceSession | None]:
        """The device for work on bits and indices, or None if this class of work is the host's."""
        with self._device_for(op_class) as hal:
            if hal is None:
                yield None
            else:
                with closing(DeviceSession(hal, self.stats)) as device:
                    yield device

    @contextmanager
    def arrays(self, op_class: str, format: Format | None = None) -> Iterator[Arrays]:
        """The array primitives, wherever this class of work runs. A device uses `format` in place of its own floats."""
        if op_class == "spectral":
            self.require_one_rank()
        with self._device_for(op_class) as hal, closing(self._new_arrays(hal, format)) as arrays:
            yield arrays

    @contextmanager
    def graph_arrays(self) -> Iterator[Arrays]:
        """The array primitives for a graph's eigenpairs and clusters, across all ranks."""
        with self._device_for("spectral") as hal, closing(across(self.team, self._new_arrays(hal))) as arrays:
            yield arrays

    def require_one_rank(self) -> None:
        """Internal: refuse work that would take a rank's rows for the whole matrix."""
        if self.team.size > 1:
            raise ValueError(
                "across ranks there are only `eigenpairs`, and SpectralMethods' `compute_eigen`, `spectral_embedding` "
                "and `spectral_clustering`; for this, use an executor without `comm`"
            )

    @contextmanager
    def _laplacian(self, adjacency: sp.csr_array, normalized: bool) -> Iterator[Laplacian]:
        with self.arrays("spectral") as arrays:
            yield laplacian_on(Placement(arrays), adjacency, normalized)

    def _new_arrays(self, hal: SMGPU_HAL | None, format: Format | None = None) -> Arrays:
        if hal is None:
            return HostArrays(self.stats, threads=Threads(self.team.size_on_host))
        if format and (self.format.is_fixed or format not in hal.info.formats):
            raise ValueError(f"this needs {format}, which {self!r} does not offer; use another executor, or None")
        return DeviceArrays(DeviceSession(hal, self.stats), format or self.format)

    @contextmanager
    def _device_for(self, op_class: str) -> Iterator[SMGPU_HAL | None]:
        if self._closed:
            raise DeviceError(f"the executor for {self.device} is closed")
        if self.hal is None or op_class not in self.accel_ops:
            yield None
            return
        if not self.hal.back_end.is_open:
            self.hal.poll_status()  # raises the reason, before a vendor's library is asked for anything
        free_collected(self.hal)
        try:
            yield self.hal
        except DeviceFaultError:
            self.hal.reset()
            raise
        except (KeyboardInterrupt, DeviceTimeoutError):
            self.hal.abandon()
            raise


class SoftwareExecutor(Executor):
    """An executor that computes on the host, with NumPy and SciPy in float64. It is the default everywhere.

    Parameters
    ----------
    comm : mpi4py.MPI.Intracomm, optional
        The ranks that solve a graph together. All of them must make the executor, and make each call.

    Examples
    --------
    >>> from smgp import SoftwareExecutor
    >>> SoftwareExecutor().matmul([[1, 2], [3, 4]], [1, 1]).tolist()
    [3.0, 7.0]
    """

    def __init__(self, *, comm: Any = None) -> None:
        super().__init__(comm=comm)
        with self.team.together():  # other ranks may be opening devices, and failing to
            pass


def _capped(k: int, nodes: int) -> int:
    if operator.index(k) < 1 or min(k, nodes) > MAX_EIGENPAIRS:
        raise ValueError(f"the number of eigenvalues must be from 1 to {MAX_EIGENPAIRS:,}, not {k}")
    return int(min(k, nodes))


def _pairs_in_library_of(given: Any, pairs: Eigenpairs) -> Eigenpairs:
    if is_host_array(given):  # programs rely on NumPy results for whatever NumPy can read
        return pairs
    values, vectors, residuals = (
        in_library_of(given, native(part)) for part in (pairs.values, pairs.vectors, pairs.residuals)
    )
    return replace(pairs, values=values, vectors=vectors, residuals=residuals)


def in_format(executor: Executor, format: Format) -> Executor:
    """The executor, computing in another format that its device has. Both share the device and the counters."""
    other = copy.copy(executor)
    other.format = format
    return other


def executor_or_software(executor: Executor | None) -> Executor:
    if not isinstance(executor, Executor | None):
        raise TypeError(f"expected an executor, such as HWExecutor({executor!r}), not {executor!r}")
    return executor or SoftwareExecutor()
