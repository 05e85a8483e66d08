from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smgp.golden_models.device import ModelDevice
from smgp.hal import Format, Op
from smgp.hal.descriptors import describe, validate
from smgp.hal.isa import Batch, Instruction, View

BUFFERS = dict.fromkeys((1, 2, 3), 1000)


def view(handle, rows=4, cols=4, format=Format.Q8_24, offset=0, stride=None):
    return View(handle, offset, rows, cols, cols if stride is None else stride, format)


def floats(handle):
    return view(handle, format=Format.FLOAT32)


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
    ],
)
def test_refusals_of_raw_descriptors(changes, message):
    with pytest.raises(ValueError, match=message):
        validate(Op.FILL, describe(Op.FILL, out=view(1))._replace(**changes), BUFFERS)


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
