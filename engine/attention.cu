/* Which heads, queries and keys attention takes at once. */
#include "engine/attention.cuh"

#include <optional>

namespace {

/* A longer strip has more scores outside the band, and a shorter one more additions to the keys' sums. */
constexpr int64_t STRIP_IN_A_BAND = 512;

/* The budget has this many equal shares: for a strip, for a block of its keys, and for the gradients. */
constexpr double SHARES = 3;

constexpr unsigned OF_KEYS = OJ_BIT(K) | OJ_BIT(V);

/* ---- The operands ---- */

/* Returns the largest finite magnitude of each matrix, and sets `wild` unless all is tame. */
const double *scan(const oj_ref *ref, const oj_balls x, bool *wild, oj_scratch &memory) {
    constexpr int64_t RUN = 32 * OJ_WARP;
    const oj_rounding how = *ref->how;
    const int64_t matrices = oj_span(&x.desc, 0, x.desc.rank - 2), size = oj_count(&x.desc) / matrices;
    const int64_t runs = oj_ceil_div(size, RUN);
    double *largest = memory.zeros<double>(matrices);
    oj_each(matrices * runs * OJ_WARP, [=] __device__(int64_t t) {
        const int64_t m = t / OJ_WARP / runs, first = t / OJ_WARP % runs * RUN;
        double most = 0;
        for (int64_t i = first + t % OJ_WARP; i < oj_min(first + RUN, size); i += OJ_WARP) {
            const oj_ball element = oj_get(&how, &x, m * size + i);
            most = oj_most(most, oj_reach(element));
            if (!oj_is_tame_ball(element)) *wild = true;
        }
        if (most > largest[m])
            atomicMax((unsigned long long *)&largest[m], (unsigned long long)oj_double_bits(most));
    });
    return largest;
}

oj_attention_call call_of(oj_ref *ref, oj_scratch &memory) {
    oj_attention_call call = {ref, oj_attention_of(ref->p)};
    const bool backward = ref->wanted & OJ_BACKWARD_RESULTS;
    bool *wild = memory.zeros<bool>(1);
    call.largest_q = scan(ref, ref->in[Q], wild, memory);
    call.largest_k = scan(ref, ref->in[K], wild, memory);
    if (oj_may_skip_keys(&call.at)) {
        scan(ref, ref->in[V], wild, memory);
        if (backward) scan(ref, ref->upstream[0], wild, memory);
        call.skips_keys = !*memory.download(wild, 1);
    }
    const auto along = [&](int input, int axis) {
        return oj_regularity_down(ref, call.tensor(input), oj_lines_along(&call.tensor(input).desc, axis));
    };
    call.of_columns[K] = along(K, -2);
    call.of_rows[V] = along(V, -1);
    if (backward) call.of_columns[V] = along(V, -2);
    if (oj_wants(ref, OJ_GRAD(Q))) call.of_rows[K] = along(K, -1);
    if (oj_wants(ref, OJ_GRAD(K))) call.of_rows[Q] = along(Q, -1);
    if (oj_wants(ref, OJ_GRAD(V))) call.of_rows[UPSTREAM] = along(UPSTREAM, -1);
    return call;
}

/* ---- Courses ---- */

/* A walk over all scores, for the gradients of inputs that are broadcast alike. A group of batches shares a
 * matrix of them. Nearly all calls need one. */
struct course {
    unsigned inputs;
    oj_desc groups;
    bool does_rest; /* y, lse, and the gradient of a q that no batches share */

