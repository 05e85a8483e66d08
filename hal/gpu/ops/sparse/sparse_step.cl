// The fused sparse step. A thread owns PACK neighbouring columns of one row, so the threads of a row
// together read whole rows of x in aligned vector loads.
// With DIFFERENCES it is the Laplacian step, and with RECTANGULAR the sparse product, which never reads x[row].

// It mostly waits on memory. Where a multiprocessor can hold 2,048 threads, it keeps to the registers that allow it.
#if (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000) && PACK == 4 && !FIXED
#define CROWDED __launch_bounds__(256, !DIFFERENCES ? 8 : ORDERED ? 5 : 6)
#define AHEAD (IN_FLIGHT ? IN_FLIGHT : 4)
#else
#define CROWDED
#define AHEAD (IN_FLIGHT ? IN_FLIGHT : 3)
#endif

// A 64-bit division costs a GPU as much as a short row does.
#define LOCATE(item, count)                                                       \
    i64 thread = THREAD;                                                          \
    if (thread >= count * packs) return;                                          \
    int item = thread >> 32 ? thread / packs : (u32)thread / (u32)packs;          \
    int slot = (u32)thread - (u32)item * (u32)packs, col = slot * PACK

typedef struct __attribute__((aligned(2 * sizeof(number)))) { int col; number value; } pair;

// The loads of AHEAD rows of x are in flight at once, up to the last entry.
FUNCTION sums gather(bool paired, GLOBAL const pair *pairs, GLOBAL const int *indices, GLOBAL const number *values,
                     u32 start, u32 end, GLOBAL const number *x, u32 stride, pack own) {
    sums total;
    EACH(j) total.at[j] = empty_sum();
#pragma unroll 1
    for (; start < end; start += AHEAD) {
        pair entries[AHEAD];
        pack neighbours[AHEAD];
        UNROLLED(i, AHEAD) {
            u32 entry = min(start + i, end - 1);
            if (paired) entries[i] = pairs[entry];
            else entries[i].col = indices[entry], entries[i].value = values[entry];
        }
        UNROLLED(i, AHEAD) neighbours[i] = *(GLOBAL const pack *)(x + (u64)(u32)entries[i].col * stride);
#if DIFFERENCES
        UNROLLED(i, AHEAD) EACH(j) neighbours[i].at[j] = own.at[j] - neighbours[i].at[j];
#endif
        UNROLLED(i, AHEAD) if (start + i < end) ADD_MULTIPLE(total, entries[i].value, neighbours[i]);
    }
    return total;
}

KERNEL CROWDED
sum_segments(ARRAY(const int, indices), ARRAY(const number, values), ARRAY(const number, x),
             ARRAY(const int, segments), ARRAY(sums, partials), i64 count, i64 packs) {
    LOCATE(segment, count);
    segments += 3 * (i64)segment;
    pack own = {0};
    if (DIFFERENCES) own = PACK_AT(x, segments[2], col);
    partials[thread] = gather(0, 0, &ITEM(indices, 0), &ITEM(values, 0), segments[0], segments[1], &AT(x, 0, col),
                              x_stride, own);
}

// With ORDERED, the t-th row visited is order[t], and its entries are `pairs` from starts[t] on.
KERNEL CROWDED
sparse_step(ARRAY(const int, indptr), ARRAY(const int, indices), ARRAY(const number, values),
            ARRAY(const number, diagonal), ARRAY(const number, divisor), ARRAY(const number, x),
            ARRAY(const number, z), ARRAY(number, out), scalar alpha, scalar beta, scalar gamma, ROUNDING,
            ARRAY(const int, row_segments), ARRAY(const sums, partials), ARRAY(const int, order),
            ARRAY(const int, starts), ARRAY(const pair, pairs), i64 rows, i64 packs) {
    LOCATE(turn, rows);
    GLOBAL const int *bounds = ORDERED ? starts + turn : &ITEM(indptr, turn);
    int row = ORDERED ? order[turn] : turn, start = bounds[0], end = bounds[1];
    sums total;
    pack own = {0}, earlier, result;
    if (DIFFERENCES) own = PACK_AT(x, row, col);
    if (end - start <= LONG_ROW) {
        total = gather(ORDERED, pairs, &ITEM(indices, 0), &ITEM(values, 0), start, end, &AT(x, 0, col), x_stride, own);
    } else {
        EACH(j) total.at[j] = empty_sum();
        int last = row_segments[2 * (i64)row + 1];
#pragma unroll 4
        for (int segment = row_segments[2 * (i64)row]; segment < last; segment++) {
            sums part = partials[segment * packs + slot];
            EACH(j) total.at[j] = add(total.at[j], part.at[j]);
        }
    }

    if (!DIFFERENCES && !RECTANGULAR) own = PACK_AT(x, row, col);
    if (z) earlier = PACK_AT(z, row, col);
    if (diagonal) {
        number value = DIFFERENCES ? AT(diagonal, row, 0) : ITEM(diagonal, row);
        ADD_MULTIPLE(total, value, own);
    }
#if DIFFERENCES || RECTANGULAR
    EACH(j) total.at[j] *= alpha;
    if (z) ADD_MULTIPLE(total, gamma, earlier);
    number factor = DIFFERENCES && divisor ? 1 / AT(divisor, row, 0) : 1;
    EACH(j) result.at[j] = DIFFERENCES ? beta * own.at[j] + factor * total.at[j] : total.at[j];
    STORE_PACK(&AT(out, row, col), result);
#else
    EACH(j) total.at[j] = add_product(product(alpha, rounded(total.at[j], shift, clamped)), beta, own.at[j]);
    if (z) ADD_MULTIPLE(total, gamma, earlier);
    EACH(j) result.at[j] = rounded(total.at[j], scalar_shift, clamped);
    PACK_AT(out, row, col) = result;
#endif
}

KERNEL measure_turns(ARRAY(const int, indptr), ARRAY(const int, order), i64 rows, ARRAY(int, lengths)) {
    if (THREAD < rows) lengths[THREAD] = ITEM(indptr, order[THREAD] + 1) - ITEM(indptr, order[THREAD]);
    if (THREAD == rows) lengths[rows] = 0;
}

// `packs` threads share a row. A long row is not copied, so its part of `pairs` stays unused.
KERNEL pair_entries(ARRAY(const int, indptr), ARRAY(const int, indices), ARRAY(const number, values),
                    ARRAY(const int, order), ARRAY(const int, starts), ARRAY(pair, pairs), i64 rows, i64 packs) {
    LOCATE(turn, rows);
    int from = ITEM(indptr, order[turn]), to = starts[turn], length = starts[turn + 1] - to;
    for (int i = slot; i < length && length <= LONG_ROW; i += packs) {
        pair entry = {ITEM(indices, from + i), ITEM(values, from + i)};
        pairs[to + i] = entry;
    }
}
