import json
import sys

import numpy as np
import pytest

from smgp import optimize
from smgp.cli.app import main
from smgp.executors.dispatch.settings import store_path

SQUARES = "--arg-shape 32x32 --arg-shape 32x32"


@pytest.fixture
def smgp(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("SMGP_PREFER", "model")

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["smgp", *command.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, errors = capsys.readouterr()
        assert exit_.value.code == status, errors
        return errors if status else json.loads(out) if "--json" in command else out

    return run


def decide_for_the_model():
    optimize("matmul", policy="order_probe")(lambda a, b: a @ b)(*np.ones((2, 32, 32), np.float32))


@pytest.mark.parametrize(
    "arguments",
    [
        f"matmul {SQUARES} --dtype float64",
        "spmm --arg-shape 50x20 --arg-shape 20X3 --format q8.24",
        "relu --arg-shape 1000",
        "conv2d --arg-shape 1x3x8x8 --arg-shape 4x3x3x3",
        "matmul_relu --arg-shape 9x8 --arg-shape 8x7",
        "conv2d_relu --arg-shape 2,3,8,8 --arg-shape 4x3x3x2 --stride 2 --padding 1",
    ],
)
def test_explain_times_each_candidate(smgp, arguments):
    result = smgp(f"policy explain {arguments} --iters 3 --warmup 1 --mode benchmark --json")
    assert [(c["name"], c["status"]) for c in result["candidates"]] == [("model", "ok"), ("function", "ok")]
    assert result["device"] == min(result["candidates"], key=lambda c: c["median_ms"])["name"]
    assert ("fastest" in result["reason"], result["cached"], result["parameters"]["iters"]) == (True, [], 3)
    assert not store_path().exists()


def test_explain_compares_with_what_is_cached(smgp):
    decide_for_the_model()
    (cached,) = smgp(f"policy explain matmul {SQUARES} --policy order_probe --json")["cached"]
    assert (cached["device"], cached["same_choice"]) == ("model", True)
    text = smgp(f"policy explain matmul {SQUARES} --prefer function --stats")
    assert "model, which DIFFERS from the fresh function" in text
    assert "std ms" in text


def test_explain_takes_the_users_function_with_its_settings(smgp, tmp_path):
    source = "import smgp\n@smgp.optimize('matmul', policy='order_probe')\ndef twice(a, b): return 2 * a @ b"
    (tmp_path / "own_products.py").write_text(source)
    result = smgp(f"policy explain matmul {SQUARES} --function own_products:twice --json")
    assert [result[key] for key in ("function", "policy", "device")] == [
        "own_products.twice",
        "order_probe",
        "function",
    ]
    assert "for element" in result["candidates"][0]["note"]


def test_explain_passes_on_the_options_given_and_no_others(smgp, tmp_path):
    source = "from smgp.cli.explain import conv2d\ndef same(x, w, padding=1): return conv2d(x, w, 1, padding)"
    (tmp_path / "own_windows.py").write_text(source)
    command = "policy explain conv2d --arg-shape 1x1x8x8 --arg-shape 1x1x3x3 --function own_windows:same --json"
    classes = [smgp(command + option)["shape_class"] for option in ("", " --padding 0")]
    assert classes == ["1x1x8x8, 1x1x3x3, padding 1", "1x1x8x8, 1x1x3x3, padding 0"]


def test_explain_says_why_the_users_module_cannot_be_imported(smgp, tmp_path):
    (tmp_path / "own_mistake.py").write_text("def f(:")
    assert "SyntaxError" in smgp("policy explain relu --arg-shape 3 --function own_mistake:f", 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("softmax --arg-shape 3", "must be one of"),
        ("matmul --arg-shape 3x3", "twice"),
        ("matmul --arg-shape 3x3 --arg-shape 4x4", "not (3, 3) by (4, 4)"),
        ("relu --arg-shape 3x", "joined by x"),
        ("relu --arg-shape 0", "arrays of 1 to"),
        ("relu --arg-shape 9999999x9999999", "can spare"),
        ("relu --arg-shape 3 --dtype int8", "--dtype must be"),
        ("relu --arg-shape 3 --stride 2", "has no --stride"),
        ("relu --arg-shape 3 --iters 0", "iters cannot be 0"),
        ("relu --arg-shape 3 --prefer tpu", "no device 'tpu'"),
        ("relu --arg-shape 3 --format q8.24", "not in q8.24"),
        ("relu --arg-shape 3 --function nowhere:f", "No module named 'nowhere'"),
        ("relu --arg-shape 3 --function math:pi", "is not a function"),
        ("conv2d --arg-shape 1x1x2x2 --arg-shape 1x1x3x3", "larger than the image"),
    ],
)
def test_explain_refuses(smgp, arguments, cause):
    assert cause in smgp(f"policy explain {arguments}", 2)


def test_cache_and_kpi(smgp):
    assert (smgp("cache clear --json")["removed"], smgp("kpi")) == (0, "0 decisions\n")
    decide_for_the_model()
    (decision,) = smgp("cache list --json")["decisions"]
    assert (decision["device"], decision["shape_class"]) == ("model", "32x32, 32x32")
    assert "first in order" in smgp("cache list")
    summary = smgp("kpi --json")
    assert summary["selections"] == {"model": 1}
    assert summary["results"][0]["gflops"] == pytest.approx(2 * 32**3 / decision["candidates"][0]["median_ms"] / 1e6)
    assert "1 decision; 1 for model" in smgp("kpi")
    assert "Removed 1 decision" in smgp("cache clear")
    assert smgp("cache list --json")["decisions"] == []
    store_path().write_text('{"version": 2}')
    assert "later release" in smgp("cache clear", 2)


def test_config(smgp, monkeypatch):
    found = {entry["name"]: (entry["value"], entry["source"]) for entry in smgp("config list --json")["settings"]}
    assert (found["policy"], found["prefer"]) == (("benchmark", "default"), (["model"], "SMGP_PREFER"))
    assert str(store_path()) in smgp("config list")
    monkeypatch.setenv("SMGP_POLICY_ITERS", "many")
    assert "SMGP_POLICY_ITERS cannot be 'many'" in smgp("config list", 2)
