"""The choice, on a clock that the tests move; and the store."""

import json
import subprocess
import sys
import types
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from smgp import optimize
from smgp.executors.dispatch import decisions, devices, running, trial
from smgp.executors.dispatch.calls import Call, size_class
from smgp.executors.dispatch.decisions import Candidate, Decision
from smgp.executors.dispatch.settings import store_path

A = np.random.default_rng(0).standard_normal((30, 30), np.float32)


class Costs:
    """Each call of a candidate takes the next of its milliseconds, and the last from then on."""

    def __init__(self, monkeypatch):
        self.calls, self._now, self._costs, run = Counter(), 0.0, {}, running.run

        def on_device(device, call, *arguments):
            self.spend(device, call.arrays[0])
            return run("model", call, *arguments)

        def on_host(call, function):
            self.spend("function", call.arrays[0])
            return function(*call.args)

        monkeypatch.setattr(running, "run", on_device)
        monkeypatch.setattr(Call, "run", on_host)
        monkeypatch.setattr(trial, "time", types.SimpleNamespace(perf_counter=lambda: self._now))

    def set(self, **costs):
        self.calls.clear()
        self._costs = {name: list(np.atleast_1d(cost)) for name, cost in costs.items()}

    def spend(self, name, array):
        if len(array) > 20:  # the small check is free
            costs = self._costs[name]
            self.calls[name] += 1
            self._now += (costs.pop(0) if costs[1:] else costs[0]) / 1e3


def product(a, b):
    return a @ b


@pytest.fixture
def costs(monkeypatch):
    return Costs(monkeypatch)


def decide(a=A, **settings):
    return optimize("matmul", **settings)(product).explain(a, A.astype(a.dtype))


@pytest.mark.system
@pytest.mark.parametrize(
    ("times", "choice"),
    [
        ({"function": 10, "model": 9, "opencl": 8}, "opencl"),
        ({"function": 10, "model": 11, "opencl": 12}, "function"),
        ({"function": 10, "model": [900, 9], "opencl": 11}, "model"),  # it warms up
        ({"function": 10, "model": [9, 99, 9], "opencl": [11, 1, 11]}, "model"),  # single runs do not count
    ],
)
def test_benchmark_takes_the_lowest_median(costs, times, choice):
    costs.set(**times)
    decision = decide(prefer="model, opencl")
    assert (decision.device, "fastest" in decision.reason) == (choice, True)


@pytest.mark.system
def test_slow_candidates_are_left_early(costs, monkeypatch):
    monkeypatch.setenv("SMGP_POLICY_ITERS", "9")
    costs.set(function=5000, model=1, opencl=3)
    assert decide(prefer="model, opencl").device == "model"
    assert costs.calls == {"function": 1, "model": 10, "opencl": 3}
    monkeypatch.setenv("SMGP_POLICY_EARLY_EXIT", "4")
    monkeypatch.setenv("SMGP_POLICY_WARMUP", "3")
    costs.set(function=5000, model=1, opencl=3)
    decide(prefer="opencl, model")
    assert costs.calls == {"function": 1, "model": 12, "opencl": 12}


@pytest.mark.system
def test_order_probe_takes_the_first_that_works(costs, monkeypatch):
    costs.set(function=0.001, model=50, opencl=1)
    monkeypatch.setenv("SMGP_POLICY", " Order_Probe")
    monkeypatch.setenv("SMGP_DEVICE", "opencl")
    assert decide().device == "opencl"
    monkeypatch.setenv("SMGP_PREFER", "opencl:99, Model,opencl")
    decision = decide()
    assert [(c.name, c.status) for c in decision.candidates] == [
        ("opencl:99", "unavailable"),
        ("model", "ok"),
        ("opencl", "not tried"),
        ("function", "not tried"),
    ]
    assert (decision.device, decide(prefer=["function", "model"]).device) == ("model", "function")
    assert decide(policy="benchmark").device == "function"


def test_the_model_and_simulators_must_be_named_and_a_card_can_be_emulated(monkeypatch):
    assert not {"model", "sim", "cocotb"} & devices.lineup(()).keys()
    monkeypatch.setenv("SMGP_EMULATE", "model")
    assert devices.lineup(("/dev/smgpu7",))["/dev/smgpu7"].name == "model"


