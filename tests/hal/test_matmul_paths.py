"""The ways to multiply that only large products take."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import DEVICES
from threadpoolctl import threadpool_limits

from smgp.golden_models.case import Case
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import compare, run_case
from smgp.hal import Format, Op
from smgp.hal.formats import WORD_MAX, WORD_MIN
from smgp.hal.gpu.ops.matmul import config, limbs

# Words whose limbs, or whose distance from the limbs' bias, are at their ends.
EXTREMES = [WORD_MIN, WORD_MAX, -1, 0, 1, 0x7F7F7F7F, 0x7F7F7F80, 0x808080, -0x7F7F7F80, 0x80, 0x8000, 0x800000]


@pytest.fixture(params=[name for name in DEVICES if name != "model"])
def hal(request, open_hal):
    return open_hal(request.param)


@pytest.fixture
def byte_products(device):
    """The int8 products asked of the BLAS. NumPy stands in for it on a device that has none."""
    runtime, transfers, calls = device.runtime, device._transfers, []

    def matrix(array, rows, cols):
        assert not (array.offset | array.stride | rows | cols) % 16
        flat = transfers.download(array.memory, array.offset, (rows - 1) * array.stride + cols, np.int8)
        return np.lib.stride_tricks.as_strided(flat, (rows, cols), (array.stride, 1)).astype(float)

    @threadpool_limits.wrap(1)  # on busy cores, BLAS threads wait for each other for seconds
    def numpy_gemm(call):
        assert (call.transpose_a, call.transpose_b) == (False, True)
        out = np.zeros((call.rows, call.out.stride), np.int64)
        out[:, : call.cols] = matrix(call.a, call.rows, call.terms) @ matrix(call.b, call.cols, call.terms).T
        transfers.upload(call.out.memory, 4 * call.out.offset, out.astype(np.int32).ravel(), np.int32)

    gemm = runtime.gemm if runtime.multiplies_bytes else numpy_gemm
    runtime.multiplies_bytes, runtime.gemm = True, lambda call: (calls.append(call), gemm(call))
    return calls


@pytest.fixture
def float_products(device):
    """The float products asked of the BLAS. NumPy stands in for it on a device that has none."""
    runtime, transfers, calls = device.runtime, device._transfers, []

    def matrix(array, start, shape, dtype, transposed=False):
        """The span of memory that a matrix lies in, and the matrix as a view of that."""
        rows, cols = shape[::-1] if transposed else shape
        span = transfers.download(array.memory, start * dtype.itemsize, (rows - 1) * array.stride + cols, dtype)
        view = np.lib.stride_tricks.as_strided(span, (rows, cols), (array.stride * dtype.itemsize, dtype.itemsize))
        return span, view.T if transposed else view

    @threadpool_limits.wrap(1)
    def numpy_gemm(call):
        dtype = call.format.storage
        for turn in range(call.repeats):
            starts = [x.offset + turn * step for x, step in zip((call.a, call.b, call.out), call.steps, strict=True)]
            _, a = matrix(call.a, starts[0], (call.rows, call.terms), dtype, call.transpose_a)
            _, b = matrix(call.b, starts[1], (call.terms, call.cols), dtype, call.transpose_b)
            span, out = matrix(call.out, starts[2], (call.rows, call.cols), dtype)
            out[:] = call.alpha * (a @ b) + (call.beta * out if call.beta else 0)
            transfers.upload(call.out.memory, starts[2] * dtype.itemsize, span, dtype)

    gemm = runtime.gemm or numpy_gemm
    runtime.gemm = lambda call: (calls.append(call), gemm(call))
    return calls


def product_case(format, draw, shape, options="", with_z=True, **fields):
    rows, terms, cols = shape
    a, b = draw((rows, terms)), draw((terms, cols))
    arrays = {"a": a.T if "transpose_a" in options else a, "b": b.T if "transpose_b" in options else b}
    arrays |= {name: draw((rows, cols)) for name in ("z", "out") if with_z or name == "out"}
    return Case(Op.MATMUL, format, arrays, options=frozenset(options.split()), **fields)


def extreme_words(shape):
    rng = np.random.default_rng(shape)
    anywhere = rng.integers(WORD_MIN, WORD_MAX, shape)
    return np.where(rng.random(shape) < 0.5, rng.choice(EXTREMES, shape), anywhere).astype(np.int32)


def normal_floats(shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_matches(device, case):
    assert compare(device, ModelDevice(), case)[1] is None, case


@pytest.mark.parametrize(
    ("format", "shape", "options", "fields"),
    [
        (Format.Q8_24, (1024, 512, 1024), "", {"shift": 40, "with_z": False}),
        (Format.Q16_16, (515, 2051, 517), "transpose_a subtract", {"shift": 36, "padded": True}),
        (Format.Q8_24, (4101, 1030, 131), "transpose_b", {"shift": 62, "in_place": "z"}),
        (Format.Q8_24, (185, 16_401, 183), "transpose_a transpose_b subtract", {"shift": 41, "padded": True}),
    ],
)
def test_limbs_give_the_golden_bits(device, byte_products, format, shape, options, fields):
    assert_matches(device, product_case(format, extreme_words, shape, options, **fields))
    assert byte_products


@pytest.mark.parametrize("hal", [x for x in DEVICES if x != "model" and f"{x}+gpu" not in DEVICES], indirect=True)
@pytest.mark.parametrize("format", [Format.FLOAT32, Format.FLOAT64])
@pytest.mark.parametrize(("terms", "parts"), [(70, [1]), (1024, [2]), (1100, [2, 1])])
class TestBlas:
    def test_matmul(self, device, float_products, format, terms, parts):
        def draw(shape):
            return normal_floats(shape).astype(format.storage)

        for options, fields in (("", {"padded": True}), ("transpose_a transpose_b subtract", {"in_place": "z"})):
            assert_matches(device, product_case(format, draw, (171, terms, 163), options, **fields))
        assert [call.repeats for call in float_products] == 2 * parts

    def test_matmul_relu(self, device, float_products, format, terms, parts):
        shapes = {"a": (171, terms), "b": (terms, 163), "out": (171, 163)}
        arrays = {name: normal_floats(shape).astype(format.storage) for name, shape in shapes.items()}
        assert_matches(device, Case(Op.MATMUL_RELU, format, arrays, padded=True))
        assert [call.repeats for call in float_products] == parts


@pytest.mark.parametrize("shape", [(21_000, 160, 160), (80, 90_000, 80)])
def test_limbs_leave_narrow_products_alone(shape):
    rows, terms, cols = shape
    assert not limbs.is_worthwhile(SimpleNamespace(rows=rows, terms=terms, cols=cols))


@pytest.fixture
def any_size_by_limbs(monkeypatch):
    monkeypatch.setattr(limbs, "is_worthwhile", lambda product: True)


@pytest.mark.usefixtures("any_size_by_limbs")
class TestLimbs:
    @pytest.mark.parametrize("options", ["subtract", "transpose_a", "transpose_b", "transpose_a transpose_b"])
    def test_low_bits_survive_blocks_and_passes(self, device, byte_products, monkeypatch, options):
        """Huge terms cancel, so that with no shift the result shows every bit of the sum."""
        monkeypatch.setattr(limbs, "_BLOCK_SIDE", 32)
        monkeypatch.setattr(limbs, "_PASS_TERMS", 48)
        a, b, z = extreme_words((35, 51)).clip(-WORD_MAX), extreme_words((51, 50)), extreme_words((35, 50)) >> 4
        a, b = np.hstack([a, -a, a[:, :3] >> 18]), np.vstack([b, b, b[:3] >> 18])
        case = product_case(Format.Q8_24, extreme_words, (35, 105, 50), options, padded=True)
        arrays = {"a": a.T if "transpose_a" in options else a, "b": b.T if "transpose_b" in options else b, "z": z}
        case = replace(case, arrays=case.arrays | arrays)
        assert not run_case(device, case).clamped
        assert_matches(device, case)
        assert len(byte_products) == 2 * 2 * 2 * 3 * 7

    def test_the_largest_limbs_do_not_overflow(self, device, byte_products):
        """Every limb of WORD_MIN is -128."""
        shape = 3, 2**15 + 1, 2
        case = product_case(Format.Q8_24, lambda shape: np.full(shape, WORD_MIN, np.int32), shape, shift=47)
        assert_matches(device, case)
        assert byte_products


@pytest.mark.parametrize(
    ("shape", "options", "fields"),
    [
        ((1, 20_003, 16), "transpose_a", {"with_z": False}),
        ((16, 9001, 16), "transpose_a subtract", {}),
        ((7, 3001, 24), "transpose_a", {"padded": True}),
        ((80, 2001, 80), "transpose_a", {"in_place": "z"}),
        ((37, 1500, 168), "transpose_b", {}),
        ((300, 700, 2), "", {}),
        ((32, 600, 128), "", {}),
        ((128, 1100, 128), "transpose_a", {}),
        ((20_003, 1, 16), "subtract", {"in_place": "z"}),
        ((3001, 24, 24), "", {"with_z": False}),
        ((1001, 37, 80), "subtract", {"in_place": "z"}),
        ((901, 100, 92), "transpose_b", {}),
        ((66_000, 20, 80), "", {"with_z": False}),
        ((200, 1500, 170), "transpose_a subtract", {}),
        ((2900, 36, 2900), "", {}),
        ((2901, 21, 2903), "transpose_a transpose_b subtract", {"padded": True}),
    ],
)
def test_float32_tiles_of_every_kind(device, shape, options, fields):
    case = product_case(Format.FLOAT32, normal_floats, shape, options, **fields)
    assert_matches(device, case)
    first, second = (run_case(device, case).outputs["out"] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_parts_grow_when_there_is_little_room_for_their_sums(device, monkeypatch):
    monkeypatch.setattr(config, "_MAX_PARTIAL_SUMS", 3 * 32 * 128)
    assert_matches(device, product_case(Format.FLOAT32, normal_floats, (32, 1600, 128)))


@pytest.mark.parametrize("cols", [8, 80])
def test_an_infinity_stays_in_its_row(device, cols):
    """Terms past the end must be zeros in both operands, not a neighbour's numbers times zero."""
    case = product_case(Format.FLOAT32, normal_floats, (2000, 20, cols), with_z=False)
    case.arrays["a"][1000, 0] = np.inf
    finite = np.isfinite(run_case(device, case).outputs["out"])
    assert np.flatnonzero(~finite.all(axis=1)).tolist() == [1000]


@pytest.mark.parametrize("cols", [1, 8, 24, 40, 104])
@pytest.mark.parametrize("inner", [1, 11, 50, 400])
def test_tall_float32_products(device, inner, cols):
    gram = product_case(Format.FLOAT32, normal_floats, (inner, 4501, cols), "transpose_a", padded=cols in (1, 24))
    update = product_case(Format.FLOAT32, normal_floats, (1931, inner, cols), "subtract", in_place="z")
    for case in (gram, update, replace(update, padded=True)):
        assert_matches(device, case)
