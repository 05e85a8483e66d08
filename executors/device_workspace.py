"""The primitives as instructions for a device."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors import device_laplacian
from smgp.executors.workspace import ClampedError, Laplacian, Stats, Step, Workspace
from smgp.hal import SMGPU_HAL
from smgp.hal.formats import Array, Format, decode, encode
from smgp.hal.isa import SIGNATURES, Batch, Descriptor, Irq, Op, View

# Short batches get the device started early; a short queue keeps progress and interruption prompt.
_BATCH_LENGTH = 16
_BATCHES_IN_FLIGHT = 4
# Small blocks are used again. That saves making them, and the device has seen their instructions before.
_KEPT_WORDS, _KEPT_BLOCKS = 1 << 16, 2
_KEPT_DESCRIPTORS = 1024
_LABELS = {op: op.label for op in Op}


class DeviceBlock(NamedTuple):
    """In fixed point a word is its value times 2^exponent; in floats the exponent is 0."""

    view: View
    exponent: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.view.rows, self.view.cols


class DeviceWorkspace(Workspace):
    def __init__(self, hal: SMGPU_HAL, format: Format, stats: Stats) -> None:
        super().__init__(format, stats)
        self.hal = hal
        self._device = hal.back_end
        self._handles: set[int] = set()
        self._idle: defaultdict[tuple[int, int, Format], list[View]] = defaultdict(list)
        self._batch = Batch()
        self._sent: dict[Descriptor, Descriptor] = {}
        self._fences: deque[int] = deque()
        self.forgive_clamping()

    def laplacian(self, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
        return device_laplacian.build(self, adjacency, normalized)

    def download_laplacian(self, laplacian: Laplacian) -> sp.csr_array:
        indptr, indices, values, diagonal = (self.download(block)[0] for block in laplacian.matrix)
        off_diagonal = sp.csr_array((values.astype(np.float64), indices, indptr), shape=(len(diagonal),) * 2)
        return (off_diagonal + sp.diags_array(diagonal.astype(np.float64))).tocsr()

    def zeros(self, rows: int, cols: int, bound: float, format: Format | None = None) -> DeviceBlock:
        format = format or self.format
        view = View(self._device.alloc(rows * cols * format.words), 0, rows, cols, cols, format)
        return self.adopt(view, bound)

    def empty(self, rows: int, cols: int, bound: float, format: Format | None = None) -> DeviceBlock:
        idle = self._idle[rows, cols, format or self.format]
        return self.adopt(idle.pop(), bound) if idle else self.zeros(rows, cols, bound, format)

    def adopt(self, view: View, bound: float = 0.0) -> DeviceBlock:
        """Take over a whole buffer."""
        self._handles.add(view.handle)
        return DeviceBlock(view, _exponent_for(bound) if view.format.is_fixed else 0)

    def upload(self, values: Array, bound: float, format: Format | None = None) -> DeviceBlock:
        self._flush()
        block = self.empty(values.shape[0], values.shape[1], bound, format)
        format = block.view.format
        if format.is_fixed:
            values = np.ldexp(values, block.exponent - format.frac_bits, dtype=np.float64)
        words, clamped = encode(values, format)
        assert not clamped, "the caller's bound is too low"
        self.hal.upload(block.view, words)
        return block

    def download(self, block: DeviceBlock) -> Array:
        self._flush()
        view = block.view
        words = self.hal.download(view, view.span)
        values = decode(words, view.format, view.rows * view.cols).reshape(block.shape)
        if not view.format.is_fixed:
            return values
        if self.hal.poll_status().clamped:
            raise ClampedError(f"{self.hal.device}: a result outgrew the range of {self.format}")
        return np.asarray(np.ldexp(values, self.format.frac_bits - block.exponent))

    def columns(self, block: DeviceBlock, start: int, stop: int) -> DeviceBlock:
        return block._replace(view=block.view.columns(start, stop))

    def random(self, out: DeviceBlock, amplitude: float, seed: int) -> None:
        alpha = round(math.ldexp(amplitude, out.exponent)) if self.format.is_fixed else amplitude
        self._queue(Op.RANDOM, Descriptor((out.view,), (alpha,), seed=seed))

    def steps(
        self,
        laplacian: Laplacian,
        out: DeviceBlock,
        x: DeviceBlock,
        step: Step,
        count: int,
        on_step: Callable[[], None],
    ) -> None:
        scalars, scalar_shift = _scalars(self.format, *step)
        matrix, shift = [block.view for block in laplacian.matrix], laplacian.matrix[2].exponent
        turns = [
            Descriptor(
                (*matrix, source.view, target.view if step.gamma else None, target.view), scalars, shift, scalar_shift
            )
            for source, target in ((x, out), (out, x))
        ]
        for done in range(count):
            self._queue(Op.SPARSE_STEP, turns[done % 2])
            on_step()

    def axpby(self, out: DeviceBlock, alpha: float, x: DeviceBlock, beta: float = 0.0) -> None:
        scalars, scalar_shift = _scalars(self.format, math.ldexp(alpha, out.exponent - x.exponent), beta)
        operands = x.view, out.view if beta else None, out.view
        self._queue(Op.AXPBY, Descriptor(operands, scalars, scalar_shift=scalar_shift))

    def matmul(
        self, out: DeviceBlock, a: DeviceBlock, b: DeviceBlock, transpose_a: bool = False, subtract: bool = False
    ) -> None:
        options = frozenset(["transpose_a"] * transpose_a + ["subtract"] * subtract)
        shift = a.exponent + b.exponent - out.exponent
        self.run(Op.MATMUL, shift, options, a=a, b=b, z=out if subtract else None, out=out)

    def scale_columns(self, out: DeviceBlock, x: DeviceBlock, scale: DeviceBlock) -> None:
        self.run(Op.SCALE_COLUMNS, x.exponent + scale.exponent - out.exponent, x=x, scale=scale, out=out)

    def column_norms(self, x: DeviceBlock, bound: float) -> Array:
        norms = self.empty(1, x.view.cols, bound)
        self.run(Op.COLUMN_NORMS, x.exponent - norms.exponent, x=x, out=norms)
        values = np.asarray(self.download(norms)[0], np.float64)
        self.free(norms)
        return values

    def run(self, op: Op, shift: int = 0, options: frozenset[str] = frozenset(), **blocks: Any) -> None:
        """Queue an instruction that has no scalars."""
        operands = (blocks.get(operand.name) for operand in SIGNATURES[op].operands)
        self._queue(op, Descriptor(tuple(block and block.view for block in operands), (), shift, options=options))

    def resolution(self, block: DeviceBlock) -> float:
        return math.ldexp(1.0, -block.exponent) if self.format.is_fixed else 0.0

    def free(self, *blocks: DeviceBlock) -> None:
        for view in (block.view for block in blocks):
            if view.span <= _KEPT_WORDS and len(idle := self._idle[view.rows, view.cols, view.format]) < _KEPT_BLOCKS:
                idle.append(view)
            else:
                self._flush()
                self._handles.remove(view.handle)
                self._device.free(view.handle)

    def forgive_clamping(self) -> bool:
        if not self.format.is_fixed:
            return False
        self._flush()
        self.hal.wait_done()
        clamped = self.hal.poll_status().clamped
        self.hal.ack_irq(Irq.CLAMPED)
        return clamped

    def close(self) -> None:
        while self._handles:
            self._device.free(self._handles.pop())

    def _queue(self, op: Op, descriptor: Descriptor) -> None:
        self.stats.device[_LABELS[op]] += 1
        # A device knows a descriptor by sight, and does not check it again.
        if len(self._sent) == _KEPT_DESCRIPTORS:
            self._sent.clear()
        descriptor = self._sent.setdefault(descriptor, descriptor)
        if len(self._batch.add(op, descriptor).instructions) == _BATCH_LENGTH:
            self._flush()

    def _flush(self) -> None:
        if self._batch.instructions:
            batch, self._batch = self._batch, Batch()
            self._fences.append(self.hal.submit(batch))
            if len(self._fences) > _BATCHES_IN_FLIGHT:
                self.hal.wait_done(fence=self._fences.popleft())


def _scalars(format: Format, *values: float) -> tuple[tuple[float, ...], int]:
    if not format.is_fixed:
        return values, 0
    shift = min(_exponent_for(max(map(abs, values))), SIGNATURES[Op.AXPBY].max_scalar_shift)
    return tuple(round(math.ldexp(value, shift)) for value in values), shift


def _exponent_for(bound: float) -> int:
    """The most fractional bits with which a word still holds twice the bound."""
    return 30 - math.ceil(math.log2(bound or 1))
