"""A MATMUL instruction's arguments, and blocks of them."""

from __future__ import annotations

from typing import NamedTuple

from smgp.hal.formats import Format
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.runtimes.base import ABSENT, DeviceArray


class Shape(NamedTuple):
    """A product has `rows` x `cols` results, each a sum of `terms` products: M, N and K in BLAS."""

    rows: int
    cols: int
    terms: int


class Product(NamedTuple):
    """`out = z + a b`, or `z - a b`, with `relu` at least 0. The sizes are those after transposing."""

    format: Format
    rows: int
    cols: int
    terms: int
    a: DeviceArray
    b: DeviceArray
    z: DeviceArray
    out: DeviceArray
    transpose_a: bool
    transpose_b: bool
    subtract: bool
    rounding: tuple[int, int, DeviceArray]
    relu: bool = False

    @classmethod
    def of(cls, call: Call, relu: bool) -> Product:
        options, left, result = call.descriptor.options, call.views[0], call.views[-1]
        flags = "transpose_a" in options, "transpose_b" in options, "subtract" in options
        a, b, z, out = (*call.arrays[:2], ABSENT, call.arrays[2]) if relu else call.arrays
        terms = left.rows if flags[0] else left.cols
        return cls(call.format, result.rows, result.cols, terms, a, b, z, out, *flags, call.rounding, relu)

    def block(self, row: int, col: int, term: int, side: int, terms: int) -> Product:
        """At most `side` rows and columns and `terms` terms, from these on."""
        return self._replace(
            rows=min(side, self.rows - row),
            cols=min(side, self.cols - col),
            terms=min(terms, self.terms - term),
            a=self.a.starting_at(term, row) if self.transpose_a else self.a.starting_at(row, term),
            b=self.b.starting_at(col, term) if self.transpose_b else self.b.starting_at(term, col),
            z=self.z.starting_at(row, col),
            out=self.out.starting_at(row, col),
        )
