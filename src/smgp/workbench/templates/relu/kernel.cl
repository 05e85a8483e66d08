// y = max(x, 0), with a thread for each element.
// In the portable dialect, which compiles as CUDA and as OpenCL. `number` is float, or double with --format float64.
// THREAD counts through the whole grid, GROUP counts the groups, and LANE the threads of one group.
#define BLOCK 256

KERNEL relu(GLOBAL const number *x, GLOBAL number *y, i64 n) {
    i64 i = THREAD;
    if (i < n) y[i] = x[i] < 0 ? 0 : x[i];
}
