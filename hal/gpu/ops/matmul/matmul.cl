// With `partials`, the terms are split into parts of `part_terms`, and finish_matmul completes the work.
#define MATMUL_ARGUMENTS                                                                                   \
    ARRAY(const number, a), ARRAY(const number, b), ARRAY(const number, z), ARRAY(number, out), ROUNDING,  \
    ARRAY(sum, partials), i64 rows, i64 cols, i64 terms, i64 part_terms, i64 transpose_a, i64 transpose_b, \
    i64 subtract

#ifdef CELLS
// For GPUs, in any format. A group of SIDE x SIDE threads owns a tile of the result, and each thread keeps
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

#define STORE(value, row, col)                                             \
    if (row < rows && col < cols) {                                        \
        if (partials) {                                                    \
            partials[(part * rows + row) * cols + col] = value;            \
        } else {                                                           \
            sum total = subtract ? negated(value) : value;                 \
            if (z) total = add(total, term(AT(z, row, col), shift));       \
            AT(out, row, col) = rounded(ACTIVATED(total), shift, clamped); \
        }                                                                  \
    }

KERNEL tiled(MATMUL_ARGUMENTS) {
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
        for (int j = 0; j < CELLS; j++)
            STORE(totals[i][j], first_row + down_tile + i * SIDE, first_col + across_tile + j * SIDE)
}

#else
// For CPUs, where barriers are dear and caches do the tiling: a thread owns STRIP rows of PACK columns, and there
// are at least PACK columns. The last pack of a row reaches back into its neighbour's, to stay whole.
#define EACH_ROW(i) _Pragma("unroll") for (int i = 0; i < STRIP; i++)

KERNEL strips(MATMUL_ARGUMENTS) {
    i64 packs = (cols + PACK - 1) / PACK, strips = (rows + STRIP - 1) / STRIP;
    i64 strip = THREAD / packs, own_col = (THREAD - strip * packs) * PACK, first_col = min(own_col, cols - PACK);
    i64 part = partials ? strip / strips : 0, first_row = (strip - part * strips) * STRIP;
    i64 start = part * part_terms, count = min(part_terms, terms - start);
    if (first_row >= rows || (part && count <= 0)) return;

    i64 a_step = transpose_a ? a_stride : 1;
    GLOBAL const number *left[STRIP];
    sums totals[STRIP];
    EACH_ROW(i) {
        left[i] = &ITEM(a, min(first_row + i, rows - 1) * (transpose_a ? 1 : a_stride) + start * a_step);
        EACH(j) totals[i].at[j] = empty_sum();
    }
    for (i64 k = 0; k < count; k++) {
        pack right;
        EACH(j) right.at[j] = TRANSPOSE_B ? AT(b, first_col + j, start + k) : AT(b, start + k, first_col + j);
        EACH_ROW(i) ADD_MULTIPLE(totals[i], left[i][k * a_step], right);
    }

    EACH_ROW(i) if (first_row + i < rows) {
        i64 row = first_row + i;
        if (partials) {
            EACH(j) partials[(part * rows + row) * cols + first_col + j] = totals[i].at[j];
            continue;
        }
        sums total = totals[i];
        if (subtract) EACH(j) total.at[j] = negated(total.at[j]);
        if (z) EACH(j) total.at[j] = add(total.at[j], term(AT(z, row, first_col + j), shift));
        EACH(j) total.at[j] = ACTIVATED(total.at[j]);
        if (first_col == own_col) EACH(j) AT(out, row, first_col + j) = rounded(total.at[j], shift, clamped);
        else EACH(j) if (first_col + j >= own_col) AT(out, row, first_col + j) = rounded(total.at[j], shift, clamped);
    }
}
#endif
