/* reference/place.c, but for scatter_reduce. */
#include "engine/calls.cuh"
#include "engine/lists.cuh"

extern "C" {
#include "reference/addressing.h"
}

namespace {

constexpr int X = OJ_PLACE_X;

/* For each row of items, its row of x, or OJ_NOWHERE if an index is in doubt. */
struct targets {
    oj_addressing a;
    oj_divisor width;
    int64_t rows, items;
    int64_t *at = nullptr; /* stays null if there is no room */
    bool *in_doubt = nullptr;

    explicit targets(const oj_ref *ref)
        : a(oj_addressing_of(ref)), width(oj_span(&a.x, a.axes, a.x.rank)), rows(oj_count(&a.x) / width.by),
          items(oj_count(&a.selecting)) {}
};

targets find_targets(const oj_ref *ref, oj_scratch &scratch) {
    targets t(ref);
    if (t.rows == 0 || t.a.x.rank == 0 || (double)t.items * sizeof(int64_t) > oj_gpu_now()->budget / 2)
        return t;
    t.at = scratch.room<int64_t>(t.items);
    t.in_doubt = scratch.zeros<bool>(1);
    oj_each(t.items, [=] __device__(int64_t item) {
        int64_t position[OJ_MAX_RANK] = {};
        bool in_doubt = false;
        oj_unravel(&t.a.selecting, item, position);
        const int64_t row = oj_row_addressed(&t.a, position, &in_doubt);
        t.at[item] = in_doubt ? OJ_NOWHERE : row;
        if (in_doubt) *t.in_doubt = true;
    });
    return t;
}

/* The last item of a row comes first. Where an index is in doubt there are none, since the host has that
 * rule. */
oj_lists list_items(const oj_ref *ref, const targets &t, oj_scratch &scratch) {
    const oj_placing g = oj_placing_of(ref->p);
    const int after = g.dim + (g.scatters ? 1 : g.index_rank);
    const oj_desc *all = &t.a.selecting;
    const int64_t length = oj_span(all, g.dim, after), inner = oj_span(all, after, all->rank);
    const int64_t lines = oj_span(all, 0, g.dim) * inner, *at = t.at;
    if (!at || !oj_lists_fit(t.rows, lines, length) || *scratch.download(t.in_doubt, 1)) return {};
    return oj_list_places(t.rows, lines, length, scratch, [=] __device__(int64_t line, int64_t j) {
        const int64_t item = (line / inner * length + length - 1 - j) * inner + line % inner;
        return oj_entry{item, at[item]};
    });
}

void read_places(oj_ref *ref) {
    oj_scratch scratch;
    const targets t = find_targets(ref, scratch);
    if (!t.at) return;
    const oj_balls x = ref->in[X];
    const oj_divisor width = t.width;
    const int64_t *at = t.at;
    oj_put_all(ref, 0, [=] __device__(int64_t i) {
        const int64_t item = width.quotient(i), row = at[item];
        return row == OJ_NOWHERE ? oj_unspecified() : oj_read(&x, i + (row - item) * width.by);
    });
    if (!oj_wants(ref, OJ_GRAD(X))) return;
    const oj_lists l = list_items(ref, t, scratch);
    if (!l.first) return;
    const oj_rounding how = *ref->how;
    const oj_balls upstream = ref->upstream[0];
    oj_put_all<128>(ref, OJ_GRAD(X), [=] __device__(int64_t i) {
        const int64_t row = width.quotient(i), column = i - row * width.by;
        oj_sum sum = {};
        for (int64_t item = l.first[row]; item > 0; item = l.next[item - 1])
            oj_sum_add(&how, &sum, oj_get(&how, &upstream, (item - 1) * width.by + column));
        return oj_sum_total(&how, &sum);
    });
}

/* The values that a call writes. */
struct item_values {
    oj_balls source;
    oj_desc items;
    int64_t strides[OJ_MAX_RANK];
    bool has_their_shape;

    item_values(const oj_ref *ref, const oj_placing &g)
        : source(ref->in[g.source]), items(g.items), has_their_shape(oj_same_shape(&items, &source.desc)) {
        oj_source_strides(ref->p, &g, strides);
    }

    __device__ oj_ball at(int64_t item) const {
        if (has_their_shape) return oj_read(&source, item);
        int64_t position[OJ_MAX_RANK];
        oj_unravel(&items, item, position);
        return oj_read(&source, oj_element_at(&items, strides, position));
    }
};

bool items_meet(const targets &t, const oj_lists &l, oj_scratch &scratch) {
    bool *meet = scratch.zeros<bool>(1);
    oj_each(t.items, [=] __device__(int64_t item) {
        if (l.next[item]) *meet = true;
    });
    return *scratch.download(meet, 1);
}

/* The host has the rules for items that replace each other, and for the gradient of a source of another
 * shape. */
void write_places(oj_ref *ref) {
    const oj_placing g = oj_placing_of(ref->p);
    const bool replaces = g.combination == OJ_BY_REPLACING;
    oj_scratch scratch;
    const targets t = find_targets(ref, scratch);
    const oj_lists l = list_items(ref, t, scratch);
    if (!l.first || (replaces && items_meet(t, l, scratch))) return;
    const oj_rounding how = *ref->how;
    const oj_balls x = ref->in[X];
    const item_values values(ref, g);
    const oj_divisor width = t.width;
    const double alpha = g.alpha;
    oj_put_all<128>(ref, 0, [=] __device__(int64_t i) {
        const int64_t row = width.quotient(i), column = i - row * width.by, first = l.first[row];
        if (first == 0) return oj_read(&x, i);
        if (replaces) return values.at((first - 1) * width.by + column);
        oj_tally tally = {x.desc.dtype};
        for (int64_t item = first; item > 0; item = l.next[item - 1])
            oj_tally_add(
                &how, &tally,
                oj_scaled_item(&how, x.desc.dtype, alpha, values.at((item - 1) * width.by + column)));
        oj_tally_add(&how, &tally, oj_get(&how, &x, i));
        return oj_tally_total(&how, &tally);
    });
    if (!(ref->wanted & OJ_BACKWARD_RESULTS)) return;
    const oj_balls upstream = ref->upstream[0];
    oj_put_all(ref, OJ_GRAD(X), [=] __device__(int64_t i) {
        return replaces && l.first[width.quotient(i)] ? oj_exact(0) : oj_read(&upstream, i);
    });
    if (!values.has_their_shape) return;
    const int64_t *at = t.at;
    oj_put_all(ref, OJ_GRAD(g.source), [=] __device__(int64_t i) {
        const int64_t item = width.quotient(i);
        return oj_scaled_item(&how, x.desc.dtype, alpha,
                              oj_read(&upstream, i + (at[item] - item) * width.by));
    });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_place[] = {
    {"index_select", read_places}, {"index", read_places},    {"index_put", write_places},
    {"index_add", write_places},   {"scatter", write_places}, {},
};
