"""c = a b, all row-major. Each program makes one tile of c."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr = 64,
    COLS: tl.constexpr = 64,
    DEPTH: tl.constexpr = 32,
) -> None:
    rows = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.program_id(0) * COLS + tl.arange(0, COLS)[None, :]
    sums = tl.zeros((ROWS, COLS), c.dtype.element_ty)
    for first in range(0, k, DEPTH):
        terms = first + tl.arange(0, DEPTH)
        a_tile = tl.load(a + rows * k + terms[None, :], (rows < m) & (terms[None, :] < k), 0)
        b_tile = tl.load(b + terms[:, None].to(tl.int64) * n + cols, (terms[:, None] < k) & (cols < n), 0)
        # By default Triton rounds float32 to TF32, which would not pass validation.
        sums = tl.dot(a_tile, b_tile, sums, input_precision="ieee", out_dtype=sums.dtype)
    tl.store(c + rows * n + cols, sums, (rows < m) & (cols < n))
