// The fused sparse step in floats, for CPUs: a thread keeps SPAN packs of one row in registers.
// DIFFERENCES and RECTANGULAR are as in sparse_step.cl.
#define LINE (64 / sizeof(number))
// Prefetch, since out-of-order execution looks ahead by too few entries to hide a cache miss.
// Shorter rows take less time each, so more of them must be on their way.
#define AHEAD (IN_FLIGHT ? IN_FLIGHT : PACK * SPAN <= LINE ? 64 : PACK * SPAN <= 2 * LINE ? 32 : 16)
// A narrow block fits the cache, and then prefetching only adds work.
#if CAN_PREFETCH && PACK * SPAN > 4
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address))
#else
#define PREFETCH(address)
#endif
#define EACH_PACK(p) UNROLLED(p, SPAN)
#define PACKS_AT(name, row) ((GLOBAL vector *)&AT(name, row, col))
#define JOIN(a, b) a##b
#define VECTOR(type, width) JOIN(type, width)
#if PACK > 1
typedef VECTOR(NUMBER, PACK) vector;
#else
typedef number vector;
#endif

KERNEL sparse_rows(ARRAY(const int, indptr), ARRAY(const int, indices), ARRAY(const number, values),
                   ARRAY(const number, diagonal), ARRAY(const number, divisor), ARRAY(const number, x),
                   ARRAY(const number, z), ARRAY(number, out), scalar alpha, scalar beta, scalar gamma, ROUNDING,
                   i64 rows, i64 col) {
    i64 row = THREAD;
    if (row >= rows) return;
    i64 entry = ITEM(indptr, row), end = ITEM(indptr, row + 1), last_entry = ITEM(indptr, rows) - 1;
    // A long row is summed in about sqrt(length) segments, which keeps it accurate.
    i64 segment = LONG_ROW;
    while (segment * segment < end - entry) segment *= 2;

    vector totals[SPAN], own[SPAN];
    if (DIFFERENCES) EACH_PACK(p) own[p] = PACKS_AT(x, row)[p];
    number on_diagonal = !diagonal ? 0 : DIFFERENCES ? AT(diagonal, row, 0) : ITEM(diagonal, row);
    EACH_PACK(p) totals[p] = diagonal ? on_diagonal * PACKS_AT(x, row)[p] : 0;
    while (entry < end) {
        vector part[SPAN];
        EACH_PACK(p) part[p] = 0;
        i64 stop = min(entry + segment, end);
#if PACK * SPAN == 1
        // Rows differ in length, and a mispredicted end costs as much as a row does. Masked steps have fewer ends.
        for (; entry < stop && entry + 15 <= last_entry; entry = min(entry + 16, stop)) {
            int16 cols = vload16(0, &ITEM(indices, entry));
            int16 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
            VECTOR(NUMBER, 16) terms;
            UNROLLED(i, 16) terms[i] = *PACKS_AT(x, cols[i]);
            terms = vload16(0, &ITEM(values, entry)) * (DIFFERENCES ? own[0] - terms : terms);
            UNROLLED(i, 16) terms[i] = lanes[i] < stop - entry ? terms[i] : 0;
            VECTOR(NUMBER, 4) four = (terms.lo + terms.hi).lo + (terms.lo + terms.hi).hi;
            part[0] += (four.x + four.z) + (four.y + four.w);
        }
#endif
        for (; entry < stop; entry++) {
            GLOBAL vector *later = PACKS_AT(x, ITEM(indices, min(entry + AHEAD, last_entry)));
            EACH_PACK(p) if (p * PACK % LINE == 0) PREFETCH(later + p);
            GLOBAL vector *neighbour = PACKS_AT(x, ITEM(indices, entry));
            EACH_PACK(p) part[p] += ITEM(values, entry) * (DIFFERENCES ? own[p] - neighbour[p] : neighbour[p]);
        }
        EACH_PACK(p) totals[p] += part[p];
    }
    number factor = DIFFERENCES && divisor ? 1 / AT(divisor, row, 0) : 1;
    EACH_PACK(p) {
#if DIFFERENCES || RECTANGULAR
        vector result = alpha * totals[p];
#else
        vector result = alpha * totals[p] + beta * PACKS_AT(x, row)[p];
#endif
        if (z) result += gamma * PACKS_AT(z, row)[p];
        if (DIFFERENCES) result = beta * own[p] + factor * result;
        PACKS_AT(out, row)[p] = result;
    }
}
