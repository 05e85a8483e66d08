"""Registers and counters from which the blocks are written. Each adds its statements where it is called."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data


def register(shape: Any) -> Any:
    """A register for data. It has no reset: a valid bit or a state says when it means something."""
    return Signal(shape, reset_less=True, src_loc_at=1)


def stage(m: Module, value: Any) -> Any:
    """`value`, one cycle later."""
    later = Signal(value.shape(), reset_less=True, src_loc_at=1)
    m.d.sync += later.eq(value)
    return later


def delay_line(m: Module, value: Any, cycles: int) -> list[Any]:
    """`value` now, and after each of so many cycles."""
    taps = [value]
    for _ in range(cycles):
        delayed = stage(m, taps[-1])
        taps.append(delayed)
    return taps


def pack(layout: data.StructLayout, source: Any = None, **fields: Any) -> Any:
    """A struct of the given fields; the others come from the struct `source`."""
    return layout(Cat(_fitted(fields[name] if name in fields else source[name], field.width) for name, field in layout))


def _fitted(value: Any, width: int) -> Value:
    bits = Value.cast(value)
    return bits[:width] if len(bits) >= width else Cat(bits, Value.cast(0).replicate(width))[:width]


def low_product(m: Module, a: Value, b: Value) -> Value:
    """The low word of a product, one cycle later, from 16-bit multipliers that feed registers directly."""
    low = stage(m, a[:16] * b[:16])
    cross_a = stage(m, (a[16:] * b[:16])[:16])
    cross_b = stage(m, (a[:16] * b[16:])[:16])
    return Cat(low[:16], (low[16:] + cross_a + cross_b)[:16])


class Tally:
    """Counts up to `limit` things that come and go. `any` is a register."""

    def __init__(self, m: Module, limit: int, up: Value, down: Value, init: int = 0) -> None:
        self.count = Signal(range(limit + 1), init=init, src_loc_at=1)
        self.any = Signal(init=init > 0, name=f"any_{self.count.name}")
        with m.If(up & ~down):
            m.d.sync += [self.count.eq(self.count + 1), self.any.eq(1)]
        with m.Elif(down & ~up):
            m.d.sync += [self.count.eq(self.count - 1), self.any.eq(self.count != 1)]


class Loop:
    """`for index in range(0, limit, step)`, but with at least one turn, and starting over after the last.

    `last` is a register, so that loops nest without long paths.
    """

    def __init__(self, m: Module, limit: Value, step: int = 1) -> None:
        self._m, self._limit, self._step = m, limit, step
        self.index = register(len(limit))
        self.last = register(1)
        self._left = register(len(limit))
        self.size = Mux(self.last, self._left[: step.bit_length()], step)

    def restart(self) -> None:
        self._m.d.sync += [self.index.eq(0), self._left.eq(self._limit), self.last.eq(self._limit <= self._step)]

    def advance(self) -> None:
        with self._m.If(self.last):
            self.restart()
        with self._m.Else():
            self._m.d.sync += [
                self.index.eq(self.index + self._step),
                self._left.eq(self._left - self._step),
                self.last.eq(self._left <= 2 * self._step),
            ]


class Sweep:
    """Visits a matrix in strips of `width` columns, each from top to bottom."""

    def __init__(self, m: Module, rows: Value, cols: Value, width: int) -> None:
        self._m = m
        self.rows, self.strips = Loop(m, rows), Loop(m, cols, width)
        self.last = self.rows.last & self.strips.last
        self.place = {"row": self.rows.index, "column": self.strips.index, "count": self.strips.size}

    def restart(self) -> None:
        self.rows.restart()
        self.strips.restart()

    def advance(self) -> None:
        self.rows.advance()
        with self._m.If(self.rows.last):
            self.strips.advance()
