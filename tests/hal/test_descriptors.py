from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smgp.golden_models.device import ModelDevice
from smgp.hal import Format, Op
from smgp.hal.descriptors import describe, validate
from smgp.hal.isa import Batch, Instruction, View
from smgp.hal.window import Window

BUFFERS = dict.fromkeys((1, 2, 3), 1000)


def view(handle, rows=4, cols=4, format=Format.Q8_24, offset=0, stride=None):
    return View(handle, offset, rows, cols, cols if stride is None else stride, format)


def convolving(**changes):
    arrays = {"x": view(1, 2, 24), "weights": view(2, 5, 8), "out": view(3, 2, 30)}
    return arrays | {"image": (2, 3, 4), "kernel": 2} | changes


def floats(handle):
    return view(handle, format=Format.FLOAT32)


def bits(handle, rows=2, cols=40, stride=64, offset=0):
    return View(handle, offset, rows, cols, stride, Format.BITS)


def indices(handle, rows, cols, offset=0):
    return view(handle, rows, cols, Format.INDEX, offset)


def search(k):
    return {"queries": bits(1), "memory": bits(1), "distances": indices(2, 2, k), "out": indices(3, 2, k)}


def filtering(p=2, progress=3):
    pattern = {"indptr": indices(1, 1, 3), "indices": indices(1, 1, 4)}
    return pattern | {"x": indices(1, 2, p), "progress": indices(2, 1, progress), "out": indices(3, 2, p)}


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (Op.MATMUL, {"a": view(1, 4, 3), "b": view(2), "out": view(3)}, "mismatched shapes .a is 4 x 3, b is 4 x 4"),
        (Op.MATMUL, {"a": view(1), "b": view(2), "out": view(1)}, "out overlaps a"),
        (Op.MATMUL, {"a": view(1), "out": view(3)}, "needs b"),
        (Op.MATMUL, {"a": view(1), "b": 0x2000, "out": view(3)}, "needs b as a view"),
        (Op.MATMUL, {"a": view(1), "b": floats(2), "out": view(3)}, "b is float32, not q8.24"),
        (Op.MATMUL, {"a": view(1), "b": view(2), "out": view(3), "shift": 63}, "shift is 63"),
        (Op.AXPBY, {"x": floats(1), "out": floats(2), "scalar_shift": 1}, "scalar_shift is 1"),
        (Op.AXPBY, {"x": view(1), "out": view(1, offset=1)}, "out overlaps x"),
        (Op.AXPBY, {"x": view(1), "out": view(2), "alpha": 200}, "do not fit in q8.24"),
        (Op.AXPBY, {"x": floats(1), "out": floats(2), "alpha": 1e39}, "not a finite number in float32"),
        (Op.AXPBY, {"x": view(1), "out": view(2), "gamma": 1}, "no argument 'gamma'"),
        (Op.FILL, {"out": view(1, format=Format.BITS)}, "out is bits"),
        (Op.FILL, {"out": view(1, offset=990)}, "ends at word 1006 of a 1000-word buffer"),
        (Op.FILL, {"out": view(1, stride=3)}, "stride 3"),
        (Op.FILL, {"out": view(1, offset=-1)}, "offset -1"),
        (Op.FILL, {"out": view(1, offset=1, format=Format.FLOAT64)}, "splits an element"),
        (Op.FILL, {"out": view(1, rows=-1)}, "from 0 to"),
        (Op.FILL, {"out": view(9)}, "never allocated"),
        (Op.FILL, {"out": view(1), "seed": 1}, "seed is 1"),
        (Op.DEGREE_SCALE, {"indptr": view(1, 1), "weights": view(2, 1), "out": view(3, 1, 3)}, "not index"),
        (Op.PERMUTE, {"x": bits(1), "out": bits(2), "amount": 40}, "amount is 40, not an int from 0 to 39"),
        (Op.PERMUTE, {"x": bits(1), "out": bits(2), "amount": -1}, "amount is -1"),
        (Op.PERMUTE, {"x": bits(1), "out": bits(1, offset=3)}, "out overlaps x"),
        (Op.PERMUTE, {"x": bits(1), "out": bits(2, offset=997)}, "ends at word 1001"),
        (Op.PERMUTE, {"x": bits(1, stride=40), "out": bits(2)}, "pad the rows to a multiple of 32 bits"),
        (Op.PERMUTE, {"x": bits(1, cols=0), "out": bits(2, cols=0)}, "the size d is 0, not from 1"),
        (Op.PERMUTE, {"x": indices(1, 2, 40), "out": bits(2)}, "x is index, not bits"),
        (Op.SEARCH, search(257), "the size k is 257, not from 0 to 256"),
        (Op.FILTER, filtering() | {"other": 2}, "other is 2"),
        (Op.FILTER, filtering() | {"relation": 2**31}, "relation is 2147483648"),
        (Op.FILTER, filtering(p=65), "the size p is 65"),
        (Op.FILTER, filtering(progress=2), "progress must be 1 x 3"),
        (Op.FILTER, filtering() | {"indptr": indices(1, 1, 0)}, r"indptr must be 1 x n\+1"),
        (Op.CONV2D, convolving(x=view(1, 2, 25)), "x has 25 columns, not 2 x 3 x 4 = 24"),
        (Op.CONV2D, convolving(weights=view(2, 5, 4)), "weights has 4 columns, not 2 x 2 x 2 = 8"),
        (Op.CONV2D, convolving(stride=(1, 2)), "out has 30 columns, not 5 x 2 x 2 = 20"),
        (Op.CONV2D, convolving(out=view(3, 1, 30)), "mismatched shapes"),
        (Op.CONV2D, convolving(out=view(1, 2, 30)), "out overlaps x"),
        (Op.CONV2D, convolving(image=(3, 4)), "not three integers"),
        (Op.CONV2D, convolving(kernel=None), "kernel is None"),
        (Op.RELU, {"x": view(1), "out": view(2), "stride": 2}, "no argument 'stride'"),
        (Op.NOP, {}, "takes no descriptor"),
    ],
)
def test_refusals(op, arguments, message):
    with pytest.raises(ValueError, match=message):
        validate(op, describe(op, **arguments), BUFFERS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"operands": (view(1), view(2))}, "takes 1 operands"),
        ({"scalars": ()}, "takes 1 scalars"),
        ({"scalars": (0.5,)}, "not a finite number in q8.24"),
        ({"options": frozenset({"subtract"})}, "no option 'subtract'"),
        ({"window": Window((1, 4, 4), (1, 1))}, "takes no window"),
    ],
)
def test_refusals_of_raw_descriptors(changes, message):
    with pytest.raises(ValueError, match=message):
        validate(Op.FILL, describe(Op.FILL, out=view(1))._replace(**changes), BUFFERS)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        (None, "needs a window"),
        (Window((2, 3, 4), 2), "needs a window"),
        (Window((2, 3, 4), (2, 2), (True, True)), "needs a window"),
        (Window((2, 3, 4), (2, 2), (0, 1)), "stride is"),
    ],
)
def test_refusals_of_raw_windows(window, message):
    descriptor = describe(Op.CONV2D, **convolving())
    validate(Op.CONV2D, descriptor, BUFFERS)
    with pytest.raises(ValueError, match=message):
        validate(Op.CONV2D, descriptor._replace(window=window), BUFFERS)


