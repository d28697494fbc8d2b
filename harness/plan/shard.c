/* The dearest item goes first, each to the shard that has the least so far. No shard then exceeds
 * another by more than the cost of one item. */
#include "harness/plan/shard.h"

#include <stdlib.h>

typedef struct load {
    double cost;
    int shard;
} load;

static int by_falling_cost(const void *a, const void *b) {
    const oj_item *x = *(const oj_item *const *)a, *y = *(const oj_item *const *)b;
    return x->cost == y->cost ? strcmp(x->id, y->id) : x->cost < y->cost ? 1 : -1;
}

static bool is_lighter(load a, load b) {
    return a.cost < b.cost || (a.cost == b.cost && a.shard < b.shard);
}

/* Restores a min-heap whose top has grown. */
static void sink_top(load *heap, size_t count) {
    load top = heap[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_lighter(heap[child + 1], heap[child]);
        if (!is_lighter(heap[child], top)) break;
        heap[at] = heap[child];
    }
    heap[at] = top;
}

size_t oj_keep_shard(oj_item *items, size_t count, int shard, int shard_count) {
    oj_arena scratch = {0};
    size_t shards = (size_t)oj_min(shard_count, (int64_t)count), kept = 0;
    load *heap = OJ_NEW(&scratch, load, shards);
    const oj_item **order = OJ_NEW(&scratch, const oj_item *, count);
    bool *is_ours = OJ_NEW(&scratch, bool, count);
    for (size_t i = 0; i < shards; i++) heap[i].shard = (int)i + 1;
    for (size_t i = 0; i < count; i++) order[i] = &items[i];
    qsort(order, count, sizeof(const oj_item *), by_falling_cost);
    for (size_t i = 0; i < count; i++) {
        is_ours[order[i] - items] = heap[0].shard == shard;
        heap[0].cost += order[i]->cost;
        sink_top(heap, shards);
    }
    for (size_t i = 0; i < count; i++)
        if (is_ours[i]) items[kept++] = items[i];
    oj_arena_free(&scratch);
    return kept;
}
