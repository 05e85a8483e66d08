"""The engines of one configuration."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from smgp.rtl.buffers import fired
from smgp.rtl.config import WORD_BITS
from smgp.rtl.engines.algebra import BindEngine, BundleEngine, PermuteEngine
from smgp.rtl.engines.asking import AskingSequencer
from smgp.rtl.engines.base import Sequencer
from smgp.rtl.engines.copy import CopyEngine
from smgp.rtl.engines.matching import MatchEngine
from smgp.rtl.engines.matmul import MatmulEngine
from smgp.rtl.engines.random import RandomEngine
from smgp.rtl.engines.search import SearchEngine
from smgp.rtl.engines.spectral import SpectralEngine
from smgp.rtl.engines.transfer import TransferEngine
from smgp.rtl.engines.tree import TreeEngine
from smgp.rtl.engines.vector import AxpbyEngine, ColumnEngine
from smgp.rtl.pipeline import stage
from smgp.rtl.shapes import COMMAND, FAULT, Shapes

SEQUENCERS: dict[str, type[Sequencer]] = {
    "transfer": TransferEngine,
    "copy": CopyEngine,
    "random": RandomEngine,
    "axpby": AxpbyEngine,
    "columns": ColumnEngine,
    "matmul": MatmulEngine,
    "spectral": SpectralEngine,
    "bind": BindEngine,
    "permute": PermuteEngine,
    "bundle": BundleEngine,
    "search": SearchEngine,
    "tree": TreeEngine,
    "matching": MatchEngine,
}


class EngineBank(wiring.Component):
    """While `run` is high, the command's engine works and its micro-operations come out; the rest are in reset."""

    def __init__(self, shapes: Shapes) -> None:
        ops = set(shapes.config.ops)
        self._engines = {name: kind(shapes) for name, kind in SEQUENCERS.items() if ops & set(kind.OPS) or not kind.OPS}
        self._readers: list[Any] = [
            port for engine in self._engines.values() for port in getattr(engine, "readers", ())
        ]
        host_bursts = stream.Signature(shapes.host.burst)
        super().__init__(
            {
                "command": In(COMMAND),
                "run": In(1),
                "micro_ops": Out(stream.Signature(shapes.micro_op, always_ready=True)),
                "has_room": In(1),
                "replies": In(stream.Signature(WORD_BITS, always_ready=True)),
                "settled": In(1),
                "fault": Out(FAULT),
                "readers": Out(shapes.memory.reader).array(len(self._readers)),
                "host_reads": Out(host_bursts),
                "host_writes": Out(host_bursts),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        outputs = []
        reply = stage(m, self.replies.payload)
        for name, engine in self._engines.items():
            works = Signal(name=f"{name}_works")
            may_send = Signal(name=f"{name}_may_send")
            has_sent = Signal(name=f"{name}_has_sent")
            m.submodules[name] = ResetInserter(~works)(engine)
            m.d.sync += [
                works.eq(self.run & Cat(self.command.runs[label] for label in engine.commands()).any()),
                may_send.eq(works & self.has_room),
                has_sent.eq(works & fired(engine.micro_ops)),
            ]
            m.d.comb += [engine.command.eq(self.command), engine.micro_ops.ready.eq(may_send)]
            if isinstance(engine, AskingSequencer):
                m.d.sync += [engine.replies.valid.eq(self.replies.valid), engine.settled.eq(self.settled)]
                m.d.comb += engine.replies.payload.eq(reply)
            sent = stage(m, Mux(works, engine.micro_ops.payload, 0))
            outputs.append((has_sent, sent, engine.fault))
        # A resting engine sends zeros.
        merged = self.micro_ops.valid, self.micro_ops.payload, self.fault
        m.d.comb += [port.eq(reduce(or_, each)) for port, *each in zip(merged, *outputs, strict=True)]
        for inner, outer in zip(self._readers, self.readers, strict=True):
            connect(m, inner, flipped(outer))
        connect(m, self._engines["transfer"].reads, flipped(self.host_reads))
        connect(m, self._engines["transfer"].writes, flipped(self.host_writes))
        return m
