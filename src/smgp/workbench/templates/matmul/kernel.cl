// c = a b, all row-major. Each group makes one tile of c, from tiles of a and b that it stages in shared memory.
// In the portable dialect, which compiles as CUDA and as OpenCL. `number` is float, or double with --format float64.
// THREAD counts through the whole grid, GROUP counts the groups, and LANE the threads of one group.
#define TILE 64   // rows and columns of c for each group
#define SIDE 16   // a group is SIDE x SIDE threads
#define DEPTH 16  // terms staged at a time
#define CELLS (TILE / SIDE)
// Unrolling keeps a thread's sums in registers. If they are too many for that, a CPU vectorises the loops instead.
#if CELLS <= 8
#define EACH UNROLLED
#else
#define EACH(i, count) for (int i = 0; i < (count); i++)
#endif

KERNEL matmul(GLOBAL const number *a, GLOBAL const number *b, GLOBAL number *c, int m, int n, int k) {
    SHARED number a_tile[TILE][DEPTH], b_tile[DEPTH][TILE];
    int group = GROUP, across = (n + TILE - 1) / TILE;
    i64 top = group / across * TILE, left = group % across * TILE;
    int y = LANE / SIDE * CELLS, x = LANE % SIDE * CELLS;
    number sums[CELLS][CELLS];
    EACH(i, CELLS) EACH(j, CELLS) sums[i][j] = 0;

    for (i64 first = 0; first < k; first += DEPTH) {
        for (int cell = LANE; cell < TILE * DEPTH; cell += SIDE * SIDE) {
            i64 row = top + cell / DEPTH, term = first + cell % DEPTH;
            a_tile[cell / DEPTH][cell % DEPTH] = row < m && term < k ? a[row * k + term] : 0;
            i64 col = left + cell % TILE;
            term = first + cell / TILE;
            b_tile[cell / TILE][cell % TILE] = term < k && col < n ? b[term * n + col] : 0;
        }
        BARRIER();
        EACH(term, DEPTH) EACH(i, CELLS) EACH(j, CELLS)
            sums[i][j] += a_tile[y + i][term] * b_tile[term][x + j];
        BARRIER();
    }
    EACH(i, CELLS) EACH(j, CELLS)
        if (top + y + i < m && left + x + j < n) c[(top + y + i) * n + left + x + j] = sums[i][j];
}
