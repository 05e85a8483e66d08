// The fused sparse step. A thread owns PACK neighbouring columns of one row, so the threads of a row
// together read whole rows of x in aligned vector loads.

// A 64-bit division costs a GPU as much as a short row does.
#define LOCATE(item, count)                                                       \
    i64 thread = THREAD;                                                          \
    if (thread >= count * packs) return;                                          \
    int item = thread >> 32 ? thread / packs : (u32)thread / (u32)packs;          \
    int slot = thread - item * packs, col = slot * PACK

FUNCTION sums gather(GLOBAL const int *indices, GLOBAL const number *values, int start, int end,
                     GLOBAL const number *x, i64 stride) {
    sums total;
    EACH(j) total.at[j] = empty_sum();
#pragma unroll 4
    for (int entry = start; entry < end; entry++) {
        pack neighbour = *(GLOBAL const pack *)(x + indices[entry] * stride);
        number value = values[entry];
        ADD_MULTIPLE(total, value, neighbour);
    }
    return total;
}

KERNEL sum_segments(ARRAY(const int, indices), ARRAY(const number, values), ARRAY(const number, x),
                    ARRAY(const int, segments), ARRAY(sums, partials), i64 count, i64 packs) {
    LOCATE(segment, count);
    partials[thread] = gather(&ITEM(indices, 0), &ITEM(values, 0), segments[2 * segment],
                              segments[2 * segment + 1], &AT(x, 0, col), x_stride);
}

KERNEL sparse_step(ARRAY(const int, indptr), ARRAY(const int, indices), ARRAY(const number, values),
                   ARRAY(const number, diagonal), ARRAY(const number, x), ARRAY(const number, z),
                   ARRAY(number, out), scalar alpha, scalar beta, scalar gamma, ROUNDING,
                   ARRAY(const int, row_segments), ARRAY(const sums, partials), ARRAY(const int, order), i64 rows,
                   i64 packs) {
    LOCATE(turn, rows);
    int row = order ? order[turn] : turn;
    int start = ITEM(indptr, row), end = ITEM(indptr, row + 1);
    bool is_long = end - start > LONG_ROW;
    sums total = gather(&ITEM(indices, 0), &ITEM(values, 0), start, is_long ? start : end, &AT(x, 0, col), x_stride);
    if (is_long) {
        int last = row_segments[2 * (i64)row + 1];
#pragma unroll 4
        for (int segment = row_segments[2 * (i64)row]; segment < last; segment++) {
            sums part = partials[segment * packs + slot];
            EACH(j) total.at[j] = add(total.at[j], part.at[j]);
        }
    }

    pack own = PACK_AT(x, row, col), result;
    if (diagonal) {
        number value = ITEM(diagonal, row);
        ADD_MULTIPLE(total, value, own);
    }
    EACH(j) total.at[j] = add_product(product(alpha, rounded(total.at[j], shift, clamped)), beta, own.at[j]);
    if (z) {
        pack earlier = PACK_AT(z, row, col);
        ADD_MULTIPLE(total, gamma, earlier);
    }
    EACH(j) result.at[j] = rounded(total.at[j], scalar_shift, clamped);
    PACK_AT(out, row, col) = result;
}
