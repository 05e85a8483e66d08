"""Without a GPU, CUDA's run-time compiler can still check that the shared kernels are valid CUDA."""

import pytest
from cuda.bindings import nvrtc

from smgp.hal.formats import Format
from smgp.hal.gpu.launcher import source_of

FILES = {
    "elementwise": [{"SOURCE": "double", "SOURCE_FIXED": 0}, {"SOURCE": "int", "SOURCE_FIXED": 1}],
    "laplacian": [{}],
    "matching": [{}],
    "ordering": [{}],
    "scan": [{}],
    "spanning_tree": [{"WORKERS": 256, "BATCH": 8}],
    "matmul": [{"CELLS": 4}],
    "pattern": [{"LONG_ROW": 64}],
    "reduce": [{}],
    "sparse_step": [{"PACK": 1, "LONG_ROW": 64}, {"PACK": 2, "LONG_ROW": 64}],
}
FLOAT_FILES = {"inspect_graph": [{}], "symmetrise": [{}]}


def compiler_errors(source):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 0, [])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    return log.decode() if status else None


@pytest.mark.parametrize("format", [Format.FLOAT32, Format.FLOAT64, Format.Q8_24])
def test_kernels_compile(format):
    for file, variants in (FILES if format.is_fixed else FILES | FLOAT_FILES).items():
        for defines in variants:
            assert compiler_errors(source_of(file, format, **defines)) is None


def test_a_broken_kernel_does_not():
    assert "missing" in compiler_errors(source_of("reduce", Format.FLOAT32) + "KERNEL broken() { missing(); }")


def test_limb_kernels_compile():
    assert compiler_errors(source_of("limbs", Format.Q8_24, PACK=4)) is None


@pytest.mark.parametrize(("down", "transposed", "pack"), [(16, 0, 4), (2, 1, 1)])
def test_float_tiles_compile(down, transposed, pack):
    tile = {"DOWN": down, "ROW_CELLS": 4, "ACROSS": 16, "COL_CELLS": 5, "DEPTH": 16}
    layout = {"TRANSPOSE_A": transposed, "TRANSPOSE_B": transposed, "A_PACK": pack, "B_PACK": pack}
    assert compiler_errors(source_of("float_tiles", Format.FLOAT32, **tile, **layout)) is None
