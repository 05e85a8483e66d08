"""Validating a kernel or a built-in operation, and only then timing it."""

from __future__ import annotations

from contextlib import closing

from smgp.hal.registry import open_device
from smgp.workbench import peaks
from smgp.workbench.built_in import BuiltIn
from smgp.workbench.clocks import Clock, CycleClock
from smgp.workbench.isolation import Isolated, Progress
from smgp.workbench.locating import is_built_in
from smgp.workbench.request import Request
from smgp.workbench.roofline import Roofline, Timing
from smgp.workbench.subjects import Contender, Run, Subject
from smgp.workbench.user_kernel import UserKernel

_MORE_TRIES = 4


def bench(request: Request, progress: Progress) -> Timing | Roofline:
    if is_built_in(request.target):
        with closing(open_device(request.device)) as device:
            return measure(BuiltIn(request, progress, device))
    with Isolated(UserKernel, request, progress) as kernel:
        return kernel.call(measure)


def measure(subject: Subject) -> Timing | Roofline:
    request = subject.request
    program = subject.program(Contender({} if request.untuned else None), subject.values)
    run = subject.validated(program, subject.pose(program, subject.values, request.seed))
    timing = timing_of(subject, run, subject.clock, request.runs)
    run.buffers.free()
    return on_roofline(timing, subject.clock, subject.progress) if request.with_roofline and timing.times_ms else timing


def is_cold(run: Run, clock: Clock) -> bool:
    """Whether its data exceed the cache, which is then flushed before each run."""
    problem = run.buffers.problem
    return min(problem.footprint, problem.bytes) > clock.cache_bytes


def timing_of(subject: Subject, run: Run, clock: Clock, runs: int | None) -> Timing:
    (program, buffers, work), cold = run, is_cold(run, clock)
    subject.progress(f"Timing on {subject.device_name}")
    with subject.running(program):
        times = clock.sample(work, cold, runs) if subject.is_timed else []
        launch_ms = clock.launch_ms()
    return Timing(
        clock.device.info,
        buffers.problem.operator,
        subject.format,
        buffers.problem.sizes,
        times,
        buffers.problem.flops,
        buffers.problem.bytes,
        not cold,
        clock.cache_bytes,
        launch_ms,
        program.shape,
        clock.spent if isinstance(clock, CycleClock) else None,
        program.configuration,
        program.is_tuned,
    )


def on_roofline(timing: Timing, clock: Clock, progress: Progress) -> Roofline:
    """Measure the device's peaks, and place the timing on their roofline."""
    progress("Measuring the device's peaks")
    found = peaks.measure(clock, timing.format)
    if timing.device.kind == "gpu" and timing.shape is None and timing.operator.startswith("matmul"):
        # The matmul peak is measured with this same instruction, which may run faster at the user's size.
        best = timing.flops / min(timing.times_ms) / 1e6
        found = found.at_least(peaks.Peaks(best, best, 0, 0))
    # If the kernel beats a ceiling, the ceiling was probably measured while the machine was busy, so measure again.
    for _ in range(_MORE_TRIES):
        if Roofline(timing, found).is_impossible:
            found = found.at_least(peaks.measure(clock, timing.format))
    return Roofline(timing, found)
