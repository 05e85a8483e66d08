"""The diff must notice each way in which a device can be wrong, and show it on a small case."""

import math
from dataclasses import replace

import numpy as np
import pytest
from faulty_devices import Faulty, from_column_32, run_diff

from smgp.golden_models.case import Case, Layout
from smgp.golden_models.cases import COMPUTING_OPS, formats_of
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import DiffResult, diff
from smgp.golden_models.plan import Plan
from smgp.golden_models.running import run_case
from smgp.golden_models.shrinking import shrink
from smgp.hal import DeviceFaultError, DeviceTimeoutError, Format, Irq, Op
from smgp.hal.isa import ALL_ENGINES, Batch, Engine


def flip_a_bit(device, out, words):
    out[-1:, -1:] ^= 1


def lose_precision(device, out, words):
    out *= 1 + 1e-5


def write_nan(device, out, words):
    out[:1] = np.nan


def write_past_the_end(device, out, words):
    words[-1] = 0


def hide_clamping(device, out, words):
    device._clamped = False


@pytest.mark.parametrize(
    ("damage", "format", "finding"),
    [
        (flip_a_bit, Format.Q8_24, "out["),
        (lose_precision, Format.FLOAT32, "out["),
        (write_nan, Format.FLOAT64, "is nan"),
        (write_past_the_end, Format.Q16_16, "outside the outputs"),
        (hide_clamping, Format.Q8_24, "clamp flag"),
    ],
)
def test_planted_faults_are_found(damage, format, finding):
    result = diff(Faulty(damage), Op.MATMUL, format)
    assert not result.ok
    assert finding in result.first_difference


@pytest.mark.parametrize("finite", [{"nan": np.nan, "posinf": 1e38}, {"nan": np.inf, "posinf": np.inf}])
def test_an_infinity_or_a_nan_must_be_where_the_model_has_one(finite):
    device = Faulty(lambda device, out, words: np.nan_to_num(out, copy=False, **finite))
    assert not diff(device, Op.ROW_NORMS, Format.FLOAT32).ok
    assert diff(ModelDevice(), Op.ROW_NORMS, Format.FLOAT32).ok


def test_the_command_exits_with_1_on_a_difference(monkeypatch):
    status, report = run_diff(monkeypatch, Faulty(write_past_the_end), "--op", "fill", "--json")
    assert (status, report["ok"]) == (1, False)


def shrunk(device, op, format):
    result = DiffResult(op.label, format).check(device, Plan(device, op, format).whole())
    return shrink(device, result.failure)


def test_a_failure_is_shrunk_and_shown(monkeypatch):
    status, text = run_diff(monkeypatch, Faulty(from_column_32), "--op", "axpby", "--format", "Q8.24")
    assert status == 1
    assert "q16.16" not in text
    for line in ("x: 1 x 33 q8.24, at word 16, stride 33", "z: left out", "1 of 33 elements, within [0:1, 32:33]"):
        assert line in text


@pytest.mark.parametrize("op", COMPUTING_OPS, ids=lambda op: op.label)
def test_every_instruction_shrinks(op):
    def spoil(device, out, words):
        out[...] = out == 0

    (case,) = shrunk(Faulty(spoil, op), op, formats_of(op)[-1]).chain
    assert len(case.arrays["out"]) == 1
    assert case.window or max(array.size for array in case.arrays.values()) <= 3  # `progress` has three


def test_shrinking_keeps_the_layout_that_fails():
    def need_tight_rows(device, out, words):
        view = device.descriptor.operands[-1]
        out[1:] += view.stride > view.cols

    (case,) = shrunk(Faulty(need_tight_rows), Op.COPY, Format.Q16_16).chain
    assert (case.shape("out"), case.layout_of("x"), case.layout_of("out").offset) == ((2, 1), Layout(), 0)
    assert case.layout_of("out").gap


class ReadsTooEarly(ModelDevice):
    """Starts a batch's matmul before the instruction ahead of it."""

    def execute(self, batch):
        ops = [instruction.op for instruction in batch.instructions]
        if Op.MATMUL in ops[1:]:
            batch.instructions.insert(0, batch.instructions.pop(ops.index(Op.MATMUL)))
        return super().execute(batch)


def test_a_hazard_needs_a_chain_and_shrinks_to_two_instructions():
    assert diff(ReadsTooEarly(), Op.MATMUL, Format.FLOAT32).ok
    assert [case.op for case in shrunk(ReadsTooEarly(), Op.MATMUL, Format.FLOAT32).chain] == [Op.COPY, Op.MATMUL]


def test_a_fault_fails_its_case_and_the_diff_goes_on(monkeypatch):
    def fault(device, out, words):
        if out.dtype == np.float32:
            raise DeviceFaultError("a planted fault")

    status, report = run_diff(monkeypatch, Faulty(fault), "--op", "fill", "--json")
    assert (status, [result["ok"] for result in report["results"]]) == (1, [False, True, True, True])
    assert report["results"][0]["first_difference"].endswith("a planted fault")


class IgnoresReservedFlags(ModelDevice):
    def _submit(self, batch, fence):
        words = [instruction._replace(flags=instruction.flags & 7) for instruction in batch.instructions]
        super()._submit(Batch(words, batch.descriptors), fence)


