"""The Device that CUDA and OpenCL share."""

from __future__ import annotations

from weakref import WeakSet

import numpy as np

from smgp.hal import forks
from smgp.hal.descriptors import validate
from smgp.hal.device import CoarseGraph, DeviceInfo, PreparedGraph
from smgp.hal.formats import FLOATS, WORD_BYTES, Array, Format
from smgp.hal.gpu.call import Call, array_of
from smgp.hal.gpu.implementations import implementations
from smgp.hal.gpu.launcher import Launcher, Recording
from smgp.hal.gpu.ops.sparse import coarsen, patterns, prepare
from smgp.hal.gpu.ops.sparse.patterns import Matrix, Pattern
from smgp.hal.gpu.replay import Replays
from smgp.hal.gpu.runtimes.base import DeviceArray, Memory, Runtime
from smgp.hal.gpu.runtimes.transfers import SMALL_BYTES, Transfers
from smgp.hal.host_queue import HostQueueDevice, Marker, runnable_ops
from smgp.hal.isa import SIGNATURES, Descriptor, Op, View
from smgp.hal.tuning.spaces import Choice, Config
from smgp.hal.tuning.winners import Knobs

_OUTPUTS = {
    op: sum(operand.written for operand in SIGNATURES[op].operands) for op in Op
}  # outputs are the last operands

_opened: WeakSet[GpuDevice] = WeakSet()
_inherited: list[GpuDevice] = []  # kept, since releasing their memory would call the vendor's runtime


def _disown_after_fork() -> None:
    for device in _opened:
        if not device._closed:
            device._closed, device._why_closed = True, f"was opened before this process was forked; {forks.USE_SPAWN}"
            _inherited.append(device)


forks.after_fork(_disown_after_fork)


def gpu_ops() -> tuple[Op, ...]:
    """The instructions that GPUs run."""
    return runnable_ops(implementations())


