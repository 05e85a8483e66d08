// Grouping a valid CSR pattern's rows into cells of neighbours. Label 0 is none, and cell c has label c + 1.
// Threads read labels while others write them. That only moves rows between cells, which changes no result.
#define VOTERS 16

KERNEL sow(ARRAY(int, labels), i64 rows, i64 cell) {
    if (THREAD < rows) labels[THREAD] = THREAD % cell ? 0 : THREAD / cell + 1;
}

// A row takes the label that most of its voters have; with `spreading`, only a row that has none.
KERNEL vote(ARRAY(const int, indptr), ARRAY(const int, indices), i64 rows, ARRAY(volatile int, labels), i64 spreading,
            ARRAY(int, changed)) {
    i64 row = THREAD;
    if (row >= rows || (spreading && labels[row])) return;
    int start = ITEM(indptr, row), length = ITEM(indptr, row + 1) - start, votes[VOTERS];
    UNROLLED(i, VOTERS) votes[i] = i < length ? labels[ITEM(indices, start + i)] : 0;
    int winner = 0, most = 0;
    UNROLLED(i, VOTERS) {
        int count = 0;
        UNROLLED(j, VOTERS) count += j >= i && votes[j] == votes[i];
        if (votes[i] && count > most) winner = votes[i], most = count;
    }
    if (!winner) return;
    labels[row] = winner;
    if (!*changed) *changed = 1;
}

KERNEL count_cells(ARRAY(const int, labels), i64 rows, ARRAY(int, sizes), ARRAY(int, ranks)) {
    if (THREAD < rows) ranks[THREAD] = ATOMIC_ADD(sizes + labels[THREAD], 1);
}

KERNEL start_cells(ARRAY(int, sizes), i64 count) {
    if (THREAD) return;
    for (int label = 0, total = 0; label < count; label++) {
        int size = sizes[label];
        sizes[label] = total;
        total += size;
    }
}

KERNEL place_rows(ARRAY(const int, labels), i64 rows, ARRAY(const int, starts), ARRAY(int, ranks), ARRAY(int, order)) {
    if (THREAD < rows) order[ranks[THREAD] += starts[labels[THREAD]]] = THREAD;
}

// Of evenly spaced entries, those whose row and column come within `reach` of each other in this order.
KERNEL count_near(ARRAY(const int, indptr), ARRAY(const int, indices), i64 rows, i64 entries, ARRAY(const int, ranks),
                  i64 samples, i64 reach, ARRAY(int, near)) {
    if (THREAD >= samples) return;
    int entry = THREAD * entries / samples, row = row_of(&ITEM(indptr, 0), rows, entry), col = ITEM(indices, entry);
    if (abs(ranks ? ranks[row] - ranks[col] : row - col) <= reach) ATOMIC_ADD(near, 1);
}