@pytest.mark.parametrize(("times", "calls"), [({"function": 0.05}, 1), ({"function": 9, "model": 1}, 0)])
def test_a_cached_call_runs_one_candidate_once(costs, capsys, times, calls):
    ours = optimize("matmul", prefer="model")(lambda a, b: print("called") or a @ b)
    costs.set(**times)
    ours(A, A)
    costs.set(**times), capsys.readouterr()
    ours(A, A), ours(A[:29], A)
    assert (capsys.readouterr().out.count("called"), costs.calls.total()) == (2 * calls, 2 - 2 * calls)


def test_imports_and_small_calls_load_no_device_library():
    code = """if True:
        import sys, smgp
        assert not {"numpy", "scipy", "typing"} & sys.modules.keys() - before and not hasattr(smgp, "optimise")
        import smgp.cli.app
        assert "numpy" not in sys.modules
        import numpy, time
        time.perf_counter = lambda: 0
        assert smgp.optimize("matmul")(lambda a, b: a @ b)(numpy.eye(8), numpy.eye(8)).sum() == 8
        assert not {"pyopencl", "cupy", "torch", "amaranth"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", f"import sys; before = set(sys.modules)\n{code}"], check=True)


@pytest.mark.parametrize(
    ("operation", "settings", "cause"),
    [
        ("softmax", {}, "one of matmul, matmul_relu, spmm"),
        (product, {}, "one of matmul, matmul_relu, spmm"),
        ("matmul", {"policy": "fastest"}, "benchmark or order_probe"),
        ("matmul", {"prefer": "metal"}, "no device 'metal'"),
        ("matmul", {"prefer": "opencl:first"}, "no device 'opencl:first'"),
        ("matmul", {"prefer": "/dev/smgpuN"}, "no device '/dev/smgpun'"),
        ("matmul", {"prefer": "function:1"}, "no device 'function:1'"),
        ("matmul", {"prefer": 3}, "prefer cannot be 3"),
        ("matmul", {"format": "bits"}, "one of float32"),
        ("relu", {"format": "q8.24"}, "not in q8.24"),
    ],
)
def test_bad_arguments(operation, settings, cause):
    with pytest.raises(ValueError, match=cause):
        optimize(operation, **settings)


def test_only_plain_functions_are_taken():
    async def later(x): ...

    for function in (later, 3):
        with pytest.raises(TypeError, match="plain function"):
            optimize("relu")(function)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("SMGP_POLICY", "best", "SMGP_POLICY cannot be 'best'"),
        ("SMGP_POLICY_ITERS", "0", "from 1 to"),
        ("SMGP_POLICY_WARMUP", "1.5", "whole number"),
        ("SMGP_POLICY_EARLY_EXIT", "nan", "at least 1"),
        ("SMGP_POLICY_EARLY_EXIT", "inf", "finite"),
        ("SMGP_PREFER", "cuda,tpu", "no device 'tpu'"),
    ],
)
def test_bad_variables(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=cause):
        decide()


def test_sizes_of_a_class_are_within_a_quarter():
    assert [size_class(size) for size in (1, 7, 9, 449, 512, 513)] == [1, 7, 10, 512, 512, 640]
    assert all(size <= size_class(size) < 1.25 * size for size in range(1, 5000))


def test_a_stored_decision_serves_only_its_class_dtype_settings_and_driver(costs, monkeypatch):
    def is_timed(*arguments, **settings):
        costs.set(function=9, model=1, opencl=2)
        assert decide(*arguments, **{"prefer": "model"} | settings).device == "model"
        return bool(costs.calls)

    assert [is_timed(), is_timed(), is_timed(A[:29])] == [True, False, False]
    assert all([is_timed(A[:22]), is_timed(A.astype(float)), is_timed(prefer="model,opencl"), is_timed(format="q8.24")])
    with monkeypatch.context() as patch:
        updated = [replace(info, driver="newer") for info in devices._present()]
        patch.setattr(devices, "_present", lambda: updated)
        assert [is_timed(), is_timed()] == [True, False]
    assert not is_timed()


def test_a_stored_decision_spares_the_full_check_only_at_its_own_shapes(costs):
    def full_size_calls(a):
        costs.set(function=9, model=1)
        ours = optimize("matmul", prefer="model")(lambda a, b: np.stack([row @ b for row in a]))
        assert ours.explain(a, A).device == "model"
        return costs.calls["function"]

    assert full_size_calls(A) > 1
    assert [full_size_calls(A), full_size_calls(A[:29])] == [0, 1]


def test_another_process_finds_the_decision():
    code = """if True:
        import numpy, smgp
        @smgp.optimize("matmul", policy="order_probe", prefer="model")
        def multiply(a, b):
            return numpy.dot(a, b) if a.dtype.name in {"float32", "float64", "int8"} else None
        print(multiply.explain(numpy.eye(3), numpy.eye(3)))
    """
    first, second = (subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2))
    (decision,) = decisions.load()
    assert (decision.device, len(decision.candidates[0].times_ms)) == ("model", 1)
    assert first == second == f"{decision}\n"  # a second measurement would have replaced the stored one


def stored(name):
    return Decision("function", "", (Candidate("function", "ok", "", (1.0,)),), name)


def test_writers_lose_nothing_of_each_others_and_the_oldest_go(monkeypatch):
    everything = [stored(str(number)) for number in range(12)]
    with ThreadPoolExecutor(3) as writers:  # each takes the file's lock by itself, as a process does
        list(writers.map(decisions.remember, everything))
    assert set(decisions.load()) == set(everything)
    monkeypatch.setattr(decisions, "MOST_DECISIONS", 2)
    decisions.remember(stored("a")), decisions.remember(stored("b"))
    assert decisions.load() == [stored("a"), stored("b")]


def test_a_new_decision_parses_no_others(costs, monkeypatch):
    decisions.remember(stored("another"))
    costs.set(function=0.01)
    with monkeypatch.context() as patch:
        patch.delattr(decisions, "_parse")
        decision = decide()
    assert decisions.load() == [stored("another"), decision]


VERSION_1 = """{"version": 1, "decisions": [{"device": "cuda", "reason": "it is the fastest", "candidates": [
{"name": "cuda", "status": "ok", "note": "", "times_ms": [1, 2.5, 9]}], "function": "m.f", "fingerprint": "0f",
"operation": "relu", "shape_class": "8", "dtype": "float32", "arrays": "numpy", "policy": "benchmark",
"settings": "", "devices": "cuda", "result_dtype": "float32", "flops": 8}]}"""


def test_version_1_is_read_and_a_damaged_entry_is_dropped():
    content = json.loads(VERSION_1)
    (good,) = content["decisions"]
    content["decisions"] += [None, {}, good | {"device": "hip"}, good | {"dtype": []}, good | {"candidates": 3}]
    store_path().write_text(json.dumps(content))
    assert [(d.function, d.median_ms("cuda")) for d in decisions.load()] == [("m.f", 2.5)]


@pytest.mark.parametrize("damage", [b"", VERSION_1[:90].encode(), b"\xff\0", b"[]", b'{"version": 1}', b"[" * 99_999])
def test_a_damaged_store_is_replaced(costs, caplog, damage):
    costs.set(function=0.01)
    store_path().write_bytes(damage)
    assert [decide()] == decisions.load()
    assert caplog.text.count("is damaged") == 1


def test_a_newer_store_is_left_alone(costs, caplog):
    costs.set(function=0.01)
    store_path().write_text('{"version": 2}')
    assert decide().device == "function"
    assert "in memory only" in caplog.text
    with pytest.raises(ValueError, match="from a later release"):
        decisions.clear()
    assert store_path().read_text() == '{"version": 2}'


def test_a_store_that_cannot_be_written_costs_one_warning(costs, caplog, monkeypatch, tmp_path):
    costs.set(function=0.01)
    (tmp_path / "file").touch()
    monkeypatch.delenv("SMGP_DECISIONS")
    monkeypatch.setenv("SMGP_CACHE", str(tmp_path / "file"))
    assert decide().device == decide(A[:22]).device == "function"
    assert caplog.text.count("in memory only") == 1
