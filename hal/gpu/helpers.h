// Shared by the kernels under ops/. Users' kernels get only dialect.h, so these names cannot clash with theirs.
#ifdef __OPENCL_VERSION__
#define ATOMIC_MAX atomic_max
#else
#define ATOMIC_MAX atomicMax
#endif

// A group has GROUP_THREADS threads: 256, or a smaller power of two on a device that allows no more. Work that is laid
// out for 256 lanes runs on either, since each thread then takes several lanes in turn.
#define TURNS (256 / GROUP_THREADS)
#if TURNS == 2
#define TURN_HINT _Pragma("unroll")  // PoCL 3.1 miscompiles the loop in select.cl otherwise
#else
#define TURN_HINT
#endif
#define EACH_LANE(lane) TURN_HINT for (int turn = 0, lane = LANE; turn < TURNS; turn++, lane += GROUP_THREADS)

// Drivers that compile through SPIR-V, such as Mesa's, accept Clang's prefetch and then crash on it.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define CAN_PREFETCH 1
#else
#define CAN_PREFETCH 0
#endif

// RELU fuses the rectifier into a kernel's last step, in floats or vectors of them.
#if RELU
#define ACTIVATED(x) ((x) < 0 ? 0 : (x))
#else
#define ACTIVATED(x) (x)
#endif

// Chris Wellons's lowbias32 hash.
FUNCTION u32 mix_bits(u32 word) {
    word = (word ^ word >> 16) * 0x7FEB352Du;
    word = (word ^ word >> 15) * 0x846CA68Bu;
    return word ^ word >> 16;
}

// The entry at (row, col) of a CSR matrix with sorted rows, or -1.
FUNCTION int find_entry(GLOBAL const int *indptr, GLOBAL const int *indices, int row, int col) {
    int low = indptr[row], end = indptr[row + 1];
    for (int left = end - low; left > 0; left /= 2) low += indices[low + left / 2] < col ? left - left / 2 : 0;
    return low < end && indices[low] == col ? low : -1;
}

// Tracks the longest row of more than 32 for sorting.py. Few threads get as far as the atomic operation.
FUNCTION void note_length(GLOBAL int *longest, int length) {
    if (length > 32 && length > *(volatile GLOBAL int *)longest) ATOMIC_MAX(longest, length);
}

#ifdef TEAM
// A planned pattern's pieces are its rows, then the segments of its long rows. A long row's own piece is empty.
#define PIECES \
    ARRAY(const int, indptr), ARRAY(const int, indices), i64 rows, ARRAY(const int, segments), i64 segment_count
typedef struct { int start, end, row; } piece;

FUNCTION piece piece_at(GLOBAL const int *indptr, i64 rows, GLOBAL const int *segments, i64 segment_count, i64 index) {
    piece found = {0, 0, 0};
    if (index < rows) {
        found.row = index, found.start = indptr[index], found.end = indptr[index + 1];
        if (found.end - found.start > LONG_ROW) found.end = found.start;
    } else if (index < rows + segment_count) {
        segments += 3 * (index - rows);
        found.start = segments[0], found.end = segments[1], found.row = segments[2];
    }
    return found;
}

// TEAM threads take turns at the entries of one piece.
#define EACH_ENTRY(entry, owner)                                                                     \
    piece own_piece = piece_at(&ITEM(indptr, 0), rows, segments, segment_count, THREAD / TEAM);      \
    for (int owner = own_piece.row, entry = own_piece.start + LANE % TEAM; entry < own_piece.end; entry += TEAM)
#endif
