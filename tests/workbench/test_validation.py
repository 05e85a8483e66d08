"""Each mistake is planted in one kernel, chosen by a size, so that it is compiled once."""

import re
from functools import partial
from unittest.mock import Mock

import pytest
from support import REAL_DEVICES

from smgp.workbench.description import OPERATORS
from smgp.workbench.errors import KernelError
from smgp.workbench.kernels import CompiledProgram

MISTAKES = {
    "if (i < n && i != 700) c[i] = sum;": r"c\[700\] was never written.*1 of 1,000",
    "if (i < n) c[i] = i == 3 ? sqrt(-fabs(sum)) : sum;": r"c\[3\] is NaN",
    "if (i < n) c[i] += sum;": r"c\[0\] .* adds to what was there.*1,000 of 1,000",
    "c[i] = sum;": r"c\[1000\] was written, past the end of its 1,000 elements",
    "if (i < n) c[i] = sum; if (i == 0) c[n + 5000] = 0;": r"c\[6000\] was written",
    "if (i < n) c[i] = i == n - 1 ? sum + a[n] : sum;": r"c\[999\] is NaN",
    "if (i < n) c[i] = sum; if (i == 5) ((GLOBAL number *)b)[i] = 7;": r"b\[5\] was changed",
    "if (i < n) c[i] = i == 9 ? sum + 1e-5f : sum;": r"c\[9\] is \S+, not \S+ \(within .*1 of 1,000",
}
BODY = "number sum = a[i] + b[i];" + "".join(f"if (mode == {n}) {{ {code} }}" for n, code in enumerate(MISTAKES))


@pytest.mark.parametrize(("mode", "finding"), list(enumerate(MISTAKES.values())))
def test_a_mistake_is_named(project, run, mode, finding):
    folder = project(
        "vector_add",
        ("kernel.cl", "i64 n)", "i64 n, int mode)", "if (i < n) c[i] = a[i] + b[i];", BODY),
        ("launch.toml", "[sizes]", "[sizes]\nmode = 0"),
    )
    with pytest.raises(KernelError, match=finding):
        run(folder, "1000", f"mode={mode}")


@pytest.mark.parametrize("operator", OPERATORS)
def test_each_template_is_right_at_an_awkward_size(project, run, operator):
    sizes = {"matmul": ["70", "n=131", "k=19"], "conv2d": ["9", "stride=2", "channels=3"]}.get(operator, ["301"])
    assert run(project(operator), *sizes).operator == operator


def test_float64(project, run):
    assert run(project(), format="float64").bytes == 3 * 8 * 1000


def test_a_wrong_element_of_a_matrix_has_both_indices(project, run):
    folder = project("matmul", ("reference.py", "a @ b", "a @ b + np.eye(20, k=19)"))
    with pytest.raises(KernelError, match=r"c\[0, 19\] is .* 1 of 400"):
        run(folder, "20")


def test_an_array_can_be_updated_in_place_and_integers_are_exact(project, run):
    folder = project(
        "vector_add",
        ("kernel.cl", "GLOBAL const number *b, GLOBAL number *c", "GLOBAL int *c", "= a[i] + b[i]", "+= a[i] > 0"),
        ("launch.toml", 'b = ["n"]', 'c = ["n"]'),
    )
    (folder / "reference.py").write_text("def reference(a, c): return c + (a > 0)\n")
    with pytest.raises(ValueError, match=r"c holds integers, so a function inputs\(rng\)"):
        run(folder)
    inputs = "def inputs(rng, n): return {'c': rng.integers(2**30, size=n)}\n"
    (folder / "reference.py").write_text(inputs + "def reference(a, c): return c + (a > 0)\n")
    assert run(folder).bytes == 3 * 4 * 1000
    (folder / "reference.py").write_text(inputs + "def reference(a, c): return c + 1\n")
    with pytest.raises(KernelError, match="Wrong elements"):
        run(folder)


