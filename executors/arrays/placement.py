"""Moving native matrices into blocks and back. With the `cuda` device, CuPy's arrays never pass through the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from smgp.executors.arrays.base import Arrays, Block, Sparse
from smgp.executors.arrays.device import DeviceArrays, DeviceBlock, DeviceSparse
from smgp.executors.interchange import Native, csr, gpu_index, is_sparse, to_host
from smgp.executors.ranks.rows import Rows
from smgp.hal.formats import Format
from smgp.hal.isa import View


class Placement:
    """Matrices are prepared on the host, and uploaded."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def hold(self, matrix: Native) -> Native:
        """A dense or CSR matrix of floats, where it is to be prepared."""
        return to_host(matrix)

    def on_host(self, matrix: Native) -> Native:
        """The way back from `hold`."""
        return to_host(matrix)

    def block(self, values: Native) -> Block:
        """The block may share the array's memory, so it must be neither written to nor freed."""
        return self.arrays.upload_share(Rows(len(values), self.arrays.team), values, 1.0)

    def sparse(self, matrix: Native) -> Sparse:
        return self.arrays.upload_sparse(matrix, 1.0)

    def fetch(self, block: Block) -> Native:
        """A whole block of numbers, as a result."""
        return self.arrays.download(block)

    def output(self, rows: int, cols: int, format: Format) -> tuple[DeviceBlock, Callable[[], Native]]:
        """A block of floats or indices for an instruction to fill, and a function that then gives it as a result."""
        assert isinstance(self.arrays, DeviceArrays)
        block = DeviceBlock(self.arrays.session.empty(rows, cols, format), 0)
        return block, partial(self.arrays.download, block)


class CudaPlacement(Placement):
    """Matrices are prepared by CuPy, and lent to the device."""

    arrays: DeviceArrays

    def __init__(self, arrays: DeviceArrays, index: int, results_stay: bool) -> None:
        super().__init__(arrays)
        self._cupy: Any = import_module("cupy")
        self.index, self._results_stay = index, results_stay

    def hold(self, matrix: Native) -> Native:
        if gpu_index(matrix) == self.index:
            return matrix
        matrix = to_host(matrix)
        if is_sparse(matrix):
            indices, indptr = (self.hold(part.astype(np.int32, copy=False)) for part in (matrix.indices, matrix.indptr))
            return csr(self.hold(matrix.data), indices, indptr, matrix.shape)
        held = self._cupy.empty(matrix.shape, matrix.dtype)
        if held.size:
            # The device's transfers are quicker than CuPy's.
            view = self._lend_flat(held)
            self.arrays.session.write(view, np.ascontiguousarray(matrix).reshape(1, -1))
            self.arrays.session.free(view)
        return held

    def on_host(self, matrix: Native) -> Native:
        if gpu_index(matrix) != self.index:
            return to_host(matrix)
        if is_sparse(matrix):
            return csr(
                self.on_host(matrix.data), self.on_host(matrix.indices), self.on_host(matrix.indptr), matrix.shape
            )
        view = self._lend_flat(matrix)
        values = self.arrays.session.download(view).reshape(matrix.shape)
        self.arrays.session.free(view)
        return values

    def empty(self, rows: int, cols: int) -> Native:
        """A CuPy array in the arrays' format, on their GPU whichever is current."""
        with self._cupy.cuda.Device(self.index):
            return self._cupy.empty((rows, cols), self.arrays.format.storage)

    def block(self, values: Native) -> DeviceBlock:
        return DeviceBlock(self.lend(values, self.arrays.format), 0)

    def sparse(self, matrix: Native) -> DeviceSparse:
        indptr, indices = (self.lend(part[None], Format.INDEX) for part in (matrix.indptr, matrix.indices))
        return DeviceSparse(DeviceBlock(indptr, 0), DeviceBlock(indices, 0), self.block(matrix.data[None]))

    def fetch(self, block: DeviceBlock) -> Native:
        if not self._results_stay:
            return super().fetch(block)
        target, collect = self.output(*block.shape, self.arrays.format)
        self.arrays.axpby(target, 1.0, block)
        return collect()

    def output(self, rows: int, cols: int, format: Format) -> tuple[DeviceBlock, Callable[[], Native]]:
        if not self._results_stay:
            return super().output(rows, cols, format)
        result = self._cupy.empty((rows, cols), format.storage)
        view = self.lend(result, format)

        def collect() -> Native:
            self.arrays.session.wait()
            self.arrays.session.free(view)
            return result

        return DeviceBlock(view, 0), collect

    def lend(self, values: Native, format: Format) -> View:
        """A view of a dense matrix, or of a copy if it has another type or layout."""
        session, (rows, cols) = self.arrays.session, values.shape
        if not values.size:
            return session.zeros(rows, cols, format)
        dtype = np.int32 if format is Format.INDEX else format.storage
        packed = values.astype(dtype, order="C", copy=bool(values.data.ptr % 16))
        self._cupy.cuda.get_current_stream(self.index).synchronize()
        return session.adopt(View(session.hal.share(packed), 0, rows, cols, cols, format))

    def _lend_flat(self, values: Native) -> View:
        return self.lend(values.reshape(1, -1), Format.INDEX if values.dtype.kind == "i" else Format(values.dtype.name))


@contextmanager
def placement_for(arrays: Arrays, given: Native) -> Iterator[Placement]:
    """Results stay on the GPU if the user's matrix `given` is there."""
    if not isinstance(arrays, DeviceArrays) or (index := cuda_index(arrays)) is None:
        yield Placement(arrays)
        return
    with import_module("cupy").cuda.Device(index):
        try:
            yield CudaPlacement(arrays, index, gpu_index(given) == index)
        finally:
            arrays.session.wait()  # lent memory goes back to CuPy when the session closes


def cuda_index(arrays: Arrays) -> int | None:
    """The number of the CUDA device that computes in floats for these arrays, if one does."""
    if not isinstance(arrays, DeviceArrays) or arrays.format.is_fixed:
        return None
    platform, _, number = arrays.session.hal.info.name.partition(":")
    return int(number or 0) if platform == "cuda" else None
