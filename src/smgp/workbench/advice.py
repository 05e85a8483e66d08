"""What to try next. Each piece of advice is given only where a figure calls for it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from smgp.hal.formats import WORD_BYTES
from smgp.workbench.roofline import Roofline, Timing

_NEAR_THE_ROOF = 0.8
_FEW_LAUNCHES = 4
_WARP = 32
_ENOUGH_THREADS = 1 << 15
_UNSTEADY = 1.5
_WASTEFUL = 1.5


def advise(roofline: Roofline) -> list[str]:
    timing = roofline.timing
    if roofline.is_impossible:
        return [
            f"{timing.gflops:,.1f} GFLOP/s and {timing.gbps:,.1f} GB/s would pass this device's measured ceilings, so "
            "no efficiency is given. Either `flops` or `bytes` counts work that is not done, tensor cores do it, "
            "or the machine was busy while they were measured."
        ]
    if timing.device.kind == "model":
        return [f"The model reaches {roofline.share:.1%} of the host's ceiling: it is for checking, not speed."]
    if timing.counters:
        return list(_on_the_card(roofline))
    return [*_about_the_measurement(roofline), *_about_the_launch(timing), _about_the_bound(roofline)]


def _is_brief(timing: Timing) -> bool:
    return timing.percentile(50) < _FEW_LAUNCHES * timing.launch_ms


def _about_the_measurement(roofline: Roofline) -> Iterator[str]:
    timing = roofline.timing
    if _is_brief(timing):
        yield (
            f"It takes {timing.percentile(50) * 1e3:.1f} microseconds, and an empty kernel "
            f"{timing.launch_ms * 1e3:.1f}: give each launch more work, or fuse it with its neighbours."
        )
    if timing.fits_in_cache and roofline.is_memory_bound:
        yield (
            f"The data fit in the {timing.cache_bytes / 1e6:,.0f} MB cache, which is quicker than the memory whose "
            "ceiling this is. Raise --size to see the rate from memory."
        )
    if (spread := timing.percentile(90) / timing.percentile(50)) > _UNSTEADY:
        yield f"p90 is {spread:.1f} times p50, so other work may share this device. Measure again when it is idle."


def _about_the_launch(timing: Timing) -> Iterator[str]:
    if timing.shape is None or timing.device.kind != "gpu":
        return
    block = math.prod(timing.shape.block)
    if block % _WARP:
        yield f"A block of {block} threads leaves {-block % _WARP} lanes of a warp idle: use a multiple of {_WARP}."
    if (threads := block * math.prod(timing.shape.grid)) < _ENOUGH_THREADS:
        yield f"{threads:,} threads are too few to fill a large GPU and hide its latency: split the work more finely."


def _about_the_bound(roofline: Roofline) -> str:
    timing, peaks = roofline
    on_cpu = timing.device.kind == "cpu"
    if roofline.is_memory_bound:
        rate = f"It moves {timing.gbps:,.1f} of {peaks.streaming_gbps:,.1f} GB/s"
        if roofline.share >= _NEAR_THE_ROOF:
            return f"{rate}, so only fewer bytes can help much: fuse it with the next step, or store a narrower format."
    else:
        rate = f"It does {timing.gflops:,.1f} of {peaks.gflops:,.1f} GFLOP/s"
        if timing.gflops >= _NEAR_THE_ROOF * peaks.gflops:
            return f"{rate}, so little is left but fewer operations or a narrower format."
    if timing.operator == "spmm":
        return f"{rate}. Each entry fetches a row of x: order the matrix so that nearby rows share their columns."
    if roofline.is_memory_bound and _is_brief(timing):
        return f"{rate}, which at this size says little about the kernel."
    if timing.shape is None:
        return (
            f"{rate}. To try for more at this shape, run `smgp tune {timing.operator}`, or edit its kernel after "
            f"`smgp init {timing.operator} --builtin`."
        )
    if roofline.is_memory_bound and roofline.intensity < 1:
        if on_cpu:
            return f"{rate}. Let each thread take a run of neighbouring elements, as float8 or float16."
        return f"{rate}. Let neighbouring threads touch neighbouring elements, 16 bytes each (float4)."
    reuse = f"{rate}, though each byte could serve {roofline.intensity:,.0f} operations."
    if on_cpu:
        return f"{reuse} Keep a block of outputs in each thread, in vector types such as float8."
    if timing.shape.uses_shared_memory:
        return (
            f"{reuse} Keep a block of outputs in each thread's registers, so that a shared value is loaded less often."
        )
    return f"{reuse} Stage tiles of the inputs in shared memory, so that a group fetches each value once."


def _on_the_card(roofline: Roofline) -> Iterator[str]:
    (timing, peaks), spent = roofline, roofline.timing.counters
    assert spent is not None
    words, direction = max((spent.hbm_reads, "reads"), (spent.hbm_writes, "writes"))
    port_share = words * WORD_BYTES / timing.percentile(50) / 1e6 / (peaks.gbps / 2)
    traffic = (spent.hbm_reads + spent.hbm_writes) * WORD_BYTES / timing.bytes
    if (useful := timing.gflops / peaks.gflops) >= _NEAR_THE_ROOF:
        yield f"The lanes do useful work in {useful:.0%} of the cycles, so only more lanes can help much."
    elif port_share >= _NEAR_THE_ROOF:
        yield f"The port {direction} in {port_share:.0%} of the cycles, so only a wider one or less traffic can help."
    else:
        yield (
            f"The lanes start nothing in {spent.stalls / spent.cycles:.0%} of the cycles. Large arrays, with rows that "
            f"are a multiple of {timing.device.lanes // timing.device.cores} elements, keep them busiest."
        )
    if useful < _NEAR_THE_ROOF and traffic > _WASTEFUL:
        yield f"The port moved {traffic:.1f} times the bytes that must move, by fetching again or in part lines."
