"""conv2d and relu against SciPy, and each of the ways in which a GPU or a CPU convolves."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import correlate
from support import DEVICES

from smgp.executors.neural import conv2d_descriptor, conv2d_shape, relu_descriptor
from smgp.golden_models.case import Case
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import compare, run_case
from smgp.hal import Format, Op
from smgp.hal.formats import WORD_MAX, WORD_MIN
from smgp.hal.gpu.ops.conv import config
from smgp.hal.gpu.ops.conv import conv2d as launching
from smgp.hal.isa import Batch, View
from smgp.hal.window import MAX_EXTENT, Window

on_kernels = pytest.mark.parametrize("hal", [name for name in DEVICES if name != "model"], indirect=True)
on_gpu_kernels = pytest.mark.parametrize(
    "hal", [name for name in DEVICES if name != "model" and f"{name}+gpu" not in DEVICES], indirect=True
)
F32, Q = Format.FLOAT32, Format.Q8_24

# Images, filters, stride, padding.
SHAPES = {
    "plain": ((2, 3, 12, 12), (4, 3, 3, 3), 1, 0),
    "same": ((3, 2, 13, 17), (5, 2, 5, 5), 1, 2),
    "unequal axes": ((2, 3, 19, 14), (7, 3, 2, 5), (3, 2), (2, 0)),
    "stride past the kernel": ((1, 2, 23, 29), (3, 2, 2, 3), (4, 5), 1),
    "1x1": ((5, 16, 4, 6), (35, 16, 1, 1), 1, 0),
    "1x1, strided and padded": ((2, 3, 7, 7), (2, 3, 1, 1), 2, 3),
    "kernel larger than the image": ((2, 2, 3, 2), (3, 2, 7, 6), 1, (3, 2)),
    "kernel as large as the image": ((9, 4, 5, 6), (2, 4, 5, 6), 1, 0),
    "one row": ((1, 1, 1, 301), (1, 1, 1, 31), 1, (0, 15)),
    "one column": ((1, 1, 301, 1), (2, 1, 31, 1), 2, 0),
    "many channels": ((1, 601, 3, 4), (3, 601, 3, 3), 1, 1),
    "no images": ((0, 2, 5, 5), (3, 2, 3, 3), 1, 1),
}


def scipy_conv2d(x, weights, stride, padding):
    (down, across), pads = np.broadcast_to(stride, 2), [(size, size) for size in np.broadcast_to(padding, 2)]
    padded = np.pad(x, [(0, 0), (0, 0), *pads])
    return np.array([[correlate(i, w, "valid", "direct")[0, ::down, ::across] for w in weights] for i in padded])


def rows_of(array):
    return array.reshape(len(array), math.prod(array.shape[1:]))


def case_of(format, x, weights, stride=1, padding=0, relu=False, **fields):
    out = np.ones(conv2d_shape(x.shape, weights.shape, stride, padding), format.storage)
    arrays = {"x": rows_of(x), "weights": rows_of(weights), "out": rows_of(out)}
    window = Window.of(x.shape[1:], weights.shape[2:], stride, padding)
    return Case(Op.CONV2D, format, arrays, options=frozenset(["relu"] * relu), window=window, **fields)


def drawn(format, x_shape, w_shape, *geometry, **fields):
    rng = np.random.default_rng(0)
    if format.is_fixed:
        arrays = (rng.integers(WORD_MIN, WORD_MAX, shape, np.int32) for shape in (x_shape, w_shape))
        return case_of(format, *arrays, *geometry, shift=36, **fields)
    return case_of(
        format, *(rng.standard_normal(shape, format.storage) for shape in (x_shape, w_shape)), *geometry, **fields
    )


def assert_golden(device, case):
    assert compare(device, ModelDevice(), case)[1] is None, str(case)


@pytest.mark.parametrize("format", [F32, Format.FLOAT64, Format.Q16_16])
def test_matches_scipy(device, format):
    """Sums of small integers are exact in every format."""
    rng = np.random.default_rng(0)
    for name, (x_shape, w_shape, *geometry) in SHAPES.items():
        x, weights = (rng.integers(-20, 21, shape).astype(format.storage) for shape in (x_shape, w_shape))
        expected = scipy_conv2d(x, weights, *geometry)
        assert not len(x) or expected.shape == conv2d_shape(x_shape, w_shape, *geometry)
        for relu, strided_views in ((False, False), (True, True), (False, True)):
            outcome = run_case(device, case_of(format, x, weights, *geometry, relu, padded=strided_views))
            wanted = np.maximum(expected, 0) if relu else expected
            np.testing.assert_array_equal(outcome.outputs["out"].ravel(), wanted.ravel(), err_msg=name)
            assert not outcome.strayed


def test_the_descriptors_run(device):
    x, weights = np.random.default_rng(0).standard_normal((2, 2, 3, 5, 4), np.float32)
    images, filters, out = (View(device.alloc(2 * cols), 0, 2, cols, cols, F32) for cols in (60, 60, 12))
    for view, array in ((images, x), (filters, weights)):
        device.write(view.handle, 0, array.view(np.uint32).ravel())
    batch = Batch().add(Op.CONV2D, conv2d_descriptor(images, filters, out, x.shape, weights.shape, (2, 1), 1))
    device.execute(batch.add(Op.RELU, relu_descriptor(out, out)))
    expected = np.maximum(scipy_conv2d(x.astype(float), weights, (2, 1), 1), 0)
    np.testing.assert_allclose(device.read(out.handle, 0, 24).view(np.float32), expected.ravel(), atol=1e-5)


def test_float32_keeps_every_bit_of_its_inputs(device):
    """TF32 would keep ten."""
    x = np.random.default_rng(0).standard_normal((2, 8, 6, 6), np.float32)
    case = case_of(F32, x, np.eye(8, dtype=np.float32)[:, :, None, None])
    np.testing.assert_array_equal(run_case(device, case).outputs["out"], rows_of(x))


def test_a_nan_reaches_only_the_windows_that_hold_it(device):
    x, weights = np.ones((2, 1, 7, 7), np.float32), np.ones((2, 1, 3, 3), np.float32)
    x[0, 0, 3, 6], x[1, 0, 0, 0], x[1, 0, 6, 6] = np.nan, -np.inf, np.inf
    got = run_case(device, case_of(F32, x, weights, 1, 1, relu=True)).outputs["out"]
    np.testing.assert_array_equal(got, rows_of(np.maximum(scipy_conv2d(x, weights, 1, 1), 0)))


@pytest.mark.parametrize("padded", [False, True])
def test_relu_is_numpys_maximum(device, padded):
    x = np.resize(np.array([np.nan, -np.inf, np.inf, -1e-30, 1e-30, 0, -3], np.float32), (5, 13))
    got = run_case(device, Case(Op.RELU, F32, {"x": x, "out": np.ones_like(x)}, padded=padded)).outputs["out"]
    np.testing.assert_array_equal(got, np.maximum(x, 0))


def test_a_sum_that_relu_drops_does_not_clamp(device):
    x, weights = (np.full((1, 1, 2, 2), word, np.int32) for word in (WORD_MAX, WORD_MIN))
    outcomes = [run_case(device, case_of(Q, x, weights, relu=relu, shift=24)) for relu in (False, True)]
    assert [(one.outputs["out"].item(), one.clamped) for one in outcomes] == [(WORD_MIN, True), (0, False)]


def test_a_long_sum_is_accurate(device):
    """Equal terms round the same way every time, the worst case for a float sum."""
    x = np.full((1, 20_000, 3, 3), 0.003, np.float32)
    got = run_case(device, case_of(F32, x, x)).outputs["out"]
    np.testing.assert_allclose(got, x.size * float(x.flat[0]) ** 2, rtol=512 * 2.0**-24)


def test_the_widest_stride_and_padding(device):
    x, padding = np.full((1, 1, 2, 2), 3, np.float32), MAX_EXTENT // 2 - 1
    got = run_case(device, case_of(F32, x, x, padding, padding)).outputs["out"]
    assert got.tolist() == [[0, 0, 0, 0, 36, 0, 0, 0, 0]]


@on_gpu_kernels
@pytest.mark.parametrize(
    ("format", "tile"), [(format, tile) for format in (F32, Q) for tile in config.tiles_for(format)], ids=str
)
def test_every_tile(device, monkeypatch, format, tile):
    """Over several tiles each way; with results in whole packs or not; whole or in parts; in one launch or several."""
    for side, part_stages, padded, most_pixels in ((10, 99, False, 999), (9, 99, False, 999), (10, 4, True, 300)):
        plan = config.Plan(tile, 8, -(-24 * 9 // tile.depth), part_stages)
        planned = replace(config.SPACE, default=lambda *launch, plan=plan: config.choose(*launch)._replace(plan=plan))
        monkeypatch.setattr(launching, "SPACE", planned)
        monkeypatch.setattr(config, "_MAX_PIXELS", most_pixels)
        shapes = (4, 24, side, side), (tile.filters + 3, 24, 3, 3)
        assert_golden(device, drawn(format, *shapes, 1, 1, side == 10, padded=padded))
        assert device.latest_choice[1] == config.Tiles(plan, min(4, most_pixels // side**2))


@on_gpu_kernels
@pytest.mark.parametrize(("format", "filters"), [(F32, 1), (F32, 6), (Q, 2)])
def test_few_filters(device, monkeypatch, format, filters):
    monkeypatch.setattr(config, "_MANY_PIXELS", 0)
    monkeypatch.setattr(launching, "_by_tiles", None)
    for number, (x_shape, w_shape, *geometry) in enumerate(SHAPES.values()):
        if math.prod(w_shape[1:]) <= config._MAX_CHAIN:
            case = drawn(format, x_shape, (filters, *w_shape[1:]), *geometry, number % 2)
            assert_golden(device, replace(case, padded=number % 3 == 0))


@on_kernels
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [((1, 1, 370, 361), (1, 1, 3, 3)), ((3, 32, 21, 20), (40, 32, 3, 3))],
    ids=["image", "layer"],
)
def test_work_large_enough_for_a_kernel_of_its_own(device, x_shape, w_shape):
    assert_golden(device, drawn(F32, x_shape, w_shape, 1, 1))


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "geometry", "message"),
    [
        ((3, 5, 5), (1, 3, 3, 3), {}, r"x has shape \(3, 5, 5\)"),
        ((1, 3, 5, 5), (3, 3), {}, r"weights has shape \(3, 3\)"),
        ((-1, 3, 5, 5), (1, 3, 3, 3), {}, "x has shape"),
        ((1, 3, 5, 5), (1, 2, 3, 3), {}, "images have 3 channels and the filters 2"),
        ((1, 1, 0, 5), (1, 1, 1, 1), {"padding": 1}, "needs a row and a column"),
        ((1, 1, 5, 5), (1, 1, 0, 3), {}, r"kernel is \(0, 3\)"),
        ((1, 1, 5, 4), (1, 1, 3, 7), {"padding": 1}, "3 x 7 kernel is larger than the image, which is 7 x 6"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"stride": (1, 0)}, r"stride is \(1, 0\)"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"stride": 2**31}, "stride is"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"stride": 1.5}, "stride is 1.5, not an integer or a pair"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"padding": -1}, r"padding is \(-1, -1\)"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"padding": "same"}, "padding is 'same', not an integer"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"padding": (1, 1, 1, 1)}, "not an integer or a pair"),
        ((1, 1, 5, 5), (1, 1, 3, 3), {"padding": 2**30}, "the padded image is"),
    ],
)
def test_impossible_shapes(x_shape, w_shape, geometry, message):
    with pytest.raises(ValueError, match=message):
        conv2d_shape(x_shape, w_shape, **geometry)


def test_views_must_hold_what_the_shapes_say():
    view = View(1, 0, 2, 9, 9, F32)
    with pytest.raises(ValueError, match="hold 2 images and 2 filters, not 1 and 2"):
        conv2d_descriptor(view, view, view, (1, 1, 3, 3), (2, 1, 3, 3))
