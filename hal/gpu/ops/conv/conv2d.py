"""Launches for `conv2d`, in the configuration that config.py chooses."""

from __future__ import annotations

import math

from smgp.hal.gpu.call import Call
from smgp.hal.gpu.implementations import launches
from smgp.hal.gpu.launcher import Launcher, sum_bytes
from smgp.hal.gpu.ops.conv.config import SPACE, Columns, Strips, Tiles
from smgp.hal.gpu.runtimes.base import ABSENT, GROUP_SIZE
from smgp.hal.isa import Op
from smgp.hal.window import Window

_ARRANGED_AT_ONCE = 8
_PLACE_BYTES, _OFFSET_BYTES = 16, 8


@launches(Op.CONV2D)
def conv2d(launcher: Launcher, call: Call) -> None:
    window, out = call.descriptor.window, call.views[-1]
    assert window is not None
    if not (out.rows and out.cols):
        return
    config = launcher.configure(SPACE, Op.CONV2D, call.format, out.rows, call.views[1].rows, window)
    if isinstance(config, Tiles):
        _by_tiles(launcher, call, window, config)
    elif isinstance(config, Columns):
        _by_columns(launcher, call, window, config)
    else:
        _by_strips(launcher, call, window, config)


def _by_columns(launcher: Launcher, call: Call, window: Window, config: Columns) -> None:
    images, filters, (height, width) = call.views[0].rows, call.views[1].rows, window.output
    launcher.launch(
        "conv_columns.convolve",
        call.format,
        images * -(-filters // config.filters) * -(-height // config.rows) * width,
        *(*call.arguments, images, filters, *window.image, *window.kernel, height, width),
        *(*window.stride, *window.padding, int("relu" in call.descriptor.options)),
        FILTERS=config.filters,
        ROWS=config.rows,
    )


def _by_tiles(launcher: Launcher, call: Call, window: Window, config: Tiles) -> None:
    (x, weights, out), format = call.arrays, call.format
    all_images, filters, cols = call.views[0].rows, call.views[1].rows, call.views[2].cols
    (_, height, width), result_size = window.image, math.prod(window.output)
    (tile, run, stages, part_stages), at_once = config
    parts, pack = -(-stages // part_stages), 16 // format.storage.itemsize

    padded_filters, padded_terms = -(-filters // tile.filters) * tile.filters, stages * tile.depth
    arranged = launcher.scratch(padded_terms * padded_filters, format.storage.itemsize)._replace(stride=padded_filters)
    places = launcher.scratch(padded_terms, _PLACE_BYTES)
    threads = padded_filters * -(-padded_terms // _ARRANGED_AT_ONCE)
    sizes = *window.image, *window.kernel, filters, padded_terms, run
    launcher.launch("conv_layout.arrange_terms", format, threads, weights, arranged, places, *sizes)

    rectify = int("relu" in call.descriptor.options)
    partials = (
        launcher.scratch(parts * at_once * cols, sum_bytes(format))._replace(stride=cols) if parts > 1 else ABSENT
    )
    written = out if parts == 1 else ABSENT  # partial sums are always aligned
    whole_packs = int(not (result_size | written.offset | written.stride) % pack)
    for first in range(0, all_images, at_once):
        images, source, target = min(at_once, all_images - first), x.starting_at(first), out.starting_at(first)
        launcher.launch(
            "conv_tiles.convolve",
            format,
            parts * tile.covering(filters, images * result_size) * GROUP_SIZE,
            *(source, arranged, places, target, *call.rounding, partials, images, filters, stages, part_stages),
            *(height, width, height * width, *window.output, *window.stride, *window.padding, rectify, whole_packs),
            **tile.defines(),
            RUN=run,
            PACK=pack,
        )
        if parts > 1:
            arguments = partials, target, *call.rounding, parts, images, cols, rectify
            launcher.launch("conv_layout.add_parts", format, images * cols, *arguments)


def _by_strips(launcher: Launcher, call: Call, window: Window, config: Strips) -> None:
    (x, weights, out), format = call.arrays, call.format
    images, filters, terms = call.views[0].rows, call.views[1].rows, call.views[1].cols
    strip, pack, group = config

    counts = tuple(map(min, window.stride, window.kernel))
    plane_height, plane_width = (window.output[i] + (window.kernel[i] - 1) // window.stride[i] for i in (0, 1))
    plane_rows = window.image[0] * math.prod(counts) * plane_height
    # The last pack reads past the last plane.
    planes = launcher.scratch(images * plane_rows * plane_width + pack, format.storage.itemsize)
    planes, offsets = planes._replace(stride=plane_rows * plane_width), launcher.scratch(terms, _OFFSET_BYTES)
    layout = *window.image, *window.kernel, *window.stride, *counts, plane_height, plane_width
    launcher.launch("conv_layout.deal_planes", format, images * plane_rows, x, planes, *layout, images, *window.padding)
    launcher.launch("conv_layout.locate_terms", format, terms, offsets, *layout)

    height, width = window.output
    packs = -(-((height - 1) * plane_width + width) // pack)
    launcher.launch(
        "conv_strips.convolve",
        format,
        images * packs * -(-filters // strip),
        *(planes, weights, offsets, out, *call.rounding, images, filters, terms, height, width, plane_width, packs),
        int("relu" in call.descriptor.options),
        group=group,
        STRIP=strip,
        PACK=pack,
    )
