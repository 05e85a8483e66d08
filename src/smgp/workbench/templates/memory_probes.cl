// Streams through memory. Which mix of reads and writes is quickest depends on the device, so all are tried.
#define STREAMS GLOBAL float4 *x, GLOBAL float4 *y, GLOBAL float4 *z

FUNCTION float4 plus(float4 a, float4 b) {
#ifdef __OPENCL_VERSION__
    return a + b;
#else
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
#endif
}

KERNEL read_three(STREAMS) {
    float4 v = plus(plus(x[THREAD], y[THREAD]), z[THREAD]);
    // It never holds, but the compiler cannot know that, and must load everything.
    if (v.x + v.y + v.z + v.w == 1e30f) x[THREAD] = v;
}

KERNEL write_one(STREAMS) {
    float4 v;
    v.x = v.y = v.z = v.w = LANE;
    z[THREAD] = v;
}

KERNEL negate(STREAMS) {
    float4 v = z[THREAD];
    v.x = -v.x, v.y = -v.y, v.z = -v.z, v.w = -v.w;
    z[THREAD] = v;
}

KERNEL accumulate(STREAMS) { z[THREAD] = plus(z[THREAD], x[THREAD]); }

KERNEL add(STREAMS) { z[THREAD] = plus(x[THREAD], y[THREAD]); }

// Keeps the queue busy and leaves the cache alone.
KERNEL delay(GLOBAL u32 *cell, int steps) {
    u32 value = *cell;
    for (int step = 0; step < steps; step++) value = value * value + 1;
    *cell = value;
}
