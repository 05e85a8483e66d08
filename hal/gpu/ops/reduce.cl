// Long sums, as a tree of partial sums in a fixed order: accurate, and the same on every run.
// Row p of `partials` holds the p-th partial sum of each output.

FUNCTION sum column_sum(GLOBAL const sum *partials, i64 start, i64 end, i64 outputs, i64 output) {
    sum total = empty_sum();
#pragma unroll 8
    for (i64 part = start; part < end; part++) total = add(total, partials[part * outputs + output]);
    return total;
}

KERNEL sum_squares(ARRAY(const number, x), ARRAY(sum, partials), i64 rows, i64 cols, i64 fan_in) {
    i64 part = THREAD / cols, col = THREAD - part * cols, start = part * fan_in;
    if (start >= rows) return;
    sum total = empty_sum();
    for (i64 row = start; row < min(start + fan_in, rows); row++)
        total = add_product(total, AT(x, row, col), AT(x, row, col));
    partials[THREAD] = total;
}

KERNEL fold(ARRAY(const sum, partials), ARRAY(sum, folded), i64 parts, i64 outputs, i64 fan_in) {
    i64 part = THREAD / outputs, start = part * fan_in;
    if (start >= parts) return;
    folded[THREAD] = column_sum(partials, start, min(start + fan_in, parts), outputs, THREAD - part * outputs);
}

KERNEL finish_norms(ARRAY(const sum, partials), ARRAY(number, out), ROUNDING, i64 parts, i64 cols) {
    if (THREAD < cols) ITEM(out, THREAD) = root(column_sum(partials, 0, parts, cols, THREAD), shift, clamped);
}

// A team of threads shares each output's parts. Neighbouring threads take neighbouring outputs.
KERNEL finish_matmul(ARRAY(const sum, partials), ARRAY(const number, z), ARRAY(number, out), ROUNDING,
                     i64 parts, i64 rows, i64 cols, i64 subtract, i64 team) {
    SHARED sum shares[256];
    int width = 256 / (int)team;
    i64 first = GROUP * width, share = (parts + team - 1) / team;
    EACH_LANE(lane) {
        i64 start = lane / width * share, output = first + lane % width;
        if (output < rows * cols)
            shares[lane] = column_sum(partials, start, min(start + share, parts), rows * cols, output);
    }
    BARRIER();
    EACH_LANE(lane) if (lane < width && first + lane < rows * cols) {
        i64 row = (first + lane) / cols, col = first + lane - row * cols;
        sum total = empty_sum();
        for (int i = lane; i < 256; i += width) total = add(total, shares[i]);
        if (subtract) total = negated(total);
        if (z) total = add(total, term(AT(z, row, col), shift));
        AT(out, row, col) = rounded(ACTIVATED(total), shift, clamped);
    }
}
