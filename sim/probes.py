"""Rules of the card that no instruction's result shows. The diff checks them on a fresh `sim`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from smgp.hal.card.layout import Counter, Fault, Register
from smgp.hal.card.link import Link
from smgp.hal.device import Device
from smgp.hal.errors import DeviceFaultError
from smgp.hal.formats import WORD_BYTES, Format
from smgp.hal.isa import Batch, Descriptor, Op, View

_TAIL_WORDS = 256  # of the card's memory; whole lines, and more than a burst
_LONG_FILL_WORDS = 1 << 17


def first_broken_rule(device: Device, link: Link, allow_dma: Callable[[bool], None]) -> str | None:
    """The device must have no buffers, and is of no use afterwards."""
    return _spare_offsets(link) or _end_of_memory(device) or _failed_fetch(device, allow_dma)


def _spare_offsets(link: Link) -> str | None:
    past_the_last = max(*Register, *Counter) + 2 * WORD_BYTES
    for offset in (past_the_last, 0x800, 0x800 + Register.IDENTITY):
        if word := link.read_register(offset):
            return f"offset {offset:#x} has no register, but reads {word:#x}"
    return None


def _end_of_memory(device: Device) -> str | None:
    head = device.alloc(_TAIL_WORDS)
    between = device.alloc(device.info.memory_bytes // WORD_BYTES - 2 * _TAIL_WORDS)
    tail = device.alloc(_TAIL_WORDS)
    device.free(between)
    no_weights = [View(tail, offset, 1, 0, 0, Format.Q8_24) for offset in range(0, _TAIL_WORDS, 32)]
    pointers, out = View(head, 0, 1, 2, 2, Format.INDEX), View(head, 8, 1, 1, 1, Format.Q8_24)
    try:
        device.read(tail, 0, _TAIL_WORDS)
        if device.info.supports(Op.DEGREE_SCALE, Format.Q8_24):
            for weights in no_weights:
                device.wait(device.execute(Batch().add(Op.DEGREE_SCALE, Descriptor((pointers, weights, out)))))
    except DeviceFaultError as fault:
        return f"the card reads past an operand at the end of its memory ({fault})"
    return None


def _failed_fetch(device: Device, allow_dma: Callable[[bool], None]) -> str | None:
    """Commands are fetched ahead, but a fetch that fails must stop the queue only at its own command."""
    block = View(device.alloc(_LONG_FILL_WORDS), 0, 1, _LONG_FILL_WORDS, _LONG_FILL_WORDS, Format.Q8_24)
    device.read(block.handle, 0, 1)  # zeroes it now
    written = device.counters().hbm_writes
    running = device.execute(Batch().add(Op.FILL, Descriptor((block,), (1,))))
    device.poll_interval = 1e-7
    while device.counters().hbm_writes == written and not device.poll().done:  # each poll lets a little time pass
        pass
    allow_dma(False)
    with suppress(DeviceFaultError):
        device.wait(device.execute(Batch()))
    status = device.poll()
    if status.completed != running or Fault.HOST_BUS.meaning not in (status.fault or ""):
        return f"the fetch of fence {running + 1} failed, but fence {status.completed} ended with {status.fault!r}"
    return None
