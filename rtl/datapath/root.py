"""Correctly rounded square roots and inverse square roots."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from smgp.hal.formats import WORD_MAX
from smgp.rtl.config import WORD_BITS
from smgp.rtl.pipeline import register
from smgp.rtl.shapes import SUM_BITS

_SHIFTS = 31
_DIVISOR_BITS = 62
RADICAND = data.StructLayout({"total": signed(SUM_BITS), "shift": range(_SHIFTS), "inverse": 1})


class Root(wiring.Component):
    """`sqrt(total / 4^shift)`, or with `inverse` `sqrt(8^shift / total)`, to nearest with ties to even.

    Both are sqrt(N / D). Long division gives 4N / D a bit a cycle, and those bits feed a square root,
    which is twice the result, rounded down; it was a tie if neither leaves a remainder. One root takes
    about 100 cycles, during which `i` must wait. An inverse root of a total that is not positive is 0.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(RADICAND, always_ready=True)),
                "o": Out(stream.Signature(WORD_BITS, always_ready=True)),
                "clamped": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        given = self.i.payload
        dividend = register(SUM_BITS)
        divisor = register(_DIVISOR_BITS)
        remainder = register(_DIVISOR_BITS)
        quotient_bits = register(2)
        doubled_root = register(SUM_BITS // 2)
        root_remainder = register(SUM_BITS // 2 + 1)
        steps = register(range(SUM_BITS + 1))
        is_negative = register(1)
        is_zero = register(1)
        is_tie = register(1)
        rounded_up = register(SUM_BITS // 2)

        has_pair = Signal()
        m.d.sync += [has_pair.eq(0), self.o.valid.eq(0), self.clamped.eq(0)]
        with m.If(has_pair):
            digit = _subtract_if_fits(m, root_remainder, quotient_bits, Cat(Const(1, 2), doubled_root))
            m.d.sync += doubled_root.eq(Cat(digit, doubled_root))

        with m.FSM():
            with m.State("idle"), m.If(self.i.valid):
                m.d.sync += [
                    dividend.eq(Mux(given.inverse, _power(given.shift, 3), given.total).shift_left(2)),
                    divisor.eq(Mux(given.inverse, given.total, _power(given.shift, 2))),
                    is_negative.eq(given.total[-1]),
                ]
                m.next = "clear"
            with m.State("clear"):
                m.d.sync += [value.eq(0) for value in (remainder, doubled_root, root_remainder, steps)]
                m.d.sync += is_zero.eq(is_negative | (divisor == 0))
                m.next = "divide"
            with m.State("divide"):
                digit = _subtract_if_fits(m, remainder, dividend[-1], divisor)
                m.d.sync += [
                    dividend.eq(dividend.shift_left(1)),
                    quotient_bits.eq(Cat(digit, quotient_bits)),
                    has_pair.eq(steps[0]),
                    steps.eq(steps + 1),
                ]
                with m.If(steps == SUM_BITS - 1):
                    m.next = "last pair"
            with m.State("last pair"):
                m.next = "round"
            with m.State("round"):
                m.d.sync += [
                    rounded_up.eq((doubled_root + 1)[1:]),
                    is_tie.eq(doubled_root[0] & (remainder == 0) & (root_remainder == 0)),
                ]
                m.next = "deliver"
            with m.State("deliver"):
                clamps = rounded_up[WORD_BITS - 1 :].any()
                word = Mux(clamps, WORD_MAX, Cat(rounded_up[0] & ~is_tie, rounded_up[1:WORD_BITS]))
                m.d.sync += [
                    self.o.valid.eq(1),
                    self.o.payload.eq(Mux(is_zero, 0, word)),
                    self.clamped.eq(clamps & ~is_zero),
                ]
                m.next = "idle"
        return m


def _power(shift: Value, bits: int) -> Value:
    """2^(bits * shift)."""
    return Cat(Cat(bit, Const(0, bits - 1)) for bit in (1 << shift)[:_SHIFTS])


def _subtract_if_fits(m: Module, remainder: Signal, brought_down: Value, amount: Value) -> Value:
    """One step of a digit-by-digit method. Returns the digit."""
    widened = Cat(brought_down, remainder)
    difference = widened - amount
    fits = ~difference[-1]
    m.d.sync += remainder.eq(Mux(fits, difference, widened))
    return fits
