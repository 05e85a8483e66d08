"""Writing results to device memory and to the host."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from smgp.rtl.buffers import Fifo, fired
from smgp.rtl.pipeline import pack, stage
from smgp.rtl.shapes import ADDRESS_BITS, Result, Shapes

STORE_DEPTH = 32


class Storer(wiring.Component):
    """Queues up to STORE_DEPTH results; `stored` pulses as each leaves.

    A vector at any word address becomes one write, or two if it straddles lines.
    """

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        super().__init__(
            {
                "i": In(stream.Signature(shapes.result, always_ready=True)),
                "memory": Out(shapes.memory.writer),
                "host": Out(stream.Signature(shapes.host.beat)),
                "stored": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        config = self._shapes.config
        queue = self._queue(m)
        entry = queue.payload
        bursts, beats = self.memory.bursts, self.memory.beats
        second_line = Signal()
        only_first_line = entry.straddles & ~second_line
        # Address and data are handed over together, so that a reset cannot come between them.
        writes = queue.valid & ~entry.to_host
        m.d.comb += [
            bursts.valid.eq(writes & beats.ready),
            bursts.payload.first.eq(entry.line + second_line),
            beats.valid.eq(writes & bursts.ready),
            beats.payload.data.eq(entry.vector.replicate(config.line_words // config.lanes)),
            beats.payload.words.eq(Mux(second_line, entry.words[config.line_words :], entry.words)),
            beats.payload.last.eq(1),
            self.host.valid.eq(queue.valid & entry.to_host),
            self.host.payload.eq(
                pack(self._shapes.host.beat, data=entry.vector, words=entry.words, last=entry.ends_burst)
            ),
            queue.ready.eq(Mux(entry.to_host, self.host.ready, bursts.ready & beats.ready & ~only_first_line)),
        ]
        with m.If(fired(beats)):
            m.d.sync += second_line.eq(only_first_line)
        m.d.sync += self.stored.eq(fired(queue))
        return m

    def _queue(self, m: Module) -> Any:
        config = self._shapes.config
        layout = data.StructLayout(
            {
                "vector": config.vector_bits,
                "words": 2 * config.line_words,
                "line": ADDRESS_BITS - config.offset_bits,
                "straddles": 1,
                "to_host": 1,
                "ends_burst": 1,
            }
        )
        m.submodules.queue = queue = Fifo(layout, STORE_DEPTH, slack=0)
        vector, outcome = self.i.payload.vector, self.i.payload.outcome
        to_host = outcome.result == Result.HOST
        offset = Mux(to_host, 0, outcome.store_at[: config.offset_bits])
        lane_bits = config.lanes.bit_length() - 1
        with m.If(self.i.valid):
            # Rotated, each word sits where its address puts it in a line, whichever line that is.
            rotation = Cat(Const(0, 5), outcome.store_at[:lane_bits])
            rotated = stage(m, (Cat(vector, vector) << rotation)[config.vector_bits : 2 * config.vector_bits])
            words = stage(m, ~(Const(-1, config.lanes) << outcome.count)[: config.lanes] << offset)
            line = stage(m, outcome.store_at[config.offset_bits :])
            is_for_host = stage(m, to_host)
            ends_burst = stage(m, outcome.ends_burst)
        fields = {"vector": rotated, "words": words, "line": line, "to_host": is_for_host, "ends_burst": ends_burst}
        m.d.sync += queue.i.valid.eq(self.i.valid)
        m.d.comb += queue.i.payload.eq(pack(layout, straddles=words[config.line_words], **fields))
        return queue.o
