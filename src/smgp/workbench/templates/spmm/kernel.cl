// y = A x, for a square CSR matrix A and a row-major x. Neighbouring threads take neighbouring columns of one row.
// In the portable dialect, which compiles as CUDA and as OpenCL. `number` is float, or double with --format float64.
// THREAD counts through the whole grid, GROUP counts the groups, and LANE the threads of one group.
#define BLOCK 256

KERNEL spmm(GLOBAL const int *indptr, GLOBAL const int *indices, GLOBAL const number *values,
            GLOBAL const number *x, GLOBAL number *y, int rows, int width) {
    i64 row = THREAD / width, col = THREAD % width;
    if (row >= rows) return;
    number sum = 0;
    for (int entry = indptr[row]; entry < indptr[row + 1]; entry++)
        sum += values[entry] * x[(i64)indices[entry] * width + col];
    y[row * width + col] = sum;
}