class GpuDevice(HostQueueDevice):
    """Runs instructions as the kernels under `ops/`, on any vendor's runtime."""

    def __init__(self, info: DeviceInfo, runtime: Runtime) -> None:
        super().__init__(info)
        self._runtime = runtime
        self._transfers = Transfers(runtime, lambda event: self._await(event, lambda: "a transfer"))
        self._launcher = Launcher(info, runtime, self._transfers)
        self._implementations = implementations()
        self._buffers: dict[int, Memory] = {}
        self._clamped = self._launcher.scratch(1, zeroed=True)
        self._may_have_clamped = False
        self._replays = Replays(self._launcher, self._launch)
        _opened.add(self)

    @property
    def runtime(self) -> Runtime:
        return self._runtime

    @property
    def latest_choice(self) -> tuple[Choice, Config] | None:
        """The last launch that had a choice of configurations, and the one that it took. Replays do not count."""
        return self._launcher.latest

    def read(self, handle: int, offset: int, count: int) -> Array:
        """A small download is queued behind the running work, which saves waiting for the device twice."""
        if not 0 < count * WORD_BYTES <= SMALL_BYTES:
            return super().read(handle, offset, count)
        self._check_range(handle, offset, count)
        memory = self._buffers[handle]
        arrived, pinned = self._transfers.start_small_download(memory, offset * WORD_BYTES, count * WORD_BYTES)
        self.wait()
        self._await(arrived, lambda: "a transfer")
        self._counters.bytes_to_host += len(pinned)
        return pinned.view(np.uint32).copy()

    def write(self, handle: int, offset: int, words: Array) -> None:
        """A small upload is queued behind the running work, so the host can go on planning meanwhile."""
        is_small = words.dtype == np.uint32 and words.ndim == 1 and 0 < words.nbytes <= SMALL_BYTES
        if not is_small or self._stop is not None:
            return super().write(handle, offset, words)
        self._check_range(handle, offset, len(words))
        self._write(handle, offset, words)
        self._counters.bytes_to_device += words.nbytes

    def prepare_graph(
        self, indptr: Array | View, indices: Array | View, weights: Array | View, format: Format
    ) -> PreparedGraph | None:
        given = indptr, indices, weights
        if any(isinstance(array, View) for array in given):
            self._check_graph(*given)
        pointers, entries, _ = (array.cols if isinstance(array, View) else len(array) for array in given)
        dtype = weights.format.storage if isinstance(weights, View) else weights.dtype
        # Float64 weights are checked as float64, since tiny ones would underflow to zero in float32 unnoticed.
        working = Format.FLOAT64 if dtype == np.float64 else format
        if format.is_fixed or working not in self.info.formats or dtype.itemsize > 8 or entries > prepare.MAX_ENTRIES:
            return None
        self.wait()
        pattern = Pattern(self._place(indptr, Format.INDEX), self._place(indices, Format.INDEX), pointers - 1, entries)
        if isinstance(weights, View) and weights.format is not working:
            # Widening them here would flush subnormal weights to zero, so they are first checked as they are.
            as_given = self._place(weights, weights.format)
            if not prepare.has_usable_weights(self._launcher, pattern, as_given, weights.format):
                return None
        if (regular := prepare.regularise(self._launcher, pattern, self._place(weights, working), working)) is None:
            return None
        graph, loops = regular
        degrees, roots = prepare.degrees_and_roots(self._launcher, graph)
        self._counters.bytes_to_host += degrees.nbytes + (0 if roots is None else roots.nbytes)
        return PreparedGraph(*self._adopt_matrix(graph, pattern.rows), degrees, loops, roots)

    def coarsen_graph(self, indptr: View, indices: View, weights: View, seed: int) -> CoarseGraph | None:
        self._check_graph(indptr, indices, weights)
        if not (isinstance(seed, int) and 0 <= seed < 2**32):
            raise ValueError(f"the seed is {seed!r}, not an int from 0 to {2**32 - 1}")
        rows, format, launcher = indptr.cols - 1, weights.format, self._launcher
        if format not in self.info.formats or indices.cols + 2 * rows > coarsen.MAX_SIZE:
            return None
        self.wait()
        pattern = Pattern(self._array(indptr), self._array(indices), rows, indices.cols)
        plan = patterns.cached_plan(launcher, (indptr, indices), rows, lambda: patterns.plan(launcher, pattern, rows))
        level = coarsen.coarsen(launcher, Matrix(pattern, plan, self._array(weights), format), seed)
        count = level.coarse.pattern.rows
        return CoarseGraph(
            self._adopt(level.degrees, rows, format)._replace(rows=rows, cols=1, stride=1),
            self._adopt_matrix(level.prolongation, count),
            self._adopt_matrix(level.restriction, rows),
            self._adopt_matrix(level.coarse, count),
        )

    def memory(self, handle: int) -> Memory:
        """A buffer, as an argument for a kernel from `runtime.build`."""
        self._check_range(handle, 0, 0)
        self._buffer_changed(handle)
        return self._buffers[handle]

    def lower(self, op: Op, descriptor: Descriptor, knobs: Knobs) -> Recording:
        """Run an instruction at once, in the configuration with these knobs, or with none in the default one."""
        self._require_open()
        validate(op, descriptor, self._buffer_words)
        for view in filter(None, descriptor.operands[-_OUTPUTS[op] :]):
            self._buffer_changed(view.handle)
        return self._launcher.record(lambda: self._launch(op, descriptor), knobs)

    def _check_graph(self, indptr: Array | View, indices: Array | View, weights: Array | View) -> None:
        if not (isinstance(indptr, View) and isinstance(indices, View) and isinstance(weights, View)):
            raise ValueError("a graph's indptr, indices and weights must all be views, if one of them is")
        if not (indptr.format is indices.format is Format.INDEX and weights.format in FLOATS):
            raise ValueError("a graph needs indptr and indices in the format index, and weights in float32 or float64")
        if {indptr.rows, indices.rows, weights.rows} != {1} or indptr.cols < 1 or indices.cols != weights.cols:
            raise ValueError("a graph needs indptr of 1 x n+1, and indices and weights of 1 x e")
        if weights.offset % weights.format.words:
            raise ValueError(f"the weights' offset, {weights.offset}, splits an element")
        for view in (indptr, indices, weights):
            self._check_range(view.handle, view.offset, view.span)

    def _array(self, view: View) -> DeviceArray:
        return array_of(view, self._buffers)

    def _place(self, source: Array | View, format: Format) -> DeviceArray:
        """A copy in scratch memory."""
        if isinstance(source, View):
            return prepare.duplicate(self._launcher, self._array(source), source, format)
        self._counters.bytes_to_device += len(source) * format.storage.itemsize
        return prepare.upload(self._launcher, source, format)

    def _adopt_matrix(self, matrix: Matrix, cols: int) -> tuple[View, View, View]:
        """Its plan is kept, so that instructions need not check it."""
        indptr, indices, rows, entries = matrix.pattern
        pattern = self._adopt(indptr, rows + 1, Format.INDEX), self._adopt(indices, entries, Format.INDEX)
        patterns.cached_plan(self._launcher, pattern, cols, lambda: matrix.plan)
        return *pattern, self._adopt(matrix.values, entries, matrix.format)

    def _adopt(self, array: DeviceArray, count: int, format: Format) -> View:
        return View(self._handle_for(array.memory, count * format.words), 0, 1, count, count, format)

    def _handle_for(self, memory: Memory, words: int) -> int:
        handle = next(self._handles)
        self._buffers[handle] = memory
        self._register(handle, words)
        return handle

    def _run(self, op: Op, descriptor: Descriptor) -> None:
        self._may_have_clamped |= descriptor.format.is_fixed
        try:
            self._replays.run(op, descriptor, self._implementations[op].replay)
        finally:
            for view in filter(None, descriptor.operands[-_OUTPUTS[op] :]):
                self._buffer_changed(view.handle)

    def _launch(self, op: Op, descriptor: Descriptor) -> None:
        self._implementations[op].launch(self._launcher, Call(descriptor, self._buffers, self._clamped))

    def _buffer_changed(self, handle: int) -> None:
        if self._launcher.matrices.depends_on(handle):
            self._replays.forget(handle)
            self._launcher.matrices.forget(handle)

    def _mark(self) -> Marker:
        if not self._may_have_clamped:
            return Marker(self._runtime.event(), lambda: False)
        # Each batch has its own clamp flag, whose download is queued behind it, so polling never blocks.
        arrived, flag = self._transfers.start_download(self._clamped.memory, 0, WORD_BYTES)
        self._clamped, self._may_have_clamped = self._launcher.scratch(1, zeroed=True), False
        return Marker(arrived, lambda: bool(flag.any()))

    def _alloc(self, handle: int, words: int) -> None:
        self._buffers[handle] = self._launcher.scratch(words, zeroed=True).memory

    def _free(self, handle: int) -> None:
        self._buffer_changed(handle)
        self._replays.forget(handle)
        del self._buffers[handle]

    def _write(self, handle: int, offset: int, words: Array) -> None:
        self._buffer_changed(handle)
        self._transfers.upload(self._buffers[handle], offset * WORD_BYTES, words, np.uint32)

    def _read(self, handle: int, offset: int, count: int) -> Array:
        return self._transfers.download(self._buffers[handle], offset * WORD_BYTES, count, np.uint32)

    def _release_pools(self) -> None:
        self._transfers.release_pool()
        self._runtime.release_pool()

    def _close(self) -> None:
        self._transfers.release_pool()
        self._runtime.close()
