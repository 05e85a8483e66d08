// c = a + b, with a thread for each element.
// In the portable dialect, which compiles as CUDA and as OpenCL. `number` is float, or double with --format float64.
// THREAD counts through the whole grid, GROUP counts the groups, and LANE the threads of one group.
#define BLOCK 256

KERNEL vector_add(GLOBAL const number *a, GLOBAL const number *b, GLOBAL number *c, i64 n) {
    i64 i = THREAD;
    if (i < n) c[i] = a[i] + b[i];
}
