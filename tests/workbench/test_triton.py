"""Triton kernels. Triton decides as it is imported whether to interpret, so they always run in a child process."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import DEVICES, run_python

from smgp.hal.tuning import winners
from smgp.workbench.description import OPERATORS
from smgp.workbench.scaffold import triton_files, write_files
from smgp.workbench.triton_kernels import _import_triton

pytestmark = pytest.mark.slow
PLACES = ["interpreter", *(name for name in DEVICES if name in ("cuda", "hip"))]
SIZES = {"spmm": ["70", "width=9"], "conv2d": ["9", "images=2", "channels=5", "filters=3", "stride=2"]}
# Importing PyTorch takes seconds, so one process takes many folders.
BENCH = """
import json, sys
from smgp.workbench.bench import measure
from smgp.workbench.request import Request
from smgp.workbench.user_kernel import UserKernel

def outcome(folder, sizes, format):
    try:
        request = Request(folder, sys.argv[1], format, sizes, runs=2)
        return len(measure(UserKernel(request, lambda *_, **__: None)).times_ms)
    except (RuntimeError, ValueError) as error:
        return str(error)

print(json.dumps([outcome(*job) for job in json.loads(sys.argv[2])]))
"""


def folder(name, operator, *edits):
    files = triton_files(operator)
    for file, old, new in edits:
        assert old in files[file]
        files[file] = files[file].replace(old, new)
    return str(write_files(files, Path(name))[0].parent)


@pytest.mark.parametrize("place", PLACES)
def test_the_templates_are_right_and_are_timed_only_on_a_gpu(place):
    jobs = [(folder(name, name), SIZES.get(name, ["100"]), None) for name in OPERATORS]
    jobs += [("matmul", ["m=70", "n=33", "k=5"], "float64"), ("spmm", [], None)]
    assert json.loads(run_python(BENCH, place, json.dumps(jobs))) == [0 if place == "interpreter" else 2] * len(jobs)


@pytest.mark.parametrize("place", PLACES)
def test_each_mistake_is_named(place):
    signature = "n: tl.tensor, BLOCK"
    mistakes = {
        "Wrong elements: 100 of 100": [("kernel.py", ") + tl.load", ") - tl.load")],
        "c[100] was written, past the end": [("kernel.py", "i < n), i < n)", "i < n), i <= n)")],
        "does not compile: ": [("kernel.py", "-> None:", "-> None")],
        "line 3, does not compile: ModuleNotFoundError": [("kernel.py", "import triton\n", "import missing\n")],
        "oops": [("kernel.py", "tl.arange(0, BLOCK)", "oops")],
        "no function with @triton.jit": [("kernel.py", "@triton.jit", "")],
        "remove @triton.autotune": [("kernel.py", "@triton.jit", "@triton.autotune([], [])\n@triton.jit")],
        "takes extra, but": [("kernel.py", signature, f"extra, {signature}")],
        "has an argument extra": [("launch.toml", "[tune]", "[arguments]\nextra = 1\n[tune]")],
        "has the array d": [("launch.toml", "[outputs]", 'd = ["n"]\n[outputs]')],
        "block is not for Triton": [("launch.toml", "flops", "block = [1]\nflops")],
    }
    renamed = ("kernel.py", "a: tl.tensor", "first, step"), ("kernel.py", "(a + i", "(first + i * step")
    renamed += (("kernel.py", "    i = ", "    vector_add = 0\n    i = "),)
    helped = (
        ("kernel.py", "BLOCK + tl.arange(0, BLOCK)", "BLOCK + lanes(BLOCK)"),
        (
            "kernel.py",
            "@triton.jit",
            "@triton.jit\ndef lanes(N: tl.constexpr):\n    return tl.arange(0, N)\n\n@triton.jit",
        ),
    )
    mapped = "launch.toml", "[tune]", '[arguments]\nfirst = "a"\nstep = "n // n"\n[tune]'
    edits = [(*renamed, *helped, mapped), *mistakes.values()]
    jobs = [(folder(f"d{number}", "vector_add", *each), ["100"], None) for number, each in enumerate(edits)]
    right, *errors = json.loads(run_python(BENCH, place, json.dumps(jobs)))
    assert isinstance(right, int), right
    for message, error in zip(mistakes, errors, strict=True):
        assert message in error


def test_the_templates_compile_for_a_gpu():
    program = """
    import runpy, sys, triton
    from triton.backends.compiler import GPUTarget
    from smgp.workbench.description import OPERATORS, template

    for name in OPERATORS:
        description = template(name)
        kernel = runpy.run_path(str(description.path.with_name("kernel.py")))[name]
        constants = {each.name: each.default for each in kernel.params if each.is_constexpr}
        arrays = {array: "*i32" if array.startswith("ind") else "*fp32" for array in description.arrays}
        types = dict.fromkeys(kernel.arg_names, "i32") | arrays | dict.fromkeys(constants, "constexpr")
        compiled = triton.compile(triton.compiler.ASTSource(kernel, types, constants), GPUTarget("cuda", 90, 32))
        print("tf32" not in compiled.asm["ptx"] and compiled.name)
    """
    assert run_python(program, TRITON_INTERPRET=0, TRITON_CACHE_DIR=Path.cwd()).split() == list(OPERATORS)


def test_the_commands_without_a_gpu(smgp):
    assert smgp("init matmul --triton --out d")[0] == 0
    options = "d --size 40 --device interpreter --json"
    profiled = json.loads(smgp(f"profile {options}")[1])
    assert [profiled[key] for key in ("valid", "device", "p50_ms", "roofline")] == [True, "interpreter", None, None]
    assert "gives no times" in profiled["warnings"][0]
    tuned = json.loads(smgp(f"tune {options} --seconds 0")[1])
    assert [tuned[key] for key in ("tried", "rejected", "best_ms", "kept")] == [1, 0, None, False]
    assert winners.load() == []
    assert "needs times" in smgp(f"tune {options} --propose true")[2]
    assert "is Triton, which opencl does not compile" in smgp("bench d --device opencl")[2]
    Path("lone.py").write_text(Path("d/kernel.py").read_text())
    assert "needs its own launch.toml" in smgp("bench lone.py")[2]


def test_an_interpreter_that_fails_with_this_numpy_is_not_blamed_on_the_kernel(monkeypatch):
    for name in ("torch", "triton"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__version__="3.6.0+git1a2b3c4"))
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(np, "__version__", "2.4.0")
    with pytest.raises(ValueError, match=r"fails with NumPy 2\.4\.0; install Triton 3\.7"):
        _import_triton(is_interpreted=True)
    assert _import_triton(is_interpreted=False) is sys.modules["torch"]
    monkeypatch.setattr(np, "__version__", "2.3.5")
    assert _import_triton(is_interpreted=True) is sys.modules["torch"]


def test_a_kernel_that_hangs_in_the_interpreter(smgp):
    folder("d", "relu", ("kernel.py", "    values =", "    while n > 0:\n        pass\n    values ="))
    code, _, err = smgp("bench d --size 8 --device interpreter --timeout 1")
    assert (code, "did not finish in 1 s" in err) == (1, True)


@pytest.mark.parametrize("place", PLACES[1:])
def test_a_matmul_is_profiled_and_tuned_on_a_gpu(smgp, place):
    smgp("init matmul --triton --out d")
    tuned = json.loads(smgp(f"tune d --device {place} --seconds 30 --json")[1])
    profiled = json.loads(smgp(f"profile d --device {place} --json")[1])
    assert (profiled["configuration"], profiled["roofline"]["regime"]) == (tuned["configuration"], "compute_bound")
