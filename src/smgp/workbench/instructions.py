"""The built-in operations: each template's problem, run as one of the HAL's instructions."""

from __future__ import annotations

import math
from collections.abc import Mapping

from smgp.executors.neural import conv2d_descriptor, relu_descriptor
from smgp.hal.descriptors import describe
from smgp.hal.formats import Format
from smgp.hal.isa import Descriptor, Op, View
from smgp.workbench.validation import Buffers

OPS = {
    "matmul": Op.MATMUL,
    "matmul_relu": Op.MATMUL_RELU,
    "vector_add": Op.AXPBY,
    "spmm": Op.SPARSE_STEP,
    "relu": Op.RELU,
    "conv2d": Op.CONV2D,
}
INDEX_ARRAYS = ("indptr", "indices")
# For the card, the model and Triton's interpreter, on which the templates' own sizes would take minutes.
SMALL_SIZES = {"matmul": 128, "matmul_relu": 128, "vector_add": 65_536, "spmm": 512, "relu": 65_536, "conv2d": 16}


def descriptor_for(operator: str, buffers: Buffers, format: Format, sizes: Mapping[str, float]) -> Descriptor:
    problem, handles = buffers.problem, buffers.handles
    shapes = {name: array.shape for name, array in (problem.inputs | problem.expected).items()}
    view = {}
    for name, shape in shapes.items():
        rows, cols = (1, shape[0]) if len(shape) == 1 else (shape[0], math.prod(shape[1:]))
        view[name] = View(handles[name], 0, rows, cols, cols, Format.INDEX if name in INDEX_ARRAYS else format)
    match op := OPS[operator]:
        case Op.MATMUL | Op.MATMUL_RELU:
            descriptor = describe(op, a=view["a"], b=view["b"], out=view["c"])
        case Op.AXPBY:
            descriptor = describe(op, x=view["a"], z=view["b"], out=view["c"])
        case Op.SPARSE_STEP:
            descriptor = describe(op, out=view.pop("y"), **view)
        case Op.RELU:
            descriptor = relu_descriptor(view["x"], view["y"])
        case _:
            window = shapes["x"], shapes["weights"], int(sizes["stride"]), int(sizes["padding"])
            descriptor = conv2d_descriptor(view["x"], view["weights"], view["y"], *window)
    return descriptor
