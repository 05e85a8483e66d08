"""Cross-correlates square images with square filters. Each program makes PIXELS results of FILTERS filters."""

import triton
import triton.language as tl


@triton.jit
def conv2d(
    x: tl.tensor,
    weights: tl.tensor,
    y: tl.tensor,
    channels: tl.tensor,
    filters: tl.tensor,
    side: tl.tensor,
    window: tl.tensor,
    stride: tl.tensor,
    padding: tl.tensor,
    out_side: tl.tensor,
    PIXELS: tl.constexpr = 256,
    FILTERS: tl.constexpr = 32,
    DEPTH: tl.constexpr = 32,
) -> None:
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[None, :]
    filter = tl.program_id(1) * FILTERS + tl.arange(0, FILTERS)[:, None]
    image, taps = tl.program_id(2).to(tl.int64), window * window
    sums = tl.zeros((FILTERS, PIXELS), y.dtype.element_ty)
    for first in range(0, channels * taps, DEPTH):
        terms = first + tl.arange(0, DEPTH)
        is_tap = (filter < filters) & (terms[None, :] < channels * taps)
        factors = tl.load(weights + filter * channels * taps + terms[None, :], is_tap, 0)
        channel, tap = terms[:, None] // taps, terms[:, None] % taps
        row = pixel // out_side * stride - padding + tap // window
        col = pixel % out_side * stride - padding + tap % window
        is_inside = (channel < channels) & (row >= 0) & (row < side) & (col >= 0) & (col < side)
        patches = tl.load(x + ((image * channels + channel) * side + row) * side + col, is_inside, 0)
        # By default Triton rounds float32 to TF32, which would not pass validation.
        sums = tl.dot(factors, patches, sums, input_precision="ieee", out_dtype=sums.dtype)
    plane = out_side * out_side
    tl.store(y + (image * filters + filter) * plane + pixel, sums, (filter < filters) & (pixel < plane))
