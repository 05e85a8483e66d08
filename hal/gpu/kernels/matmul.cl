// Tiled matmul. A group of SIDE x SIDE threads owns a tile of the result, and each thread keeps
// CELLS x CELLS of its sums in registers.
#define SIDE 16
#define TILE (SIDE * CELLS)
#define DEPTH 16

// Neighbouring threads read neighbouring addresses, whichever way the matrix lies.
#define LOAD_TILE(tile, matrix, terms_are_rows, first, size)                                          \
    for (int slot = LANE; slot < TILE * DEPTH; slot += SIDE * SIDE) {                                 \
        int across = terms_are_rows ? slot % TILE : slot / DEPTH;                                     \
        int down = terms_are_rows ? slot / TILE : slot % DEPTH;                                       \
        i64 i = first + across, k = start + down;                                                     \
        tile[down][across] = i >= size || k >= end ? 0 : terms_are_rows ? AT(matrix, k, i) : AT(matrix, i, k); \
    }

// With `partials`, the terms are split into parts of `part_terms`, and finish_matmul completes the work.
KERNEL matmul(ARRAY(const number, a), ARRAY(const number, b), ARRAY(const number, z), ARRAY(number, out),
              ROUNDING, ARRAY(sum, partials), i64 rows, i64 cols, i64 terms, i64 part_terms,
              i64 transpose_a, i64 transpose_b, i64 subtract) {
    SHARED number a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE + 1];
    i64 tile_cols = (cols + TILE - 1) / TILE, tiles = (rows + TILE - 1) / TILE * tile_cols;
    i64 part = GROUP / tiles, first_row = GROUP % tiles / tile_cols * TILE, first_col = GROUP % tile_cols * TILE;
    i64 end = min((part + 1) * part_terms, terms);
    int down_tile = LANE / SIDE, across_tile = LANE % SIDE;

    sum totals[CELLS][CELLS];
    for (int i = 0; i < CELLS; i++)
        for (int j = 0; j < CELLS; j++) totals[i][j] = empty_sum();
    for (i64 start = part * part_terms; start < end; start += DEPTH) {
        LOAD_TILE(a_tile, a, transpose_a, first_row, rows)
        LOAD_TILE(b_tile, b, !transpose_b, first_col, cols)
        BARRIER();
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
#pragma unroll
            for (int i = 0; i < CELLS; i++)
#pragma unroll
                for (int j = 0; j < CELLS; j++)
                    totals[i][j] = add_product(totals[i][j], a_tile[k][down_tile + i * SIDE],
                                               b_tile[k][across_tile + j * SIDE]);
        BARRIER();
    }

#pragma unroll
    for (int i = 0; i < CELLS; i++)
#pragma unroll
        for (int j = 0; j < CELLS; j++) {
            i64 row = first_row + down_tile + i * SIDE, col = first_col + across_tile + j * SIDE;
            if (row >= rows || col >= cols) continue;
            if (partials) {
                partials[(part * rows + row) * cols + col] = totals[i][j];
                continue;
            }
            sum total = subtract ? negated(totals[i][j]) : totals[i][j];
            if (z) total = add(total, term(AT(z, row, col), shift));
            AT(out, row, col) = rounded(total, shift, clamped);
        }
}
