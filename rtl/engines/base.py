"""What every engine is."""

from __future__ import annotations

from typing import Any, ClassVar

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from smgp.hal.card.layout import Slot
from smgp.hal.isa import SIGNATURES, Op
from smgp.rtl.shapes import COMMAND, FAULT, Result, Shapes


class Sequencer(wiring.Component):
    """An engine's loops. It leaves reset when one of its commands starts, and ends with `finish` or a `fault`."""

    OPS: ClassVar[tuple[Op, ...]] = ()

    def __init__(self, shapes: Shapes, **more_ports: Any) -> None:
        self.shapes = shapes
        self.lanes = shapes.config.lanes
        ports = {"command": In(COMMAND), "micro_ops": Out(stream.Signature(shapes.micro_op)), "fault": Out(FAULT)}
        super().__init__(ports | more_ports)

    @classmethod
    def commands(cls) -> tuple[str, ...]:
        """The fields of `command.runs` that start this engine."""
        return tuple(op.label for op in cls.OPS)

    def operand(self, slot: Slot) -> Any:
        return self.command.operands[slot]

    def option(self, op: Op, name: str) -> Any:
        return self.command.options[SIGNATURES[op].options.index(name)]

    def set(self, m: Module, **fields: Any) -> None:
        """Set fields of the micro-operation on offer."""
        m.d.comb += [self.micro_ops.payload[name].eq(value) for name, value in fields.items()]

    def offer(self, m: Module, when: Any = 1, **fields: Any) -> Any:
        """Offer a micro-operation. What follows in `with self.offer(...)` happens when it is taken."""
        self.set(m, **fields)
        m.d.comb += self.micro_ops.valid.eq(when)
        return m.If(self.micro_ops.ready & when)

    def finish(self, m: Module) -> None:
        self.offer(m, result=Result.FINISH, count=1)
