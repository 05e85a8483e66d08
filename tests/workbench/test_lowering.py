"""`smgp init --builtin`."""

import json
from pathlib import Path

import pytest
from kernel_variants import compiler_errors
from support import DEVICES, GPU_STYLE, take_gpu_paths

from smgp.hal import registry
from smgp.hal.formats import Format
from smgp.hal.tuning import winners
from smgp.workbench import lowering
from smgp.workbench.compiling import for_compiler
from smgp.workbench.description import load
from smgp.workbench.request import Request
from smgp.workbench.scaffold import write_files
from smgp.workbench.source import Source
from smgp.workbench.subjects import Contender
from smgp.workbench.tuning.trials import Trials
from smgp.workbench.user_kernel import UserKernel

STYLES = [name for name in DEVICES if name.startswith(("opencl", "cuda", "hip"))]
CONVOLUTION = "side=20 images=2 channels=8 filters=40"
# The sizes for which it is written, and others at which it must run too.
CASES = [
    ("matmul", "float32", "m=96 n=40 k=76", "m=33 n=24 k=12"),
    ("matmul", "float64", "m=24 n=36 k=700", "m=33 n=17 k=9"),
    ("matmul_relu", "float32", "m=24 n=36 k=700", "m=33 n=20 k=8"),
    ("vector_add", "float32", "4096", "1000"),
    ("relu", "float32", "4096", "1001"),
    ("spmm", "float32", "300 width=128", "77 entries=9000 width=128"),
    ("conv2d", "float32", CONVOLUTION, f"{CONVOLUTION} side=11 stride=2 padding=0 window=4 filters=7"),
    ("conv2d", "float32", "side=128 channels=2 filters=3", "side=9 channels=3 filters=2 stride=2"),
]


def ignore(*_, **__):
    pass


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("operator", "format", "sizes", "others"), CASES)
def test_the_folder_computes_the_operation(monkeypatch, run, style, operator, format, sizes, others):
    def open_device(name):
        device = registry.open_device(name)
        if style.endswith(GPU_STYLE):
            take_gpu_paths(device)
        return device

    monkeypatch.setattr(lowering, "open_device", open_device)
    name = style.partition("+")[0]
    files, configuration, _ = lowering.lowered(Request(operator, name, format, tuple(sizes.split())), ignore)
    write_files(files, Path("d"))
    timing = run("d", *sizes.split(), device=name, format=format)
    assert timing.configuration.items() <= (configuration | {"SPAN": 16}).items()
    assert run("d", *others.split(), device=name, format=format).operator == operator
    if style != "opencl":
        assert compiler_errors(for_compiler(Source(Path("d/kernel.cl")), Format(format))) is None
    if sizes == CONVOLUTION:  # its scratch arrays and its earlier launches follow the configuration
        kernel = UserKernel(Request("d", name), ignore)
        program = kernel.program(Contender(kernel.space()[1][-1]), kernel.values)
        kernel.validated(program, kernel.pose(program, kernel.values, 0))


def test_the_command_writes_the_winner_as_a_folder_to_edit(smgp, run, gpu):
    key, (*_, last), _ = Trials(Request("relu", gpu, sizes=("4096",)), ignore).survey()
    winners.replace(key, winners.Winner(key, last, 2.0, 1.0))
    code, out, _ = smgp(f"init relu --builtin --device {gpu} --size 4096 --out d --json")
    assert (code, json.loads(out)["configuration"]) == (0, last)
    assert load(Path("d/launch.toml")).sizes["size"] == 4096
    assert run("d").configuration == last
    Path("d/kernel.cl").write_text(Path("d/kernel.cl").read_text().replace("< 0 ? 0 : values", "< 0 ? 1 : values"))
    assert "Wrong elements" in smgp(f"bench d --device {gpu}")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--builtin --triton", "give --builtin or --triton"),
        ("--size 8", "need --builtin"),
        ("--builtin --device model", "model has no kernels"),
        ("--builtin --device {} --format q8.24", "float32 or float64"),
    ],
)
def test_what_cannot_be_written(smgp, gpu, options, message):
    code, _, err = smgp(f"init relu --out d {options.format(gpu)}")
    assert (code, message in err, Path("d").exists()) == (2, True, False)
