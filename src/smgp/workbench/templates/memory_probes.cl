// Streams through memory. Which mix of reads and writes is quickest depends on the device, so all are tried.
// Each thread moves one PACK of each array: a float4, or on a CPU a whole cache line.
#define STREAMS GLOBAL PACK *x, GLOBAL PACK *y, GLOBAL PACK *z

#ifdef __OPENCL_VERSION__
#define PLUS(a, b) ((a) + (b))
#define ALL(value) ((PACK)(value))
#define HAS(v, value) any((v) == ALL(value))
#else
#define PLUS(a, b) make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w)
#define ALL(value) make_float4(value, value, value, value)
#define HAS(v, value) (v.x + v.y + v.z + v.w == value)
#endif

KERNEL copy(STREAMS) { z[THREAD] = x[THREAD]; }

KERNEL read_three(STREAMS) {
    PACK a = x[THREAD], b = y[THREAD], c = z[THREAD], pair = PLUS(a, b), sum = PLUS(pair, c);
    // It never holds, but the compiler cannot know that, and must load everything.
    if (HAS(sum, -1.0f)) x[THREAD] = sum;
}

KERNEL write_one(STREAMS) { z[THREAD] = ALL((float)LANE); }

KERNEL update(STREAMS) {
    PACK c = z[THREAD], one = ALL(1.0f);
    z[THREAD] = PLUS(c, one);
}

KERNEL accumulate(STREAMS) {
    PACK a = x[THREAD], c = z[THREAD];
    z[THREAD] = PLUS(a, c);
}

KERNEL add(STREAMS) {
    PACK a = x[THREAD], b = y[THREAD];
    z[THREAD] = PLUS(a, b);
}

// Keeps the queue busy and leaves the cache alone.
KERNEL delay(GLOBAL u32 *cell, int steps) {
    u32 value = *cell;
    for (int step = 0; step < steps; step++) value = value * value + 1;
    *cell = value;
}
