// Large float32 products on GPUs. A group owns a tile of the result and `part_terms` of its terms. Its threads stand
// DOWN x ACROSS, and each keeps ROW_CELLS x COL_CELLS sums in registers. If the tile is too small to occupy them
// all, they form SLICES that take turns at the terms. Part p writes `rows` rows from row p * rows of `out` on.
#define THREADS 256
#define SLICES (THREADS / (DOWN * ACROSS))
#define TILE_ROWS (DOWN * ROW_CELLS)
#define TILE_COLS (ACROSS * COL_CELLS)

// A thread's cells lie in fours, as far as they go, so that one instruction moves four.
#define IN_FOURS(cells) ((cells) / 4 * 4)
#define PLACE(cell, cells, thread, threads) \
    ((cell) < IN_FOURS(cells) ? 4 * ((cell) / 4 * (threads) + (thread)) + (cell) % 4 : (cell) * (threads) + (thread))
#define ROW(i) PLACE(i, ROW_CELLS, down, DOWN)
#define COL(j) PLACE(j, COL_CELLS, across, ACROSS)

#define STORE_LOCAL(address, four) *(address) = four
#ifdef __CUDA_ARCH__
#define STORE_GLOBAL __stwb  // an assignment would become four stores
#else
#define STORE_GLOBAL STORE_LOCAL
#endif

// These move `count` floats, which is 1 or an aligned 4, between an array in registers and memory.
#define LOAD(space, values, address, count)                                                     \
    if (count == 4) {                                                                           \
        float4 four = *(space const float4 *)(address);                                         \
        (values)[0] = four.x, (values)[1] = four.y, (values)[2] = four.z, (values)[3] = four.w; \
    } else (values)[0] = *(address);
#define STORE(space, values, address, count)                                \
    if (count == 4) {                                                       \
        float4 four = {(values)[0], (values)[1], (values)[2], (values)[3]}; \
        STORE_##space((space float4 *)(address), four);                     \
    } else *(address) = (values)[0];

// A run is the cells that move together.
#define RUN(cell, cells, pack) (cell < IN_FOURS(cells) ? (pack) : 1)
#define EACH_RUN(cell, cells, pack, action) UNROLLED(cell, cells) if (cell % RUN(cell, cells, pack) == 0) { action }

// In shared memory an operand has DEPTH rows of `side` numbers. If it lies `along` its terms in global memory, it is
// transposed on the way, and padding spreads those stores over the banks.
#define PITCH(side, along) ((side) + 4 * (along))
#define ROUNDS(side, pack) ((side * DEPTH / pack + THREADS - 1) / THREADS)
#define EACH_SLOT(side, along, pack, action)                                                 \
    UNROLLED(round, ROUNDS(side, pack)) {                                                    \
        u32 slot = (round * THREADS + LANE) * pack, length = along ? DEPTH : side;           \
        int line = slot / length, place = slot % length;                                     \
        if ((round + 1) * THREADS * pack <= side * DEPTH || slot < side * DEPTH) { action }  \
    }