def test_the_compiler_speaks_of_the_users_own_lines(project, run):
    folder = project("vector_add", ("kernel.cl", "a[i] + b[i]", "a[i] + oops"))
    line = (folder / "kernel.cl").read_text().splitlines().index("    if (i < n) c[i] = a[i] + oops;") + 1
    with pytest.raises(KernelError, match=rf"kernel\.cl[:(]{line}\b.*oops"):
        run(folder)
    (folder / "kernel.cl").write_text("\nthis is no C\n")
    with pytest.raises(KernelError, match=r"kernel\.cl[:(]2\b"):
        run(folder)
    (folder / "kernel.cl").write_text("")
    with pytest.raises(KernelError, match="has no kernel"):
        run(folder)


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (("launch.toml", 'n = "size"', 'n = "size"\nc = 1'), ValueError, "c is both a size and an array"),
        (("launch.toml", 'b = ["n"]', 'z = ["n"]'), KernelError, "takes b, but the arrays of"),
        (("launch.toml", 'b = ["n"]', 'b = ["n"]\nz = [1]'), KernelError, "has the array z, but vector_add has no"),
        (("launch.toml", "ceil(n / BLOCK)", "n / BLOCK"), ValueError, "3.90625 and not a whole number"),
        (("launch.toml", "ceil(n / BLOCK)", "n * n * n * n"), ValueError, "each of up to 2,147,483,647"),
        (("launch.toml", 'block = ["BLOCK"]', "block = [100000]"), KernelError, "groups of 100000 threads"),
        (("launch.toml", 'flops = "n"', 'flops = "-n"'), ValueError, "negative"),
        (("launch.toml", "source =", 'kernel = "other"\nsource ='), KernelError, "none is other"),
        (("launch.toml", 'n = "size"', 'n = "size / 3"'), ValueError, "int64 parameter cannot hold"),
        (("reference.py", "a + b", "a + d"), ValueError, "reference.py, line 7: NameError"),
        (("reference.py", "a + b}", "a + b"), ValueError, "reference.py, line 7: "),
        (("reference.py", "a + b", "\0"), ValueError, "null bytes"),
        (("reference.py", "a + b", "a[1:]"), ValueError, "gives c the shape (999,), not (1000,)"),
        (("reference.py", "a + b", "a + np.inf"), ValueError, "finite real numbers"),
        (("reference.py", '"c"', '"out"'), ValueError, "keys are among c"),
        (("reference.py", '"c": a + b', ""), ValueError, "gives no c"),
        (("reference.py", "(a:", "(x:"), ValueError, "takes x, which is none of"),
        (("reference.py", "def reference", "def answer"), ValueError, "must define a function named reference"),
    ],
)
def test_files_that_disagree(project, run, edit, error, message):
    with pytest.raises(error, match=re.escape(message)) as caught:
        run(project("vector_add", edit))
    assert "None" not in str(caught.value)


@pytest.mark.skipif("opencl" not in REAL_DEVICES, reason="SMGP_TEST_DEVICES leaves out opencl")
@pytest.mark.parametrize("call", ["enqueue_marker", "enqueue_copy"])
def test_a_fault_that_the_driver_reports_in_a_later_call_is_the_kernels(project, run, monkeypatch, call):
    cl, on = pytest.importorskip("pyopencl"), CompiledProgram.on

    def launch_and_break(work):
        work()
        monkeypatch.setattr(cl, call, Mock(side_effect=cl.RuntimeError("OUT_OF_RESOURCES")))

    monkeypatch.setattr(CompiledProgram, "on", lambda *arguments: partial(launch_and_break, on(*arguments)))
    with pytest.raises(KernelError, match=r"OUT_OF_RESOURCES; the kernel probably reads or writes outside its arrays"):
        run(project(), device="opencl")


def test_data_that_the_host_cannot_validate_are_refused(project, run, monkeypatch):
    monkeypatch.setattr("smgp.workbench.problem._HOST_BYTES_PER_ELEMENT", 10**12)
    with pytest.raises(ValueError, match="on the host, to validate it"):
        run(project())


def test_a_size_may_have_the_name_of_a_python_keyword(project, run):
    kernel = "kernel.cl", "i64 n", "i64 n, float lambda", "a[i] + b[i]", "a[i] + 2 * lambda * b[i]"
    assert (
        run(project("vector_add", kernel, ("launch.toml", "[inputs]", "lambda = 0.5\n[inputs]"))).sizes["lambda"] == 0.5
    )


def test_a_restriction_that_a_failing_kernel_breaks_is_named(project, run):
    with pytest.raises(KernelError, match="against the restriction TILE % SIDE == 0"):
        run(project("matmul", ("kernel.cl", "SIDE 16", "SIDE 12")), "64")
