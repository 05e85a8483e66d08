// Cross-correlates square images with square filters, with a thread for each element of y.
// In the portable dialect, which compiles as CUDA and as OpenCL. `number` is float, or double with --format float64.
// THREAD counts through the whole grid, GROUP counts the groups, and LANE the threads of one group.
#define BLOCK 256

KERNEL conv2d(GLOBAL const number *x, GLOBAL const number *weights, GLOBAL number *y, int images, int channels,
              int filters, int side, int window, int stride, int padding, int out_side) {
    i64 plane = THREAD / out_side / out_side, image = plane / filters, filter = plane % filters;
    if (image >= images) return;
    int top = THREAD / out_side % out_side * stride - padding, left = THREAD % out_side * stride - padding;
    number sum = 0;
    for (int channel = 0; channel < channels; channel++) {
        GLOBAL const number *pixels = x + (image * channels + channel) * side * side;
        GLOBAL const number *taps = weights + (filter * channels + channel) * window * window;
        for (int u = max(0, -top); u < min(window, side - top); u++)
            for (int v = max(0, -left); v < min(window, side - left); v++)
                sum += taps[u * window + v] * pixels[(top + u) * side + left + v];
    }
    y[THREAD] = sum;
}