    int64_t members; /* of a group */
    int64_t groups_at_once, members_at_once, strip_length, keys_at_once;
    int64_t span;     /* the queries that the gradients' sums are held for */
    int64_t key_rows; /* and the keys. Where these are not all, the walk is repeated */
};

/* Like oj_at_once, for a share, and in whole tiles of cuBLAS. */
int64_t in_a_share(int64_t count, double bytes) {
    const int64_t most = oj_at_once(count, SHARES * bytes);
    return most == count || most < 8 * OJ_LINE_ALIGNMENT
               ? most
               : oj_ceil_div(most, OJ_LINE_ALIGNMENT) * OJ_LINE_ALIGNMENT;
}

void measure(const oj_attention_call &call, course &r) {
    const oj_attention &at = call.at;
    const oj_rounding *how = call.ref->how;
    const bool backward = call.ref->wanted & OJ_BACKWARD_RESULTS;
    const int64_t longest = call.skips_keys ? oj_min(at.queries, STRIP_IN_A_BAND) : at.queries;
    const int64_t keys =
        call.skips_keys ? oj_min(at.keys, longest + oj_max(at.band.highest - at.band.lowest, 0)) : at.keys;
    const double ball = sizeof(oj_ball), factor = oj_factors::bytes(false),
                 columns = at.depth + at.value_depth;

    const double of_score =
        ball * (1 + backward + (at.softcap > 0)) + (r.inputs & OJ_BIT(MASK) ? sizeof(oj_sum) + ball : 0);
    const double of_query = keys * of_score + columns * (oj_sums::bytes(how, keys) + factor + 2 * ball);
    r.strip_length = in_a_share(longest, of_query);
    const bool by_strip =
        (r.inputs & OJ_BIT(Q)) || ((r.inputs & OJ_BIT(MASK)) && oj_size_from_end(&at.shapes[MASK], 2) > 1);
    r.span = by_strip ? r.strip_length : at.queries;

    const double of_key_row =
        r.inputs & OF_KEYS ? columns * (oj_sums::bytes(how, r.strip_length) + ball / 2) : 1;
    r.key_rows = r.inputs & OF_KEYS ? in_a_share(at.keys, of_key_row) : at.keys;

    const int64_t deepest = oj_max(at.depth, at.value_depth);
    const double of_key = r.strip_length * fmax(factor, oj_sums::bytes(how, deepest)) + deepest * factor;
    const double of_head =
        fmax(fmax(r.strip_length * of_query, r.key_rows * of_key_row), oj_min(keys, OJ_PANEL_DEPTH) * of_key);
    /* A member's share of a gradient is a stage, so its strips must follow each other. */
    r.members = oj_batch_copies(&r.groups, &at.batches);
    r.members_at_once = r.strip_length < r.span ? 1 : oj_at_once(r.members, SHARES * of_head);
    r.groups_at_once = oj_at_once(oj_count(&at.batches) / r.members, SHARES * of_head * r.members_at_once);
    r.keys_at_once = in_a_share(keys, r.groups_at_once * r.members_at_once * of_key);
}

/* Returns their number. */
int plan(const oj_attention_call &call, course *courses) {
    const oj_attention &at = call.at;
    int count = 0;
    for (int input : {K, V, Q, MASK}) {
        const oj_desc &own = at.own_batches[input];
        if (!oj_wants(call.ref, OJ_GRAD(input)) || (input == Q && oj_batch_copies(&own, &at.batches) == 1))
            continue;
        if (input == V && count > 0 && oj_same_shape(&own, &at.own_batches[K]))
            courses[0].inputs |= OJ_BIT(V);
        else
            courses[count++] = {OJ_BIT(input), own};
    }
    /* The mask's course has dS itself, and not its factor. */
    if (count == 0 || (courses[0].inputs == OJ_BIT(MASK) && oj_wants(call.ref, OJ_GRAD(Q))))
        courses[count++] = {0, at.batches};
    courses[courses[0].inputs == OJ_BIT(MASK) ? count - 1 : 0].does_rest = true;
    for (int i = 0; i < count; i++) measure(call, courses[i]);
    return count;
}

/* ---- The walk ---- */

void put_lse(const oj_strip &s) {
    oj_scratch scratch;
    const oj_planes lse = scratch.planes(s.rows());
    oj_each(s.rows(),
            [=] __device__(int64_t row) { oj_planes_set(&lse, row, s.weighings[row].softmax.lse); });
    oj_put_rows(s, OJ_ATTENTION_LSE, UPSTREAM, {s.head_count}, s.queries, s.call->at.queries, 1, lse);
}

/* Some groups, and the rows of their gradients that are held. */
struct piece {
    const oj_attention_call &call;
    const course &r;
    oj_run groups, queries, key_rows;
    std::optional<oj_gradient> gradients[MASK + 1];

    /* Head g members.count + c is member c of group g. */
    oj_strip heads_of(oj_run members, oj_arena *arena, oj_scratch &memory) const {
        const oj_attention &at = call.at;
        const int64_t count = groups.count * members.count;
        oj_head *listed = (oj_head *)oj_alloc(arena, count * sizeof(oj_head)),
                *heads = memory.room<oj_head>(count);
        for (int64_t m = 0; m < count; m++) {
            const int64_t batch = oj_batch_copy(&r.groups, &at.batches, groups.first + m / members.count,
                                                members.first + m % members.count);
            for (int input = Q; input <= MASK; input++)
                listed[m].matrix[input] = oj_batch_source(&at.own_batches[input], &at.batches, batch);
            listed[m].matrix[UPSTREAM] = batch;
        }
        oj_engine_upload(heads, listed, count * sizeof(oj_head));
        return {&call, heads, listed, count, {}, {}, r.keys_at_once, *call.ref->how};
    }

