"""Taking a device's queue through a chain, and noting what the host sees of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from smgp.golden_models.case import Chain, Queueing
from smgp.hal.device import Device, Status
from smgp.hal.errors import DeviceFaultError, DeviceTimeoutError
from smgp.hal.isa import ALL_ENGINES, ENGINE_OF, Batch, Instruction, Irq, Op

# What the host saw, by a description that fits into a sentence.
Sightings = dict[str, object]

STALL_SEEDS = 2**30
_HALT_SECONDS = 0.01
# At 100 MHz, enough for a card to start an instruction and have reads in flight.
_RESTART_SECONDS = 1e-6
_WATCH_SECONDS, _MOST_POLLS = 1e-7, 10_000


def drive(device: Device, chain: Chain, batch: Batch) -> tuple[bool, Sightings]:
    """Run the batch, and leave the device ready for more. Returns the clamp flag, and what else is to be compared."""
    if all(case.queueing == Queueing() for case in chain):
        device.ack_irq(Irq.CLAMPED)
        return device.wait(device.execute(batch)).clamped, {}
    for irq in Irq:
        device.ack_irq(irq)
    if any(case.queueing.stops for case in chain):
        return False, _stop_and_recover(device, chain, batch)

    seen = _start_and_reset(device, chain, batch) if any(case.queueing.restart for case in chain) else {}
    status = device.wait(device.execute(batch))
    # The clamp flag has a check of its own, which allows for the roundings of a chain.
    seen["the done interrupt"] = bool(status.irqs >> Irq.DONE & 1)
    seen["whether the counters add up"] = _counters_add_up(device)
    if any(case.queueing.probes for case in chain):
        seen["the rule that is broken"] = getattr(device, "broken_rule", lambda: None)()
    pending = status.irqs
    for irq in Irq:
        device.ack_irq(irq)
        pending &= ~(1 << irq)
        seen[f"the mask of wrong interrupts after acknowledging {irq.name}"] = _pending(device) ^ pending
    return status.clamped, seen


def _counters_add_up(device: Device) -> bool:
    """Each beat of a card's memory moves a line, whose words are a power of two. Only a simulator is surely idle."""
    if not (device.info.lanes and device.info.kind == "simulator"):
        return True
    totals = device.counters()
    line, rest = divmod(totals.hbm_reads + totals.hbm_writes, max(totals.noc_flits, 1))
    return line.bit_count() == 1 and not rest and 0 < totals.stalls < totals.cycles


def _start_and_reset(device: Device, chain: Chain, batch: Batch) -> Sightings:
    engine = busy = ENGINE_OF[chain[0].op]
    # Only a simulator can be watched closely enough to be sure of seeing its engine at work.
    is_watched = engine and device.info.kind == "simulator"
    fence = device.execute(batch)
    if is_watched:
        polls = (_glance(device) for _ in range(_MOST_POLLS))
        busy = next((status.busy for status in polls if status.busy or status.done), 0)
    with suppress(DeviceTimeoutError):
        device.wait(fence, _RESTART_SECONDS)
    device.reset(engine or ALL_ENGINES)
    is_empty = not is_watched or _glance(device).done
    return {"the mask of busy engines": busy, "whether the reset emptied the queue": is_empty}


def _glance(device: Device) -> Status:
    """A poll in which hardly any simulated time passes."""
    interval, device.poll_interval = device.poll_interval, _WATCH_SECONDS
    try:
        return device.poll()
    finally:
        device.poll_interval = interval


def _stop_and_recover(device: Device, chain: Chain, batch: Batch) -> Sightings:
    stopper = next(case for case in chain if case.queueing.stops)
    halts = any(Instruction.decode(word).op is Op.HALT for word in stopper.queueing.before)
    fence, seen = device.execute(batch), Sightings()
    with suppress(DeviceFaultError, *([DeviceTimeoutError] if halts else [])):
        device.wait(fence, _HALT_SECONDS if halts else None)
    status = device.poll()
    seen["the fault"] = status.fault
    seen["whether the fence was reached"] = status.completed >= fence
    # How much of a faulting instruction has run, and so whether it has clamped, differs between devices.
    seen["the interrupt mask at the stop"] = status.irqs & ~(1 << Irq.CLAMPED)
    engine = 0 if stopper.queueing.before else ENGINE_OF[stopper.op]
    if engine:
        device.reset(ALL_ENGINES & ~engine)
        seen["the fault after a reset of the other engines"] = device.poll().fault
    device.reset(engine or ALL_ENGINES)
    seen["the interrupt mask after the reset"] = _pending(device)
    return seen


def _pending(device: Device) -> int:
    """An empty batch makes the host ask the device, rather than answer from what it remembers."""
    return device.wait(device.execute(Batch())).irqs


def can_stall(device: Device) -> bool:
    """Whether it is a simulator whose memories can be made to pause."""
    return hasattr(getattr(device, "settings", None), "stall_seed")


@contextmanager
def stalling(device: Device, seed: int | None) -> Iterator[Device]:
    """A new simulator like this one, whose memories pause as the seed decides. Any other device is used as it is."""
    simulator: Any = device
    if seed is None or not can_stall(device) or simulator.settings.stall_seed == seed:
        yield device
        return
    with closing(type(simulator)(settings=replace(simulator.settings, stall_seed=seed, trace=None))) as twin:
        twin.timeout, twin.real_timeout = simulator.timeout, simulator.real_timeout
        yield twin
