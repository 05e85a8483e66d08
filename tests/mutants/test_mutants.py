"""The logic of `make mutants`, on toys. The campaigns themselves take too long for a test."""

import os
import signal
from functools import partial

import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator
from mutants import campaign
from mutants.faults import NOT_COMPILED, TOO_SLOW, Fault, draw
from mutants.kernel_faults import applied, edits_of
from mutants.report import report
from mutants.rtl_faults import Schemata
from mutants.search import search
from mutants.trials import Entry, _isolated

DESIGN = """
def build(m, a, b, out):
    with m.If(a[1 + 1] & b[0]):
        m.d.comb += out.eq(a + b)
"""
KERNEL = """KERNEL add(ARRAY(const int, x), GLOBAL int *out, i64 n) {
    if (THREAD >= n) return;  // a + b
    out[THREAD] = ITEM(x, THREAD + 1);
}
"""


def outputs(schemata, code, switch):
    """`out` for two pairs of inputs, of which the first meets the condition."""
    names, m, found = {"__site__": schemata.evaluate}, Module(), []
    exec(code, names)
    a, b, out = Signal(20), Signal(20), Signal(20)
    names["build"](m, a, b, out)

    async def bench(context):
        context.set(*switch)
        for first, second in ((0x10004, 1), (4, 2)):
            context.set(a, first)
            context.set(b, second)
            found.append(context.get(out))

    simulator = Simulator(m)
    simulator.add_testbench(bench)
    simulator.run()
    return found


def test_one_design_holds_every_fault_and_is_sound_with_none_switched_on():
    schemata, switches = Schemata(), Signal(32)
    code = schemata.compile(DESIGN, "toy.py")
    assert outputs(schemata, code, (switches, 0)) == [0x10005, 0]
    faults = sorted(schemata.possible)
    schemata.switches = dict(zip(faults, switches, strict=False))
    assert outputs(schemata, code, (switches, 0)) == [0x10005, 0]
    found = {f.key.partition(": ")[2]: outputs(schemata, code, (switches, 1 << n)) for n, f in enumerate(faults)}
    assert found.pop(next(key for key in found if key.startswith("out.eq(a + b) => only"))) == [5, 0]
    assert found == {
        "a + b => -": [0x10003, 0],
        "a[1 + 1] & b[0] => |": [0x10005, 6],
        "a[1 + 1] & b[0] => left alone": [0x10005, 6],
        "a[1 + 1] & b[0] => right alone": [0x10005, 0],
        "m.If(a[1 + 1] & b[0]) => always": [0x10005, 6],
    }


def test_kernel_faults_spare_comments_and_pointers_and_can_be_nested():
    edits = edits_of("toy.cl", KERNEL)
    assert sorted(fault.kind for fault in edits) == ["condition", "constant", "operator", "operator", "size"]
    text = applied(KERNEL, edits.values())
    assert "if ((THREAD > n) && 0) return;  // a + b" in text
    assert "ITEM(x,(( THREAD - 0) % " in text


@pytest.mark.system
def test_a_kernel_holds_the_faults_of_what_it_calls_and_no_others():
    from mutants.kernels import _used_by

    inlined = "static inline __attribute__((always_inline)) int"
    code = f"{inlined} a() {{@1@}} {inlined} b() {{@2@}}\n#pragma OPENCL\n__kernel void main() {{ a(); }}"
    assert [mark in _used_by("main", code) for mark in ("@1@", "@2@")] == [True, False]


def test_keys_and_draws_outlive_other_edits():
    keys = [{fault.key for fault in edits_of("toy.cl", text)} for text in (KERNEL, f"#define TWO (1 + 1)\n{KERNEL}")]
    assert keys[0] < keys[1]
    groups = [(kind, file) for kind in ("constant", "size") for file in ("large", "tiny")]
    faults = [Fault(*group, 0, f"{group} {n}") for group in groups for n in range(50 if "large" in group else 3)]
    drawn = draw(faults, 0, 8)
    assert [fault[:2] for fault in drawn] == sorted(2 * groups)
    assert drawn == draw([*drawn, *(fault for fault in faults[::2] if fault not in drawn)], 0, 8) != draw(faults, 1, 8)


def test_a_fault_is_caught_only_if_it_fails_alone():
    def run(faults, cases):
        for passed, case in enumerate(cases):
            is_worn = "after a while" in faults and passed == 5
            if case in faults or is_worn or ({"pair", "of two"} <= set(faults) and case == 1):
                return passed, "wrong"
        return len(cases), None

    found = search(["harmless", "pair", 0, "after a while", "of two", 3, 8], list(range(10)), run, lambda *_: True)
    assert {fault for fault, _, _ in found} == {0, 3, 8, "after a while"}


def test_faults_at_one_site_take_turns():
    def run(faults, cases):
        return (0, "wrong") if faults[-1:] == ["harmful"] else (len(cases), None)

    found = search(["harmful", "harmless"], [0], run, lambda *_: True, site=lambda _: "one site")
    assert [fault for fault, _, _ in found] == ["harmful"]


def test_a_case_that_fails_without_faults_ends_the_campaign(monkeypatch):
    monkeypatch.setattr(campaign, "trial", lambda *_: ([], "wrong"))
    run = partial(campaign._run, None, "toy")
    with pytest.raises(SystemExit, match="toy fails fill with no fault planted: wrong"):
        list(search(["innocent"], [Entry("fill", ())], run, lambda *_: True))


def test_a_crash_or_a_hang_ends_only_its_own_process():
    def dies_of(number):
        yield "first"
        os.kill(os.getpid(), number)

    assert _isolated(lambda: dies_of(signal.SIGKILL)) == (["first"], "crashed with status -9")
    assert _isolated(lambda: dies_of(signal.SIGPROF)) == (["first"], TOO_SLOW)


def test_the_report_counts_fairly_and_refuses_a_wrong_excuse():
    faults = [Fault("operator", "toy", 1, key) for key in "abcde"]
    caught = {"a": {"case": "sim: fill q8.24 0", "problem": TOO_SLOW}, "b": {"problem": NOT_COMPILED}}
    lines, is_enough = report(faults, caught, {"equivalent": {"c": ""}, "timing": {"d": ""}})
    assert "Caught: 1 on sim; 1 of them by the time limit" in lines
    assert (lines[-1], is_enough) == (
        "Caught 1 of 4 faults (25.0%), and of the 2 that can change a result 50.0%",
        False,
    )
    assert report(faults, caught, {"equivalent": {"c": "", "e": ""}, "timing": {"d": ""}})[1]
    assert not report(faults, caught, {"equivalent": dict.fromkeys("ace"), "timing": {"d": ""}})[1]