    /* At least one, so that no product is empty. */
    oj_run keys_of(oj_run strip) const {
        if (!call.skips_keys) return {0, call.at.keys};
        const int64_t first = oj_min(oj_first_key(&call.at, strip.first), call.at.keys - 1);
        return {first, oj_max(oj_end_key(&call.at, strip.end() - 1) - first, 1)};
    }

    void take_strip(oj_strip s, int64_t members, double *shifts) {
        oj_ref *ref = call.ref;
        const oj_attention &at = call.at;
        const oj_some_heads all = {s.head_count};
        const bool does_rest = r.does_rest && key_rows.first == 0;
        const bool does_q = does_rest && oj_wants(ref, OJ_GRAD(Q)) && !gradients[Q] &&
                            oj_batch_copies(&at.own_batches[Q], &at.batches) == 1;
        oj_scratch memory;
        oj_weigh_keys(s, memory);
        if (ref->wanted != OJ_BIT(OJ_ATTENTION_LSE)) oj_mix_values(s, memory);
        if (r.inputs || does_q) {
            const oj_score_grads grads = oj_differentiate(s, !gradients[MASK], memory);
            if (does_q) {
                oj_gradient of_q(call, Q, s.head_count, s.queries);
                of_q.add(s, grads, all);
                of_q.put(s, all);
            }
            oj_add_shifts(s, shifts);
            for (int64_t member = 0; member < members; member++)
                for (std::optional<oj_gradient> &gradient : gradients) {
                    if (!gradient) continue;
                    gradient->add(s, grads, {groups.count, member, members});
                    if (s.queries.end() == queries.end())
                        gradient->end_heads(s, {groups.count, member, members}, shifts);
                }
        }
        if (does_rest && oj_wants(ref, OJ_ATTENTION_LSE)) put_lse(s);
        if (does_rest && oj_wants(ref, OJ_ATTENTION_Y))
            oj_put_rows(s, OJ_ATTENTION_Y, UPSTREAM, all, s.queries, at.queries, at.value_depth, s.y);
    }

    /* `done` grows by `each` for every query of a head. */
    bool take(double &done, double each) {
        for (int input = Q; input <= MASK; input++) {
            if (!(r.inputs & OJ_BIT(input))) continue;
            const bool is_flat = oj_size_from_end(&call.at.shapes[input], 2) == 1;
            gradients[input].emplace(call, input, groups.count,
                                     OJ_BIT(input) & OF_KEYS ? key_rows
                                     : is_flat               ? oj_run{0, 1}
                                                             : queries);
        }
        bool goes_on = true;
        for (int64_t member = 0; member < r.members && goes_on; member += r.members_at_once) {
            const oj_run members = oj_run{0, r.members}.part(member, r.members_at_once);
            oj_arena arena = {};
            oj_scratch memory;
            oj_strip s = heads_of(members, &arena, memory);
            double *shifts = memory.zeros<double>(s.head_count * OJ_WARP);
            for (int64_t i = queries.first; i < queries.end() && (goes_on = oj_goes_on(call.ref, done));
                 i += r.strip_length) {
                s.queries = queries.part(i, r.strip_length);
                s.keys = keys_of(s.queries);
                take_strip(s, members.count, shifts);
                done += each * s.rows();
            }
            for (std::optional<oj_gradient> &gradient : gradients)
                if (gradient && goes_on && members.end() == r.members)
                    gradient->put(s, {groups.count, 0, members.count});
            oj_arena_free(&arena);
        }
        return goes_on;
    }
};

void attention(oj_ref *ref) {
    for (int input = Q; input <= V; input++)
        if (oj_count(&ref->p->in[input]) == 0) return;
    oj_scratch memory;
    const oj_attention_call call = call_of(ref, memory);
    const oj_run queries = {0, call.at.queries}, keys = {0, call.at.keys};
    const int64_t batches = oj_count(&call.at.batches);
    course courses[MASK + 1];
    const int count = plan(call, courses);
    double done = 0;
    for (const course *r = courses; r < courses + count; r++) {
        const oj_run groups = {0, batches / r->members};
        const double each =
            1 / ((double)count * oj_ceil_div(keys.count, r->key_rows) * batches * queries.count);
        for (int64_t g = 0; g < groups.count; g += r->groups_at_once)
            for (int64_t i = 0; i < queries.count; i += r->span)
                for (int64_t j = 0; j < keys.count; j += r->key_rows)
                    if (!piece{call, *r, groups.part(g, r->groups_at_once), queries.part(i, r->span),
                               keys.part(j, r->key_rows)}
                             .take(done, each))
                        return;
    }
}

} // namespace

extern "C" const oj_engine_reference oj_engine_attention[] = {{"attention", attention}, {}};
