/* The operators of reference/place.c that read. */
#include "engine/calls.cuh"
#include "engine/lists.cuh"

extern "C" {
#include "reference/addressing.h"
}

namespace {

constexpr int X = OJ_PLACE_X;

/* The host has the rule for a gradient whose index is in doubt. */
bool are_certain(const oj_addressing &a) {
    for (int k = 0; k < a.indices; k++)
        if (a.index[k].planes.v) return false;
    return true;
}

void read_places(oj_ref *ref) {
    const oj_addressing a = oj_addressing_of(ref);
    const oj_divisor width = oj_span(&a.x, a.axes, a.x.rank);
    const int64_t rows = oj_count(&a.x) / width.by, items = oj_count(&a.selecting);
    if (rows == 0 || a.x.rank == 0 || (double)items * sizeof(int64_t) > oj_gpu_now()->budget / 2) return;
    oj_scratch scratch;
    int64_t *targets = scratch.room<int64_t>(items);
    oj_each(items, [=] __device__(int64_t item) {
        int64_t position[OJ_MAX_RANK] = {};
        bool in_doubt = false;
        oj_unravel(&a.selecting, item, position);
        const int64_t row = oj_row_addressed(&a, position, &in_doubt);
        targets[item] = in_doubt ? OJ_NOWHERE : row;
    });
    const oj_balls x = ref->in[X];
    oj_put_all(ref, 0, [=] __device__(int64_t i) {
        const int64_t item = width.quotient(i), row = targets[item];
        return row == OJ_NOWHERE ? oj_unspecified() : oj_read(&x, i + (row - item) * width.by);
    });
    if (!oj_wants(ref, OJ_GRAD(X)) || !are_certain(a) || !oj_lists_fit(rows, 1, items)) return;
    const oj_lists l = oj_list_places(rows, 1, items, scratch, [=] __device__(int64_t, int64_t j) {
        return oj_entry{j, targets[items - 1 - j]}; /* the last item comes first */
    });
    const oj_rounding how = *ref->how;
    const oj_balls upstream = ref->upstream[0];
    oj_put_all<128>(ref, OJ_GRAD(X), [=] __device__(int64_t i) {
        const int64_t row = width.quotient(i), column = i - row * width.by;
        oj_sum sum = {};
        for (int64_t j = l.first[row]; j > 0; j = l.next[j - 1])
            oj_sum_add(&how, &sum, oj_get(&how, &upstream, (items - j) * width.by + column));
        return oj_sum_total(&how, &sum);
    });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_place[] = {
    {"index_select", read_places},
    {"index", read_places},
    {},
};
