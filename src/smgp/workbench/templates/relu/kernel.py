"""y = max(x, 0). Each program takes BLOCK elements."""

import triton
import triton.language as tl


@triton.jit
def relu(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr = 4096) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n)
    tl.store(y + i, tl.where(values < 0, 0, values), i < n)
