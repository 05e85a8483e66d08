"""`smgp tune --propose`, with scripted generators."""

import json
import shlex
import sys
import time
from pathlib import Path

import psutil
import pytest

from smgp.workbench.description import template
from smgp.workbench.tuning.generator import GeneratorError, ask
from smgp.workbench.tuning.shapes import other_sizes

KERNEL = """#define BLOCK {block}
KERNEL add(GLOBAL const {type} *a, GLOBAL const {type} *b, GLOBAL {type} *c, i64 n) {{
    i64 i = THREAD;
    if (i < n) {{ {body} }}
}}
"""
RIGHT = "c[i] = a[i] + b[i];"
SLOW = f"for (volatile int turn = 0; turn < TURNS; turn++) {RIGHT}"
GENERATOR = """#!{python}
import json, sys
from pathlib import Path

brief, kernels = json.load(sys.stdin), json.loads(Path("kernels.json").read_text())
with open("briefs", "a") as briefs:
    print(json.dumps(brief), file=briefs)
print((kernels + [""])[brief["round"] - 1], end="")
"""


def kernel(body, block=64, type="number"):
    return KERNEL.format(body=body, block=block, type=type)


@pytest.fixture
def tune(project, smgp, gpu):
    def tune_(*kernels, own=""):
        (project() / "kernel.cl").write_text(kernel(own + SLOW.replace("TURNS", "3000")))
        Path("d/kernel_proposed.cl").write_text("from an earlier run")
        Path("kernels.json").write_text(json.dumps(kernels))
        Path("generator").write_text(GENERATOR.format(python=sys.executable))
        Path("generator").chmod(0o755)
        before = {path: path.read_text() for path in Path("d").iterdir()}
        code, out, err = smgp(f"tune d --device {gpu} --size 40000 --seconds 500 --propose ./generator --json")
        assert code == 0, err
        assert {path: path.read_text() for path in before} == before
        new = {str(path): path.read_text() for path in set(Path("d").iterdir()) - before.keys()}
        return json.loads(out), new, list(map(json.loads, Path("briefs").read_text().splitlines()))

    return tune_


def test_only_a_valid_and_faster_proposal_is_kept(tune, run):
    failing = {
        "does not compile": kernel("oops"),
        "Wrong elements": kernel("c[i] = a[i] - b[i];"),
        "with size = 5, n = 7: c[0] is": kernel("c[i] = a[i] + b[i] + (n != 40000);"),
        # It skips its work if the output looks like a result, as it does in every timed run.
        "Wrong elements: ": kernel(f"if (c[i] > 2) {RIGHT}"),
        "did not finish in 10 s": kernel("while (((volatile GLOBAL const number *)a)[0] < 9) {}"),
        "of the same types": kernel(RIGHT, type="double"),
    }
    failing["BLOCK is under [tune], so its #define must be a plain integer"] = kernel(RIGHT, block="(1 << 6)")
    faster, fastest = kernel(SLOW.replace("TURNS", "100")), kernel(RIGHT, block=128)
    result, new, briefs = tune(*failing.values(), faster, f"Here it is:\n```c\n{fastest}```\n", faster)

    assert new == {"d/kernel_proposed_2.cl": fastest}
    assert (result["tried"], result["rejected"], result["file"]) == (10, 8, "d/kernel_proposed_2.cl")
    assert result["best_ms"] < result["default_ms"]
    for brief, rejection, (message, text) in zip(briefs[1:], result["rejections"], failing.items(), strict=False):
        assert message in rejection["error"]
        assert (brief["last_error"], brief["last_proposal"]) == (rejection["error"], text)
    assert [brief["kernel"] for brief in briefs[7:10]] == [Path("d/kernel.cl").read_text(), faster, fastest]
    assert briefs[0]["reference"] == Path("d/reference.py").read_text()
    assert (briefs[0]["last_error"], briefs[0]["roofline"]["regime"]) == (None, "memory_bound")
    assert run(result["file"]).shape.block == (128,)


def test_a_slower_proposal_is_not_kept_and_repeats_end_the_run(tune):
    result, new, _ = tune(*[kernel(SLOW.replace("TURNS", "9000"))] * 9, own="if (n != 40000) return; ")
    assert "your kernel fails with other values of size, n, so" in result["warnings"][0]
    assert (new, result["kept"], result["tried"], result["rejected"]) == ({}, False, 4, 4)
    assert "right, but not clearly faster" in result["rejections"][0]["error"]


def test_a_built_in_has_no_source_to_propose_for(smgp):
    assert "smgp init relu --builtin" in smgp("tune relu --propose true")[2]


def test_the_brief_reaches_the_command_as_data():
    brief = {"kernel": "$(touch made) `touch made` '\"; touch made"}
    echo = shlex.join([sys.executable, "-c", "import sys; print(sys.stdin.read())"])
    assert json.loads(ask(echo, brief, 60)) == brief
    assert not Path("made").exists()
    with pytest.raises(GeneratorError, match="status 3"):
        ask("exit 3", brief, 60)


def test_a_command_is_ended_with_its_children_when_time_runs_out():
    program = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
    assert ask(f"{shlex.join([sys.executable, '-S', '-c', program])}; echo", {}, 8) is None
    pid, deadline = int(Path("pid").read_text()), time.monotonic() + 30
    while any(each.pid == pid and each.info["status"] != "zombie" for each in psutil.process_iter(["status"])):
        assert time.monotonic() < deadline


def test_other_sizes_are_unequal_odd_and_larger_too():
    description = template("conv2d")
    changes = other_sizes(description, description.values({}, {}))
    assert not any("out_side" in change for change in changes)
    assert any(change["channels"] != change["filters"] for change in changes)
    assert any(change.get("window") == 4 and change["side"] == 64 for change in changes)
    assert {change["side"] for change in changes} >= {7, 64, 144}