def test_columns_outside_a_view():
    with pytest.raises(ValueError, match="outside a view of 4 columns"):
        view(1).columns(2, 5)


def test_a_device_refuses_what_it_lacks():
    device = ModelDevice()
    device.info = replace(device.info, formats=(Format.Q8_24,))
    with pytest.raises(ValueError, match="cannot run fill in float32"):
        device.check(Op.FILL, describe(Op.FILL, out=floats(device.alloc(16))))
    with pytest.raises(ValueError, match="no descriptor 0"):
        device.execute(Batch([Instruction(Op.FILL.opcode, Op.FILL.sub_opcode)]))


@given(*[st.integers(1, 4)] * 2, *[st.integers(0, 20)] * 2, *[st.integers(0, 6)] * 2)
def test_no_overlap_goes_unnoticed(rows, cols, x_offset, out_offset, x_gap, out_gap):
    x, out = (view(1, rows, cols, offset=o, stride=cols + gap) for o, gap in ((x_offset, x_gap), (out_offset, out_gap)))
    x_words, out_words = ({v.offset + i * v.stride + j for i in range(rows) for j in range(cols)} for v in (x, out))
    try:
        validate(Op.COPY, describe(Op.COPY, x=x, out=out), BUFFERS)
    except ValueError:
        assert x.offset < out.offset + out.span
        assert out.offset < x.offset + x.span
    else:
        assert not x_words & out_words


def test_parts_of_a_view_of_bits():
    whole = bits(1, rows=3, cols=100, stride=128, offset=5)
    assert whole.columns(64, 90) == bits(1, 3, 26, 128, offset=7)
    assert whole.between_rows(1, 3) == bits(1, 2, 100, 128, offset=9)
    with pytest.raises(ValueError, match="multiple of 32"):
        whole.columns(8, 90)
    with pytest.raises(ValueError, match="outside a view of 3 rows"):
        whole.between_rows(2, 4)
