"""Descriptors for relu and conv2d, from shapes as users give them: images are N x C x H x W, filters F x C x H x W."""

from __future__ import annotations

from collections.abc import Sequence

from smgp.hal.descriptors import describe
from smgp.hal.isa import Descriptor, Op, View
from smgp.hal.window import Window

PerAxis = int | Sequence[int]


def relu_descriptor(x: View, out: View) -> Descriptor:
    return describe(Op.RELU, x=x, out=out)


def conv2d_shape(
    x_shape: Sequence[int], w_shape: Sequence[int], stride: PerAxis = 1, padding: PerAxis = 0
) -> tuple[int, int, int, int]:
    """The result's shape, or a ValueError that says why there is none."""
    window = _window(x_shape, w_shape, stride, padding)
    return x_shape[0], w_shape[0], *window.output


def conv2d_descriptor(
    x: View,
    weights: View,
    out: View,
    x_shape: Sequence[int],
    w_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    relu: bool = False,
) -> Descriptor:
    """Each view has a row for each image or filter."""
    window = _window(x_shape, w_shape, stride, padding)
    if (x.rows, weights.rows) != (x_shape[0], w_shape[0]):
        raise ValueError(
            f"conv2d: the views hold {x.rows} images and {weights.rows} filters, not {x_shape[0]} and {w_shape[0]}"
        )
    return describe(Op.CONV2D, x=x, weights=weights, out=out, relu=relu, **window._asdict())


def _window(x_shape: Sequence[int], w_shape: Sequence[int], stride: PerAxis, padding: PerAxis) -> Window:
    for name, shape, first in (("x", x_shape, "images"), ("weights", w_shape, "filters")):
        if len(shape) != 4 or shape[0] < 0:
            raise ValueError(f"conv2d: {name} has shape {tuple(shape)}, not ({first}, channels, height, width)")
    if x_shape[1] != w_shape[1]:
        raise ValueError(f"conv2d: the images have {x_shape[1]} channels and the filters {w_shape[1]}")
    return Window.of(x_shape[1:], w_shape[2:], stride, padding)
