// Instructions that treat each element alone, a thread to an element.
#define SHAPE i64 rows, i64 cols
#define LOCATE                             \
    i64 element = THREAD;                  \
    if (element >= rows * cols) return;    \
    i64 row = element / cols, col = element - row * cols

KERNEL copy(ARRAY(const number, x), ARRAY(number, out), ROUNDING, SHAPE) {
    LOCATE;
    AT(out, row, col) = AT(x, row, col);
}

KERNEL fill(ARRAY(number, out), scalar alpha, ROUNDING, SHAPE) {
    LOCATE;
    AT(out, row, col) = alpha;
}

KERNEL axpby(ARRAY(const number, x), ARRAY(const number, z), ARRAY(number, out), scalar alpha, scalar beta,
             ROUNDING, SHAPE) {
    LOCATE;
    sum total = product(alpha, AT(x, row, col));
    if (z) total = add_product(total, beta, AT(z, row, col));
    AT(out, row, col) = rounded(total, scalar_shift, clamped);
}

KERNEL scale_columns(ARRAY(const number, x), ARRAY(const number, scale), ARRAY(number, out), ROUNDING, SHAPE) {
    LOCATE;
    AT(out, row, col) = rounded(product(AT(x, row, col), ITEM(scale, col)), shift, clamped);
}

FUNCTION u32 mix_bits(u32 word) {
    word = (word ^ word >> 16) * 0x7FEB352Du;
    word = (word ^ word >> 15) * 0x846CA68Bu;
    return word ^ word >> 16;
}

KERNEL fill_random(ARRAY(number, out), scalar alpha, ROUNDING, SHAPE, i64 seed) {
    LOCATE;
    int uniform = (int)mix_bits(mix_bits(mix_bits(seed) + (u32)row) ^ mix_bits(~(u32)col)) >> 8;
#if FIXED
    AT(out, row, col) = rounded(product(alpha, uniform), 23, clamped);
#else
    AT(out, row, col) = alpha * (uniform * (number)(1.0f / (1 << 23)));
#endif
}

#ifdef SOURCE
// `gain` is how many more fractional bits `out` has than `x`. Powers of two scale floats exactly.
KERNEL convert(ARRAY(const SOURCE, x), ARRAY(number, out), ROUNDING, SHAPE, i64 gain, ARRAY(int, nan_found)) {
    LOCATE;
    SOURCE value = AT(x, row, col);
#if FIXED && SOURCE_FIXED
    AT(out, row, col) = rounded(term(value, gain > 0 ? gain : 0), gain < 0 ? -gain : 0, clamped);
#elif FIXED
    if (isnan(value)) *nan_found = 1;
    SOURCE beyond_range = 1e10f;
    value = fmin(fmax(value * (1 << gain), -beyond_range), beyond_range);
    AT(out, row, col) = clamp_word((i64)rint(value), clamped);
#else
    AT(out, row, col) = ldexp((number)value, (int)gain);
#endif
}
#endif
