"""The primitives as instructions for a device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, ClampedError, Coarsening, Network, Step
from smgp.executors.arrays.coarsening import coarsen
from smgp.executors.session import DeviceSession
from smgp.hal.formats import Array, Format, encode, from_fixed
from smgp.hal.isa import SIGNATURES, Descriptor, Op, View


class DeviceBlock(NamedTuple):
    """In fixed point a word is its value times 2^exponent; in floats the exponent is 0."""

    view: View
    exponent: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.view.rows, self.view.cols


class DeviceSparse(NamedTuple):
    """The operands of a sparse step: a CSR matrix, and perhaps a diagonal to add to it."""

    indptr: DeviceBlock
    indices: DeviceBlock
    values: DeviceBlock
    diagonal: DeviceBlock | None = None


class DeviceArrays(Arrays):
    """Turns each primitive into instructions, and in fixed point keeps track of the binary points."""

    def __init__(self, session: DeviceSession, format: Format) -> None:
        super().__init__(format, session.stats)
        self.session = session
        self.is_gpu = session.hal.info.kind == "gpu"
        self.forgive_clamping()

    @property
    def memory_bytes(self) -> int:
        return self.session.hal.info.memory_bytes

    def upload_sparse(self, matrix: sp.csr_array, bound: float) -> DeviceSparse:
        """Fixed point has only the square sparse step, so there empty rows are added to a wide matrix."""
        indptr, indices, values = square_csr(matrix)
        if not self.format.is_fixed:
            indptr = matrix.indptr
        return DeviceSparse(self.upload_indices(indptr), self.upload_indices(indices), self.upload(values[None], bound))

    def download_sparse(self, matrix: DeviceSparse) -> sp.csr_array:
        indptr, indices, values = (self.download(block)[0] for block in matrix[:3])
        shape = len(indptr) - 1, max(len(indptr) - 1, int(indices.max(initial=0)) + 1)
        whole = sp.csr_array((values.astype(np.float64), indices, indptr), shape=shape)
        if matrix.diagonal is None:
            return whole
        return (whole + sp.diags_array(self.download(matrix.diagonal)[0].astype(np.float64))).tocsr()

    def zeros(self, rows: int, cols: int, bound: float) -> DeviceBlock:
        return self.adopt(self.session.zeros(int(rows), int(cols), self.format), bound)

    def empty(self, rows: int, cols: int, bound: float) -> DeviceBlock:
        return self.adopt(self.session.empty(int(rows), int(cols), self.format), bound)

    def adopt(self, view: View, bound: float = 0.0) -> DeviceBlock:
        """Take over a whole buffer."""
        return DeviceBlock(self.session.adopt(view), _exponent_for(bound) if view.format.is_fixed else 0)

    def upload_indices(self, values: Array) -> DeviceBlock:
        return DeviceBlock(self.session.upload_indices(values), 0)

    def upload(self, values: Array, bound: float) -> DeviceBlock:
        self.session.flush()
        block = self.empty(values.shape[0], values.shape[1], bound)
        if self.format.is_fixed:
            values = np.ldexp(values, block.exponent - self.format.frac_bits, dtype=np.float64)
        words, clamped = encode(values, self.format)
        assert not clamped, "the caller's bound is too low"
        self.session.write(block.view, words)
        return block

    def store(self, out: DeviceBlock, values: Array) -> None:
        if not self.format.is_fixed and out.view.stride == out.view.cols:
            self.session.write(out.view, encode(values, self.format)[0])
            return
        given = self.upload(values, max(self.bound_of(out), float(np.abs(values).max(initial=0))))
        self.axpby(out, 1.0, given)
        self.free(given)

    def download(self, block: DeviceBlock) -> Array:
        values = self.peek(block)
        if block.view.format.is_fixed and self.session.hal.poll_status().clamped:
            raise ClampedError(f"{self.session.hal.device}: a result outgrew the range of {self.format}")
        return values

    def peek(self, block: DeviceBlock) -> Array:
        elements = self.session.download(block.view)
        return from_fixed(elements, block.exponent) if block.view.format.is_fixed else elements

    def between_rows(self, block: DeviceBlock, start: int, stop: int) -> DeviceBlock:
        return block._replace(view=block.view.between_rows(start, stop))

    def columns(self, block: DeviceBlock, start: int, stop: int) -> DeviceBlock:
        # A rank may hold no rows, and then its buffer has no word for the view to start at.
        return block._replace(
            view=block.view.columns(start, stop) if block.view.rows else block.view.columns(0, stop - start)
        )

    def full(self, rows: int, cols: int, value: float) -> DeviceBlock:
        block = self.empty(rows, cols, value)
        self._queue(Op.FILL, (block,), (value,))
        return block

    def inverse_root_degrees(self, edges: DeviceSparse) -> DeviceBlock:
        """A column, in floats: 1 / the square root of each row's sum."""
        rows = edges.indptr.shape[1] - 1
        row = self.empty(1, rows, 1.0)
        self.run(Op.DEGREE_SCALE, indptr=edges.indptr, weights=edges.values, out=row)
        return DeviceBlock(row.view._replace(rows=rows, cols=1, stride=1), 0)

    def random(self, out: DeviceBlock, amplitude: float, seed: int) -> None:
        alpha = round(math.ldexp(amplitude, out.exponent)) if self.format.is_fixed else amplitude
        self.session.queue(Op.RANDOM, Descriptor((out.view,), (alpha,), seed=seed))

    def steps(
        self,
        matrix: DeviceSparse,
        out: DeviceBlock,
        x: DeviceBlock,
        step: Step,
        count: int,
        on_step: Callable[[], None],
    ) -> None:
        scalars, scalar_shift = _scalars(self.format, *step)
        views, shift = [block and block.view for block in matrix], matrix.values.exponent + x.exponent - out.exponent
        turns = [
            Descriptor(
                (*views, source.view, target.view if step.gamma else None, target.view), scalars, shift, scalar_shift
            )
            for source, target in ((x, out), (out, x))
        ]
        for done in range(count):
            self.session.queue(Op.SPARSE_STEP, turns[done % 2])
            on_step()

    def sparse_product(
        self, matrix: DeviceSparse, out: DeviceBlock, x: DeviceBlock, gamma: float = 0.0, alpha: float = 1.0
    ) -> None:
        if not self.format.is_fixed:
            self._queue(Op.SPARSE_PRODUCT, (*matrix[:3], x, out if gamma else None, out), (alpha, gamma))
            return
        source, target = (self._lengthened(block, matrix.indptr.shape[1] - 1) for block in (x, out))
        self.steps(matrix, target, source, Step(alpha, 0.0, gamma), 1, lambda: None)
        if target is not out:
            self.axpby(out, 1.0, self.between_rows(target, 0, out.shape[0]))
        self.free(*{source, target} - {x, out})

    def laplacian_step(
        self,
        network: Network,
        out: DeviceBlock,
        x: DeviceBlock,
        step: Step,
        z: DeviceBlock | None = None,
        divisor: DeviceBlock | None = None,
    ) -> None:
        self._queue(Op.LAPLACIAN_STEP, (*network.edges[:3], network.shunts, divisor, x, z, out), tuple(step))

    def scale_rows(
        self, out: DeviceBlock, x: DeviceBlock, scale: DeviceBlock, alpha: float = 1.0, divide: bool = False
    ) -> None:
        self._queue(Op.SCALE_ROWS, (x, scale, out), (alpha,), ("divide",) if divide else ())

    def row_norms(self, out: DeviceBlock, x: DeviceBlock) -> None:
        self.run(Op.ROW_NORMS, x=x, out=out)

    def hardmax(self, x: DeviceBlock) -> None:
        self.run(Op.HARDMAX, x=x, out=x)

    def coarsen(self, edges: DeviceSparse, seed: int) -> Coarsening:
        self.session.flush()
        found = self.session.hal.coarsen_graph(edges.indptr.view, edges.indices.view, edges.values.view, seed)
        if found is None:
            return coarsen(self, self.download_sparse(edges), seed)
        self.stats.device["coarsen"] += 1
        matrices = [DeviceSparse(*map(self.adopt, views)) for views in found[1:]]
        entry_share = found.coarse[1].cols / max(edges.indices.shape[1], 1)
        return Coarsening(found.coarse[0].cols - 1, entry_share, self.adopt(found.degrees), *matrices)

    def axpby(self, out: DeviceBlock, alpha: float, x: DeviceBlock, beta: float = 0.0) -> None:
        scalars, scalar_shift = _scalars(self.format, math.ldexp(alpha, out.exponent - x.exponent), beta)
        operands = x.view, out.view if beta else None, out.view
        self.session.queue(Op.AXPBY, Descriptor(operands, scalars, scalar_shift=scalar_shift))

    def matmul(self, out: DeviceBlock, a: DeviceBlock, b: DeviceBlock, subtract: bool = False) -> None:
        shift = a.exponent + b.exponent - out.exponent
        if subtract:
            self.run(Op.MATMUL, shift, "subtract", a=a, b=b, z=out, out=out)
        else:
            self.run(Op.MATMUL, shift, a=a, b=b, out=out)

    def inner_products(self, out: DeviceBlock, x: DeviceBlock, y: DeviceBlock) -> None:
        self.run(Op.MATMUL, x.exponent + y.exponent - out.exponent, "transpose_a", a=x, b=y, out=out)

    def scale_columns(self, out: DeviceBlock, x: DeviceBlock, scale: DeviceBlock) -> None:
        self.run(Op.SCALE_COLUMNS, x.exponent + scale.exponent - out.exponent, x=x, scale=scale, out=out)

    def column_norms(self, x: DeviceBlock, bound: float) -> Array:
        norms = self.empty(1, x.view.cols, bound)
        self.run(Op.COLUMN_NORMS, x.exponent - norms.exponent, x=x, out=norms)
        values = np.asarray(self.download(norms)[0], np.float64)
        self.free(norms)
        return values

    def run(self, op: Op, shift: int = 0, *options: str, **blocks: Any) -> None:
        """Queue an instruction that has no scalars."""
        operands = (blocks.get(operand.name) for operand in SIGNATURES[op].operands)
        views = tuple(block and block.view for block in operands)
        self.session.queue(op, Descriptor(views, (), shift, options=frozenset(options)))

    def resolution(self, block: DeviceBlock) -> float:
        return math.ldexp(1.0, -block.exponent) if self.format.is_fixed else 0.0

    def free(self, *blocks: DeviceBlock) -> None:
        for block in blocks:
            self.session.recycle(block.view)

    def flush(self) -> None:
        self.session.flush()

    def has_clamped(self) -> bool:
        self.session.wait()
        return self.session.hal.poll_status().clamped

    def forgive_clamping(self) -> bool:
        return self.format.is_fixed and self.session.take_clamp_flag()

    def close(self) -> None:
        self.session.close()

    def _lengthened(self, block: DeviceBlock, rows: int) -> DeviceBlock:
        """The block, or a copy with rows of zeros added."""
        if block.shape[0] == rows:
            return block
        longer = self.zeros(rows, block.shape[1], self.bound_of(block))
        self.axpby(self.between_rows(longer, 0, block.shape[0]), 1.0, block)
        return longer

    def _queue(
        self, op: Op, blocks: tuple[Any, ...], scalars: tuple[float, ...], options: tuple[str, ...] = ()
    ) -> None:
        """Queue an instruction in floats, whose operands come in the order of its signature."""
        views = tuple(block and block.view for block in blocks)
        self.session.queue(op, Descriptor(views, scalars, options=frozenset(options)))


def square_csr(matrix: Any) -> tuple[Array, Array, Array]:
    """Row pointers, columns and values of a CSR matrix with empty rows added, as the sparse step needs it square."""
    entries = matrix.indptr[-1]
    indptr = np.pad(matrix.indptr, (0, max(matrix.shape) - matrix.shape[0]), mode="edge")
    return indptr, matrix.indices[:entries], matrix.data[:entries]


def _scalars(format: Format, *values: float) -> tuple[tuple[float, ...], int]:
    if not format.is_fixed:
        return values, 0
    shift = min(_exponent_for(max(map(abs, values))), SIGNATURES[Op.AXPBY].max_scalar_shift)
    return tuple(round(math.ldexp(value, shift)) for value in values), shift


def _exponent_for(bound: float) -> int:
    """The most fractional bits with which a word still holds twice the bound."""
    return 30 - math.ceil(math.log2(bound or 1))