#define FETCH(x, side, along, pack, size)                                        \
    EACH_SLOT(side, along, pack,                                                 \
        UNROLLED(j, pack) x##_next[round][j] = 0;                                \
        if (along ? line < size && place < left : line < left && place < size) { \
            LOAD(GLOBAL, x##_next[round], x + line * x##_stride + place, pack)   \
        })                                                                       \
    x += along ? DEPTH : DEPTH * x##_stride;
#define STASH(x, side, along, pack)                                                                      \
    EACH_SLOT(side, along, pack,                                                                         \
        if (along) UNROLLED(j, pack) x##_tile[(place + j) * PITCH(side, 1) + line] = x##_next[round][j]; \
        else { STORE(LOCAL, x##_next[round], x##_tile + slot, pack) })

#define A_PITCH PITCH(TILE_ROWS, !TRANSPOSE_A)
#define B_PITCH PITCH(TILE_COLS, TRANSPOSE_B)
#define TILE_FLOATS (DEPTH * (A_PITCH + B_PITCH))
#define SLICE_FLOATS (SLICES > 1 ? SLICES * TILE_ROWS * TILE_COLS : 0)

// A_PACK is 4 if the rows of `a` are made of aligned fours, else 1. B_PACK says the same of `b`, `z` and `out`.
KERNEL multiply(ARRAY(const float, a), ARRAY(const float, b), ARRAY(const float, z), ARRAY(float, out),
                i64 rows, i64 cols, i64 terms, i64 part_terms, float sign) {
    SHARED float4 shared[(TILE_FLOATS > SLICE_FLOATS ? TILE_FLOATS : SLICE_FLOATS) / 4];
    LOCAL float *a_tile = (LOCAL float *)shared, *b_tile = a_tile + DEPTH * A_PITCH;
    u32 tiles_across = (cols + TILE_COLS - 1) / TILE_COLS, tiles_down = (rows + TILE_ROWS - 1) / TILE_ROWS;
    u32 group = GROUP;
    i64 part = group / tiles_across / tiles_down, start = part * part_terms;
    i64 first_row = group / tiles_across % tiles_down * TILE_ROWS, first_col = group % tiles_across * TILE_COLS;
    int height = rows - first_row, width = cols - first_col, left = min(part_terms, terms - start);
    int across = (u32)LANE % ACROSS, down = (u32)LANE / ACROSS % DOWN, slice = (u32)LANE / (ACROSS * DOWN) % SLICES;
    a = TRANSPOSE_A ? &AT(a, start, first_row) : &AT(a, first_row, start);
    b = TRANSPOSE_B ? &AT(b, first_col, start) : &AT(b, start, first_col);

    // The next terms are prefetched into registers while the current ones are multiplied.
    float totals[ROW_CELLS][COL_CELLS] = {{0}};
    float a_next[ROUNDS(TILE_ROWS, A_PACK)][4], b_next[ROUNDS(TILE_COLS, B_PACK)][4];
    FETCH(a, TILE_ROWS, !TRANSPOSE_A, A_PACK, height)
    FETCH(b, TILE_COLS, TRANSPOSE_B, B_PACK, width)
    do {
        STASH(a, TILE_ROWS, !TRANSPOSE_A, A_PACK)
        STASH(b, TILE_COLS, TRANSPOSE_B, B_PACK)
        BARRIER();
        left -= DEPTH;
        FETCH(a, TILE_ROWS, !TRANSPOSE_A, A_PACK, height)
        FETCH(b, TILE_COLS, TRANSPOSE_B, B_PACK, width)
        UNROLLED(step, DEPTH / SLICES) {
            int k = step * SLICES + slice;
            float x[ROW_CELLS], y[COL_CELLS];
            EACH_RUN(i, ROW_CELLS, 4, LOAD(LOCAL, x + i, a_tile + k * A_PITCH + ROW(i), RUN(i, ROW_CELLS, 4)))
            EACH_RUN(j, COL_CELLS, 4, LOAD(LOCAL, y + j, b_tile + k * B_PITCH + COL(j), RUN(j, COL_CELLS, 4)))
            UNROLLED(i, ROW_CELLS) UNROLLED(j, COL_CELLS) totals[i][j] += x[i] * y[j];
        }
        BARRIER();
    } while (left > 0);

    out = &AT(out, part * rows + first_row, first_col);
#if SLICES > 1
    // Only for partial sums, which have no z and no sign.
    LOCAL float *slices = a_tile;
    UNROLLED(i, ROW_CELLS) UNROLLED(j, COL_CELLS)
        slices[(slice * TILE_ROWS + ROW(i)) * TILE_COLS + COL(j)] = totals[i][j];
    BARRIER();
    for (int cell = LANE; cell < TILE_ROWS * TILE_COLS; cell += THREADS) {
        float total = 0;
        UNROLLED(other, SLICES) total += slices[other * TILE_ROWS * TILE_COLS + cell];
        int row = cell / TILE_COLS, col = cell % TILE_COLS;
        if (row < height && col < width) out[row * out_stride + col] = ACTIVATED(total);
    }
#else
    // All of z is read first: it may be `out`, so a load could not overtake a store.
    UNROLLED(i, ROW_CELLS) {
        float old[COL_CELLS] = {0};
        EACH_RUN(j, COL_CELLS, B_PACK, if (z && ROW(i) < height && COL(j) < width) {
            LOAD(GLOBAL, old + j, &AT(z, first_row + ROW(i), first_col + COL(j)), RUN(j, COL_CELLS, B_PACK))
        })
        UNROLLED(j, COL_CELLS) totals[i][j] = ACTIVATED(old[j] + sign * totals[i][j]);
    }
    UNROLLED(i, ROW_CELLS) EACH_RUN(j, COL_CELLS, B_PACK, if (ROW(i) < height && COL(j) < width) {
        STORE(GLOBAL, totals[i] + j, out + ROW(i) * out_stride + COL(j), RUN(j, COL_CELLS, B_PACK))
    })
#endif
}
