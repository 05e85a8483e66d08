// Prim's method, in one group: each step needs the one before, and a barrier is far cheaper than a launch.
// Lane l of its WORKERS alone touches nodes l, l + WORKERS and so on, so only shared memory needs ordering.
// A node's key is its shortest edge to the tree, above its number: the least key joins next.
#define JOINED 0x7FFFFFFFFFFFFFFFL
#define KEY(length, node) ((i64)(length) * 0x100000000L + (node))
#define FAN_IN (WORKERS < 16 ? WORKERS : 16)
#define BATCHED(k) _Pragma("unroll") for (int k = 0; k < BATCH; k++)

// Offers this lane's nodes their edges from `joining`, and returns their least key.
FUNCTION i64 relax(GLOBAL const int *__restrict lengths, GLOBAL i64 *__restrict keys, GLOBAL int *__restrict parents,
                   GLOBAL int *__restrict out, i64 n, int joining, int lane) {
    if (joining % WORKERS == lane) {
        out[joining] = keys[joining] >> 32;
        keys[joining] = JOINED;
    }
    i64 least = JOINED;
    for (i64 first = lane; first < n; first += BATCH * WORKERS) {
        // A batch's loads all start before its stores, so that their latencies overlap.
        i64 held[BATCH], offered[BATCH];
        BATCHED(k) {
            i64 node = first + k * WORKERS;
            held[k] = node < n ? keys[node] : JOINED;
            offered[k] = node < n ? KEY(lengths[node], node) : JOINED;
        }
        BATCHED(k) {
            if (held[k] != JOINED && offered[k] < held[k]) {
                keys[first + k * WORKERS] = held[k] = offered[k];
                parents[first + k * WORKERS] = joining;
            }
            least = min(least, held[k]);
        }
    }
    return least;
}

KERNEL spanning_tree(ARRAY(const int, x), ARRAY(int, parents), ARRAY(int, out), ARRAY(i64, keys), i64 n) {
    SHARED i64 of_lane[WORKERS], of_team[WORKERS / FAN_IN];
    int joining = 0;
    for (i64 node = LANE; node < n; node += WORKERS) {
        keys[node] = node ? KEY(AT(x, 0, node), node) : 0;
        ITEM(parents, node) = 0;
    }
    for (i64 step = 0; step < n; step++) {
        of_lane[LANE] = relax(&AT(x, joining, 0), keys, &ITEM(parents, 0), &ITEM(out, 0), n, joining, LANE);
        BARRIER();
        if (LANE < WORKERS / FAN_IN) {
            i64 least = JOINED;
            for (int lane = LANE; lane < WORKERS; lane += WORKERS / FAN_IN) least = min(least, of_lane[lane]);
            of_team[LANE] = least;
        }
        // Each array is next written only after the other's barrier, by when all its readers are done.
        BARRIER();
        i64 least = JOINED;
        for (int team = 0; team < WORKERS / FAN_IN; team++) least = min(least, of_team[team]);
        joining = (int)least;
    }
}
