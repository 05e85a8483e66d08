"""A built-in operation as the workbench's subject."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from functools import partial

from smgp.golden_models.device import ModelDevice
from smgp.hal.device import Device
from smgp.hal.formats import Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.gpu.launcher import Recording
from smgp.hal.isa import Batch
from smgp.hal.registry import open_device, survey
from smgp.hal.tuning.winners import Key, Knobs
from smgp.workbench import instructions
from smgp.workbench.clocks import Work
from smgp.workbench.description import template
from smgp.workbench.formulas import evaluate
from smgp.workbench.isolation import Progress
from smgp.workbench.problem import Problem, pose
from smgp.workbench.programs import Program
from smgp.workbench.request import Request
from smgp.workbench.subjects import Contender, Subject, Values, numeric_format
from smgp.workbench.validation import Buffers

_MOST_CYCLES, _MOST_SLOW_CYCLES = 600_000_000, 10_000_000  # about an hour of simulation


class BuiltIn(Subject):
    def __init__(self, request: Request, progress: Progress, device: Device | None = None) -> None:
        options = {"op": request.operator, "kernel": request.kernel, "grid": request.grid, "block": request.block}
        for option, given in (options | {"shared-bytes": request.shared_bytes}).items():
            if given:
                raise ValueError(f"--{option} is for kernel files, and {request.target} is a built-in operation")
        super().__init__(request, progress, device or open_device(request.device))
        self.description, self.op, info = template(request.target), instructions.OPS[request.target], self.device.info
        # The model's own format is fixed point, which not every instruction has.
        is_native = request.format is None and info.supports(self.op, info.native_format)
        self.format = numeric_format(info.native_format if is_native else request.format or Format.FLOAT32)
        if not info.supports(self.op, self.format):
            wanted = self.format if request.format else info.native_format
            able = ", ".join(other.name for other in survey()[0] if other.supports(self.op, wanted)) or "none"
            raise ValueError(f"{info.name} cannot run {request.target} in {wanted}; these can: {able}")
        small = {} if isinstance(self.device, GpuDevice) else {"size": instructions.SMALL_SIZES[request.target]}
        self.values = self.description.values({**small, **request.given_sizes()}, {})
        self.cycles = self._least_cycles()
        arrays = self.description.arrays
        self.formats = {name: Format.INDEX if name in instructions.INDEX_ARRAYS else self.format for name in arrays}

    @property
    def gpu(self) -> GpuDevice:
        """The device, for work that needs it to have kernels."""
        if not isinstance(self.device, GpuDevice):
            raise ValueError(f"{self.device_name} has no kernels; use a CUDA, HIP or OpenCL device")
        return self.device

    def program(self, contender: Contender, values: Values) -> InstructionProgram:
        return InstructionProgram(self, contender.knobs, values)

    def pose(self, program: Program, values: Values, seed: int) -> Problem:
        self.progress("Making the data", device=self.device_name, operator=self.request.target)
        fixed = {name: each for name, each in self.formats.items() if each.is_fixed}
        return pose(self.description, values, program.types, fixed, self.device.info, seed)

    def by_golden_model(self, problem: Problem) -> Problem:
        """The same problem with the golden model's answers. In fixed point they must be met bit for bit."""
        self.progress("Running the golden model")
        with closing(ModelDevice()) as model:
            buffers = Buffers(model, problem)
            descriptor = instructions.descriptor_for(self.request.target, buffers, self.format, self.values)
            model.wait(model.execute(Batch().add(self.op, descriptor)))
            expected = {name: buffers.read(name).reshape(each.shape) for name, each in problem.expected.items()}
        return replace(problem, expected=expected, frac_bits=dict.fromkeys(problem.frac_bits, 0))

    def space(self) -> tuple[Key, list[Knobs]]:
        assert self.gpu.latest_choice is not None
        choice, _ = self.gpu.latest_choice
        return choice.key(self.gpu.info), choice.all_knobs(self.gpu.runtime)

    def _least_cycles(self) -> int:
        """A lower bound on the cycles to simulate, or 0 on other devices. Refuse work that would take hours."""
        info = self.device.info
        if not (info.kind == "simulator" and info.lanes):
            return 0
        cycles = int(evaluate(self.description.flops, self.values, "flops")) // (2 * info.lanes)
        if cycles > (most := _MOST_SLOW_CYCLES if self.device.is_slow else _MOST_CYCLES):
            raise ValueError(
                f"{self.description.operator} at this size takes at least {cycles:,} cycles, and on {info.name} the "
                f"limit is {most:,}; lower --size"
            )
        return cycles


class InstructionProgram(Program):
    """Without knobs it runs as an executor would run it."""

    recording: Recording | None = None

    def __init__(self, subject: BuiltIn, knobs: Knobs | None, values: Values) -> None:
        super().__init__(subject.description, values)
        self._subject, self._knobs = subject, knobs
        self.types = {name: each.storage for name, each in subject.formats.items()}
        self.length_note = f", in at least {subject.cycles:,} cycles" if subject.cycles else ""

    def on(self, buffers: Buffers) -> Work:
        subject, device = self._subject, self._subject.device
        descriptor = instructions.descriptor_for(subject.request.target, buffers, subject.format, self._names)
        execute = partial(device.execute, Batch().add(subject.op, descriptor))
        if not isinstance(device, GpuDevice):
            return execute

        def work() -> None:
            if self.recording is not None:
                self.recording.replay()
            elif self._knobs is not None:
                self.recording = device.lower(subject.op, descriptor, self._knobs)
            else:
                execute()
            if self.configuration is None and device.latest_choice is not None:
                choice, config = device.latest_choice
                self.configuration, self.is_tuned = config.knobs, config != choice.config(None, device.runtime)

        return work