class RunsOnAfterAFault(ModelDevice):
    def _submit(self, batch, fence):
        super()._submit(batch, fence)
        if self._stop:
            self._run(batch.instructions[-1].op, batch.descriptors[-1])


class NeverSaysDone(ModelDevice):
    def _poll(self):
        self._irqs &= ~(1 << Irq.DONE)
        return super()._poll()


class AcknowledgesEverything(ModelDevice):
    def _ack_irq(self, irq):
        self._irqs = 0


class ResetsEveryEngine(ModelDevice):
    def _reset(self, engine_mask):
        return super()._reset(ALL_ENGINES)


class KeepsInterruptsOverAReset(ModelDevice):
    def _reset(self, engine_mask):
        irqs, discarded = self._irqs, super()._reset(engine_mask)
        self._irqs = irqs
        return discarded


class IsNeverSeenBusy(ModelDevice):
    def __init__(self):
        super().__init__()
        self.info = replace(self.info, kind="simulator")


class WorksOnAfterAReset(IsNeverSeenBusy):
    def poll(self):
        return replace(super().poll(), busy=Engine.DENSE, waiting_for="axpby")


class Miscounts(ModelDevice):
    def __init__(self):
        super().__init__()
        self.info = replace(self.info, kind="simulator", lanes=16)

    def counters(self):
        return replace(super().counters(), cycles=9, stalls=1, noc_flits=2, hbm_reads=17, hbm_writes=16)


@pytest.mark.parametrize(
    ("device", "op", "finding"),
    [
        (IgnoresReservedFlags, Op.COPY, "the fault is None, not 'nop (0x00080000): reserved flag bits"),
        (RunsOnAfterAFault, Op.DEGREE_SCALE, "out[0, 0] is 1, not 0"),
        (NeverSaysDone, Op.FILL, "the done interrupt is False"),
        (AcknowledgesEverything, Op.COPY, "wrong interrupts after acknowledging DONE is 4"),
        (ResetsEveryEngine, Op.DEGREE_SCALE, "the fault after a reset of the other engines is None"),
        (KeepsInterruptsOverAReset, Op.DEGREE_SCALE, "the interrupt mask after the reset is 2"),
        (WorksOnAfterAReset, Op.AXPBY, "whether the reset emptied the queue is False"),
        (Miscounts, Op.FILL, "whether the counters add up is False"),
        (IsNeverSeenBusy, Op.AXPBY, "the mask of busy engines is 0, not 16"),
    ],
)
def test_faults_of_the_queue_are_found(device, op, finding):
    chains = Plan(device(), op, Format.Q8_24)._for_the_queue()
    assert finding in DiffResult(op.label, "q8.24").check(device(), chains).first_difference


class Hung(ModelDevice):
    def execute(self, batch):
        raise DeviceTimeoutError(f"stuck for {self.timeout:g} s")

    def reset(self):
        raise DeviceTimeoutError("still stuck")


def test_a_device_that_does_not_recover_ends_the_diff(monkeypatch):
    status, text = run_diff(monkeypatch, Hung(), "--timeout", 7)
    assert (status, "stuck for 7 s" in text, "did not recover" in text) == (1, True, True)
    assert "float64" not in text


def test_seconds_go_on_past_the_plan(monkeypatch):
    arguments = "--op", "fill", "--format", "q8.24", "--json"
    planned = run_diff(monkeypatch, ModelDevice(), *arguments)[1]["results"][0]["cases"]
    runs = iter(range(10**9))

    def fail_late(device, out, words):
        out += next(runs) > planned + 20

    assert run_diff(monkeypatch, Faulty(fail_late), *arguments, "--seconds", 600)[0] == 1
    assert run_diff(monkeypatch, ModelDevice(), *arguments, "--seconds", 0.01)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--format float16", "unknown format"),
        ("--op bind --format q8.24", "computes nothing with bind in q8.24"),
        ("--op halt", "computes nothing with halt"),
        ("--seconds -1", "--seconds must be"),
        ("--seconds nan", "--seconds must be"),
        ("--timeout 0", "--timeout must be"),
        ("--replay . --op fill", "takes no --op"),
    ],
)
def test_bad_options_are_named(arguments, message, monkeypatch):
    with pytest.raises(ValueError, match=message):
        run_diff(monkeypatch, ModelDevice(), *arguments.split())


def test_the_models_long_sums_in_float64_are_closer_than_any_device_need_be():
    """The errors of a plain sum pile up, and would fail a device that is right."""
    x = np.full((1, 30_000), 0.1)
    pointers, out = np.array([[0, x.size]], np.int32), np.zeros((1, 1))
    degrees = Case(
        Op.DEGREE_SCALE,
        Format.FLOAT64,
        {"indptr": pointers, "weights": x, "out": out},
        formats={"indptr": Format.INDEX},
    )
    norms = Case(Op.COLUMN_NORMS, Format.FLOAT64, {"x": x.T, "out": out}, padded=True)
    for case, exact in ((degrees, math.fsum(x[0]) ** -0.5), (norms, math.fsum(x[0] ** 2) ** 0.5)):
        assert run_case(ModelDevice(), case).outputs["out"][0, 0] == pytest.approx(exact, rel=3e-16, abs=0)
