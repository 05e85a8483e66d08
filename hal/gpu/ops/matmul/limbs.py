"""Exact fixed-point products on tensor cores: words are cut into signed bytes, which the vendor's BLAS multiplies."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

from smgp.hal.gpu.launcher import Launcher, sum_bytes
from smgp.hal.gpu.ops.matmul.product import Product, Shape
from smgp.hal.gpu.runtimes.base import ABSENT, DeviceArray, Gemm

_LIMBS = 4
_WEIGHTS = 2 * _LIMBS - 1
_PACK = 4
_CHUNK = 4 * _PACK  # bytes; tensor cores want all sizes in multiples of this
# Each term adds up to four products of at most 2^14 to an int32, so 2^15 terms could overflow it.
_PASS_TERMS = 2**14
_BLOCK_SIDE = 4096  # with _PASS_TERMS, this keeps the scratch arrays under 1.5 GB
_MIN_SIDE = 64
_MIN_PASS_PRODUCTS = 2**29


def is_worthwhile(shape: Shape) -> bool:
    """Whether the work of one pass repays its dozen launches, and the trips of limbs and weights through memory."""
    rows, cols, terms = min(shape.rows, _BLOCK_SIDE), min(shape.cols, _BLOCK_SIDE), min(shape.terms, _PASS_TERMS)
    return min(rows, cols, terms) >= _MIN_SIDE and rows * cols * terms >= _MIN_PASS_PRODUCTS


def multiply(launcher: Launcher, gemm: Callable[[Gemm], None], whole: Product) -> None:
    format, largest = whole.format, whole.block(0, 0, 0, _BLOCK_SIDE, _PASS_TERMS)
    height, width = _padded(largest.rows), _padded(largest.cols)
    left, right = _Limbs(launcher, largest, height), _Limbs(launcher, largest, width)
    products = launcher.scratch(_WEIGHTS * height * width)._replace(stride=width)
    totals = launcher.scratch(height * width, sum_bytes(format)) if whole.terms > _PASS_TERMS else ABSENT

    steps = (whole.rows, _BLOCK_SIDE), (whole.cols, _BLOCK_SIDE), (whole.terms, _PASS_TERMS)
    for row, col, term in itertools.product(*(range(0, size, step) for size, step in steps)):
        block = whole.block(row, col, term, _BLOCK_SIDE, _PASS_TERMS)
        rows, cols, terms = _padded(block.rows), _padded(block.cols), _padded(block.terms)
        left.split(block.a, block.rows, block.terms, lines_are_rows=not block.transpose_a, descending=False)
        right.split(block.b, block.cols, block.terms, lines_are_rows=block.transpose_b, descending=True)
        for weight in range(_WEIGHTS):
            # The limbs run in opposite orders, so all pairs of one weight make a single, longer product.
            lowest, highest = max(0, weight - _LIMBS + 1), min(weight, _LIMBS - 1)
            a = DeviceArray(left.bytes.memory, lowest * terms, _LIMBS * terms)
            b = DeviceArray(right.bytes.memory, (_LIMBS - 1 - highest) * terms, _LIMBS * terms)
            out = products._replace(offset=weight * height * width)
            launcher.start(
                partial(gemm, Gemm(format, rows, cols, (highest - lowest + 1) * terms, a, b, out, False, True))
            )
        earlier, later = totals if term else ABSENT, totals if term + block.terms < whole.terms else ABSENT
        arrays = products, left.corrections, right.corrections, earlier, later, block.z, block.out
        sizes = block.rows, block.cols, height, int(block.subtract)
        launcher.launch("limbs.combine", format, block.rows * block.cols, *arrays, *block.rounding, *sizes, PACK=_PACK)


class _Limbs:
    """Scratch for one operand's limbs, and for the correction that each row or column needs (see limbs.cl)."""

    def __init__(self, launcher: Launcher, largest: Product, lines: int) -> None:
        self._launcher, self._format = launcher, largest.format
        words = lines * _padded(largest.terms)
        self._shares = launcher.scratch(words // _CHUNK, sum_bytes(self._format))
        self.bytes = launcher.scratch(words)
        self.corrections = launcher.scratch(lines, sum_bytes(self._format))

    def split(self, x: DeviceArray, lines: int, terms: int, lines_are_rows: bool, descending: bool) -> None:
        launch, padded, chunks = self._launcher.launch, _padded(lines), _padded(terms) // _CHUNK
        sizes = lines, terms, padded, chunks, int(lines_are_rows), int(descending)
        launch("limbs.split", self._format, padded * chunks, x, self.bytes, self._shares, *sizes, PACK=_PACK)
        launch("reduce.fold", self._format, padded, self._shares, self.corrections, chunks, padded, chunks)


def _padded(size: int) -> int:
    return -(-size // _CHUNK) * _CHUNK
