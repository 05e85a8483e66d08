// Float32 products on CPUs, chiefly tall ones. A thread takes a band of the operands, and works through it in tiles
// whose sums stay in registers. Every size is a run-time argument, so that one kernel serves all shapes.
// `cols` is a multiple of 8, or 1. The tiling does not change the order in which an element's terms are added.
#ifdef __AVX512F__
#define MOST_ROWS 8
#define MOST_COLS 48
#else
#define MOST_ROWS 6
#define MOST_COLS 16
#endif
#define INLINED FUNCTION __attribute__((always_inline))
#if CAN_PREFETCH
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define PREFETCH(address)
#endif
typedef float16 __attribute__((aligned(4))) sixteen;
typedef float8 __attribute__((aligned(4))) eight;

// out = z + sign * a b, over `terms` terms.
typedef struct {
    GLOBAL const float *a, *b, *z;
    GLOBAL float *out;
    i64 a_stride, b_stride, z_stride, out_stride, terms;
    float sign;
} band;
#define LEFT(row, term) (TRANSPOSE_A ? p.a[(term) * p.a_stride + (row)] : p.a[(row) * p.a_stride + (term)])

// `height` and `width` are constants wherever this is inlined.
#define DEFINE_TILE(name, vector, lanes)                                                                   \
    INLINED void name(band p, i64 row, i64 col, const int height, const int width) {                      \
        vector totals[MOST_ROWS][3];                                                                       \
        UNROLLED(i, MOST_ROWS) UNROLLED(j, 3) totals[i][j] = 0;                                            \
        for (i64 k = 0; k < p.terms; k++) {                                                                \
            GLOBAL const vector *right = (GLOBAL const vector *)(p.b + k * p.b_stride + col);              \
            UNROLLED(i, MOST_ROWS) UNROLLED(j, 3)                                                          \
                if (i < height && j * lanes < width) totals[i][j] += LEFT(row + i, k) * right[j];          \
        }                                                                                                  \
        UNROLLED(i, MOST_ROWS) UNROLLED(j, 3) if (i < height && j * lanes < width) {                       \
            vector result = p.sign * totals[i][j];                                                         \
            if (p.z) result += ((GLOBAL const vector *)(p.z + (row + i) * p.z_stride + col))[j];           \
            ((GLOBAL vector *)(p.out + (row + i) * p.out_stride + col))[j] = ACTIVATED(result);            \
        }                                                                                                  \
    }
DEFINE_TILE(wide_tile, sixteen, 16)
DEFINE_TILE(narrow_tile, eight, 8)

INLINED void strip(band p, i64 row, const int height, i64 cols) {
    i64 col = 0;
    for (; col + MOST_COLS <= cols; col += MOST_COLS) wide_tile(p, row, col, height, MOST_COLS);
    if (MOST_COLS > 32 && col + 32 <= cols) wide_tile(p, row, col, height, 32), col += 32;
    if (MOST_COLS > 16 && col + 16 <= cols) wide_tile(p, row, col, height, 16), col += 16;
    if (col < cols) narrow_tile(p, row, col, height, 8);
}

// Asks for rows `first` to `last` of an operand, which the processor would not foresee if they are column ranges.
INLINED void fetch_rows(GLOBAL const float *x, i64 stride, i64 first, i64 last, i64 length) {
    for (i64 row = first; row < last; row++)
        for (i64 col = 0; col < length; col += 16) PREFETCH(x + row * stride + col);
}

// With a single column, vectors run along the rows of `a`, which is then the only operand of any size.
FUNCTION void single_column(band p, i64 rows) {
#if TRANSPOSE_A
    // The result's transpose is a single row, and lies at the same addresses.
    band swapped = {p.b, p.a, p.z, p.out, p.b_stride, p.a_stride, 0, 0, p.terms, 1};
    i64 row = rows / 8 * 8;
    strip(swapped, 0, 1, row);
    for (; row < rows; row++) {
        float total = 0;
        for (i64 k = 0; k < p.terms; k++) total += p.b[k * p.b_stride] * LEFT(row, k);
        p.out[row] = p.z ? total + p.z[row] : total;
    }
#else
    float right[MOST_TERMS];
    for (i64 k = 0; k < p.terms; k++) right[k] = p.b[k * p.b_stride];
    for (i64 row = 0; row < rows; row++) {
        GLOBAL const float *left = p.a + row * p.a_stride;
        fetch_rows(p.a, p.a_stride, row + 8, row + 9, p.terms);
        eight sums = 0;
        i64 k = 0;
        for (; k + 8 <= p.terms; k += 8) sums += *(GLOBAL const eight *)(left + k) * *(eight *)(right + k);
        float4 halves = sums.lo + sums.hi;
        float total = (halves.x + halves.z) + (halves.y + halves.w);
        for (; k < p.terms; k++) total += left[k] * right[k];
        p.out[row * p.out_stride] = ACTIVATED(p.sign * total + (p.z ? p.z[row * p.z_stride] : 0));
    }
#endif
}

// While it works on each strip, it fetches what comes next. With TRANSPOSE_A that is a share of the next terms.
FUNCTION void multiply_band(band p, i64 rows, i64 cols) {
    if (cols == 1) {
        single_column(p, rows);
        return;
    }
    i64 row = 0, share = rows < MOST_ROWS ? 0 : (p.terms - 1) / (rows / MOST_ROWS) + 1;
    for (i64 next = p.terms; row + MOST_ROWS <= rows; row += MOST_ROWS, next += share) {
        if (TRANSPOSE_A) {
            fetch_rows(p.a, p.a_stride, next, min(next + share, 2 * p.terms), rows);
            fetch_rows(p.b, p.b_stride, next, min(next + share, 2 * p.terms), cols);
        } else {
            fetch_rows(p.a, p.a_stride, row + 2 * MOST_ROWS, row + 3 * MOST_ROWS, p.terms);
            fetch_rows(p.z ? p.z : p.out, p.z ? p.z_stride : p.out_stride, row + MOST_ROWS, row + 2 * MOST_ROWS, cols);
        }
        strip(p, row, MOST_ROWS, cols);
    }
    for (; row + 2 <= rows; row += 2) strip(p, row, 2, cols);
    if (row < rows) strip(p, row, 1, cols);
}

// Without TRANSPOSE_A, thread t computes `length` rows of the result. With it, it sums `length` terms, DEPTH at a time,
// into `rows` rows from row t * rows of `out` on.
KERNEL multiply(ARRAY(const float, a), ARRAY(const float, b), ARRAY(const float, z), ARRAY(float, out),
                i64 rows, i64 cols, i64 terms, i64 length, float sign) {
    i64 first = THREAD * length, last = min(first + length, TRANSPOSE_A ? terms : rows);
#if TRANSPOSE_A
    GLOBAL float *part = &AT(out, THREAD * rows, 0);
    for (i64 term = first; term < last; term += DEPTH) {
        band p = {&AT(a, term, 0), &AT(b, term, 0), term == first ? 0 : part, part,
                  a_stride, b_stride, out_stride, out_stride, min(last - term, (i64)DEPTH), 1};
        multiply_band(p, rows, cols);
    }
#else
    band p = {&AT(a, first, 0), &AT(b, 0, 0), z ? &AT(z, first, 0) : 0, &AT(out, first, 0),
              a_stride, b_stride, z_stride, out_stride, terms, sign};
    multiply_band(p, last - first, cols);
#endif
}
