"""y = A x, for a square CSR matrix A and a row-major x. Each program makes a tile of y."""

import triton
import triton.language as tl


@triton.jit
def spmm(
    indptr: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr = 64,
    COLS: tl.constexpr = 64,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.program_id(1) * COLS + tl.arange(0, COLS)[None, :]
    start, end = tl.load(indptr + row, row < rows, 0), tl.load(indptr + row + 1, row < rows, 0)
    sums = tl.zeros((ROWS, COLS), y.dtype.element_ty)
    for step in range(tl.max(end - start)):
        entry = start + step
        neighbour = tl.load(indices + entry, entry < end, 0).to(tl.int64)
        fetched = tl.load(x + neighbour * width + col, (entry < end) & (col < width), 0)
        sums += tl.load(values + entry, entry < end, 0) * fetched
    tl.store(y + row * width + col, sums, (row < rows) & (col < width))
