// Multiply-adds on registers alone, in CHAINS independent chains of VECTOR: the most that the arithmetic units give.
KERNEL multiply_add(GLOBAL VECTOR *out, SCALAR given, int steps) {
    VECTOR chains[CHAINS], factor = (VECTOR)(given);
    UNROLLED(i, CHAINS) chains[i] = (VECTOR)((SCALAR)(LANE + i));
    for (int step = 0; step < steps; step++) {
        UNROLLED(repeat, REPEATS) UNROLLED(i, CHAINS) {
#if FIXED
            // 32 x 32 bits, into 64.
            chains[i] += (chains[i] & (SCALAR)0xffffffffu) * (factor & (SCALAR)0xffffffffu);
#else
            chains[i] = chains[i] * factor + factor;
#endif
        }
    }
    UNROLLED(i, CHAINS - 1) chains[CHAINS - 1] += chains[i];
    out[THREAD] = chains[CHAINS - 1];
}
