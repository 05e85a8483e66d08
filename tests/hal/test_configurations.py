"""A kernel's configuration is chosen from shapes and a few facts, with no device, and any can then be launched."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from recording_runtime import RecordingGpu
from support import DEVICES

from smgp.golden_models.case import Case
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import compare
from smgp.hal import Format, Op
from smgp.hal.descriptors import describe
from smgp.hal.gpu.ops.conv import config as conv
from smgp.hal.gpu.ops.discrete.config import choose_hamming, choose_search
from smgp.hal.gpu.ops.matmul import matmul
from smgp.hal.gpu.ops.matmul.config import Layout, MatmulConfig, Tile, choose
from smgp.hal.gpu.ops.matmul.product import Shape
from smgp.hal.gpu.ops.sparse import config as sparse
from smgp.hal.isa import Batch, View
from smgp.hal.window import Window

F32, F64, Q = Format.FLOAT32, Format.FLOAT64, Format.Q8_24
GPU = {"on_cpu": False, "group_size": 256}
CUDA = SimpleNamespace(language="cuda", **GPU, gemm=print, multiplies_bits=True, multiplies_bytes=True)
OPENCL = SimpleNamespace(language="opencl", **GPU, gemm=None, multiplies_bits=False, multiplies_bytes=False)
CPU = SimpleNamespace(**vars(OPENCL) | {"on_cpu": True})


@pytest.mark.parametrize(
    ("format", "shape", "device", "method", "is_split"),
    [
        (F32, (4096, 4096, 4096), CUDA, "blas", False),
        (F32, (4096, 4096, 4096), OPENCL, "float_tiles", False),
        (F32, (16, 16, 10**6), CUDA, "float_tiles", True),
        (F64, (16, 16, 10**6), CUDA, "blas", True),
        (F64, (16, 16, 10**6), OPENCL, "square_tiles", True),
        (Q, (4096, 4096, 4096), CUDA, "limbs", False),
        (Q, (16, 16, 0), CUDA, "square_tiles", False),
        (F32, (16, 16, 10**6), CPU, "strips", True),
        (F32, (10**6, 16, 16), CPU, "panels", False),
    ],
)
def test_matmul(format, shape, device, method, is_split):
    config = choose(format, Shape(*shape), Layout(), device)
    assert (config.method, config.parts > 1) == (method, is_split)
    assert config.parts * config.part_terms >= shape[2]


@pytest.mark.parametrize(
    ("filters", "device", "kind"), [(64, CUDA, conv.Tiles), (2, CUDA, conv.Columns), (64, CPU, conv.Strips)]
)
def test_convolution(filters, device, kind):
    assert type(conv.choose(F32, 8, filters, Window((16, 224, 224), (3, 3)), device)) is kind


def test_only_large_blocks_on_gpus_are_reordered():
    def reorders(rows, device):
        return sparse.choose(F32, sparse.Step(Op.SPARSE_STEP, rows, 16, 8 * rows, 4), device).reorders

    assert [reorders(10**6, CUDA), reorders(10**4, CUDA), reorders(10**6, CPU)] == [True, False, False]


def test_hypervectors():
    assert choose_hamming(100, True, CUDA).tensor_cores
    assert not any(choose_hamming(*given).tensor_cores for given in ((4, True, CUDA), (100, True, OPENCL)))
    assert [choose_search(stored, 10).two_passes for stored in (1000, 10**6)] == [False, True]


@pytest.mark.parametrize("name", [name for name in DEVICES if name != "model"])
@pytest.mark.parametrize(
    "config",
    [MatmulConfig("strips", 48, 3, Tile(1, 3, 1, 4)), MatmulConfig("square_tiles", 130, 1, Tile(16, 2, 16, 2, 16))],
)
def test_a_configuration_that_would_not_be_chosen_gives_the_same_bits(open_hal, monkeypatch, name, config):
    monkeypatch.setattr(matmul, "SPACE", replace(matmul.SPACE, default=lambda *_: config))
    shapes = {"a": (37, 130), "b": (130, 41), "out": (37, 41)}
    arrays = {key: np.random.default_rng(0).integers(-(2**24), 2**24, shape, np.int32) for key, shape in shapes.items()}
    assert compare(open_hal(name).back_end, ModelDevice(), Case(Op.MATMUL, Q, arrays, shift=24))[1] is None


def test_after_one_tall_product_no_other_compiles_a_kernel():
    gpu = RecordingGpu()
    gpu.runtime.gemm = lambda call: None
    buffers = [gpu.alloc(2**30) for _ in range(3)]

    def multiply(n, inner, cols, transpose_a):
        shapes = (n, inner), *(((n, cols), (inner, cols)) if transpose_a else ((inner, cols), (n, cols)))
        a, b, out = (View(handle, 0, *shape, 400, F32) for handle, shape in zip(buffers, shapes, strict=True))
        gpu.execute(Batch().add(Op.MATMUL, describe(Op.MATMUL, a=a, b=b, out=out, transpose_a=transpose_a)))

    multiply(10**6, 16, 16, True)
    compiled = len(gpu.runtime.built)
    for n, inner, cols in product((400, 3000, 10**6), (*range(1, 20), *range(20, 401, 14)), (1, 10, *range(8, 241, 8))):
        for transpose_a in (True, False):
            gpu.runtime.launched.clear()
            multiply(n, inner, cols, transpose_a)
            if n == 10**6:
                assert ("multiply" in gpu.runtime.launched) == (max(inner, cols) <= 160)
    assert len(gpu.runtime.built) == compiled < 60
