/* reference/reduce.c. The positions of inexact extremes may have more sides than a tile holds, and are left
 * to the host. */
#include "engine/calls.cuh"
#include "engine/reduction.cuh"

extern "C" {
#include "ops/reduce.h"
#include "reference/totals.h"
}

namespace {

constexpr int GRAD_X = OJ_GRAD(OJ_REDUCE_X);

/* ---- Sums ---- */

struct tally_fold {
    using state = oj_tally;
    using lead = oj_sum_fold::lead;

    __device__ static lead lead_of(const state &s) { return oj_sum_fold::lead_of(s.sum); }

    __device__ static lead then(const lead &a, const lead &b) { return oj_sum_fold::then(a, b); }

    __device__ static state resumed(const oj_rounding *how, const lead &before) {
        return {{}, oj_sum_fold::resumed(how, before)};
    }

    __device__ static state since(const oj_rounding *how, state end, const state &start) {
        end.sum = oj_sum_fold::since(how, end.sum, start.sum);
        return end;
    }

    __device__ static state joined(const oj_rounding *how, const state &a, const state &b) {
        return {a.dtype, oj_sum_fold::joined(how, a.sum, b.sum), a.whole + b.whole, a.in_doubt || b.in_doubt};
    }
};

struct member {
    oj_reduction_call c;

    __device__ oj_ball operator()(int64_t group, int64_t k) const { return c.operand(group, k); }
};

struct tally_adder {
    oj_rounding how;
    oj_dtype dtype;

    __device__ void operator()(oj_tally &tally, oj_ball term) const {
        tally.dtype = dtype;
        oj_tally_add(&how, &tally, term);
    }
};

void put_totals(oj_ref *ref, const oj_reduction_call c, bool is_mean) {
    const oj_walk walk = c.groups.walk(ref);
    const oj_terms<member, tally_adder> terms = {{c}, {c.how, ref->p->out[0].dtype}};
    const int64_t at_once = oj_sums_at_once(walk.lines);
    oj_scratch scratch;
    oj_tally *tallies = scratch.room<oj_tally>(at_once);
    oj_gpu_tile tile = {0, 0, scratch.planes(at_once)};
    for (; tile.first < walk.lines && oj_goes_on(ref, (double)tile.first / walk.lines);
         tile.first += at_once) {
        tile.count = oj_min(walk.lines - tile.first, at_once);
        oj_fold<tally_fold>(walk, tile.first, tile.count, terms, tallies);
        oj_each<64>(tile.count, [=] __device__(int64_t k) {
            oj_planes_set(&tile.planes, k,
                          is_mean ? oj_mean_of(&c.how, &tallies[k].sum, walk.length)
                                  : oj_tally_total(&c.how, &tallies[k]));
        });
        oj_put_tile(ref, 0, tile);
    }
}

void sums(oj_ref *ref) {
    if (oj_count(&ref->p->in[OJ_REDUCE_X]) == 0) return;
    const oj_reduction_call c(ref);
    const bool is_mean = ref->p->op->tag == OJ_MEAN;
    if (oj_wants(ref, 0)) put_totals(ref, c, is_mean);
    const oj_ball count = oj_const(ref->how, (double)c.groups.along.positions);
    oj_put_all(ref, GRAD_X, [=] __device__(int64_t i) {
        const oj_ball g = oj_get(&c.how, &c.upstream, c.groups.across.position_of(i));
        return is_mean ? oj_div(&c.how, g, count) : g;
    });
}

/* ---- Extremes ---- */

/* The contenders of a group, or with a position, its rivals. */
struct contest {
    int64_t contenders, last;
    double latest;   /* what the last has taken, by the backend */
    oj_ball earlier; /* 0 less the parts of the others */
    oj_rivals rivals;

    __device__ oj_ball with_latest(const oj_rounding *how) const {
        return contenders == 0 || isnan(latest) ? earlier : oj_less_part(how, earlier, latest);
    }
};

/* A sum in double. */
__device__ oj_ball both(oj_ball a, oj_ball b) {
    return oj_widen(oj_disturbed(oj_shifted(a, b.v), b), 0x1p-53 * fabs(a.v + b.v));
}

struct contest_fold : oj_orderless<contest> {
    __device__ static contest joined(const oj_rounding *how, const contest &a, const contest &b) {
        const oj_rivals rivals = {a.rivals.any || b.rivals.any, a.rivals.is_named || b.rivals.is_named};
        if (b.contenders == 0) return {a.contenders, a.last, a.latest, a.earlier, rivals};
        return {a.contenders + b.contenders, b.last, b.latest, both(a.with_latest(how), b.earlier), rivals};
    }
};

struct outcome {
    oj_shares shares;
    int64_t rest; /* the member that must take what is left, or -1 */
    oj_rivals rivals;
};

/* `got` has the positions, or else the gradient. */
void put_gradient(oj_ref *ref, const oj_reduction_call c, const oj_peak *peaks) {
    const bool by_position = oj_position_result(ref->p) > 0;
    const oj_array got = ref->got ? ref->got[by_position ? 1 : GRAD_X] : oj_array{};
    oj_scratch scratch;
    outcome *outcomes = scratch.room<outcome>(c.groups.across.positions);
    oj_fold_all<contest_fold>(
        ref, c.groups.walk(ref),
        [=] __device__(contest & so_far, int64_t group, int64_t k) {
            const int64_t i = c.groups.element(group, k);
            const oj_ball x = oj_read(&c.x, i);
            if (!oj_contends(&peaks[group], x)) return;
            const double shown = got.data ? oj_at(&got, by_position ? group : i) : NAN;
            oj_add_rival(&so_far.rivals, &peaks[group], x, k, shown);
            const bool is_part = oj_is_part(oj_get(&c.how, &c.upstream, group), shown);
            so_far = {so_far.contenders + 1, k, is_part ? shown : NAN, so_far.with_latest(&c.how),
                      so_far.rivals};
        },
        [=] __device__(int64_t group, const contest &all) {
            oj_shares shares =
                oj_share_out(&c.how, &peaks[group], all.contenders, oj_get(&c.how, &c.upstream, group));
            shares.left = both(shares.left, all.earlier);
            outcomes[group] = {shares, isnan(all.latest) ? -1 : all.last, all.rivals};
        });
    oj_put_all(
        ref, GRAD_X,
        [=] __device__(int64_t i) {
            const int64_t group = c.groups.across.position_of(i), k = c.groups.along.position_of(i);
            const outcome *o = &outcomes[group];
            const oj_ball x = oj_read(&c.x, i);
            if (!by_position)
                return oj_share_of_peak(&o->shares, oj_contends(&peaks[group], x), k == o->rest, 1);
            return oj_gradient_of_winner(&peaks[group], o->rivals, got.data ? oj_at(&got, group) : -1, x, k,
                                         o->shares.whole);
        },
        true);
}

void extremes(oj_ref *ref) {
    const oj_reduction_call c(ref);
    const int positions = oj_position_result(ref->p);
    if (positions == 0 && c.x.planes.v) return;
    if (!oj_can_keep(c.groups, c.x, sizeof(oj_peak) + sizeof(outcome))) return;
    oj_scratch scratch;
    const oj_peak *peaks = oj_peaks_of(ref, c, oj_seeks_least(ref->p), false, scratch);
    for (const int result : {0, 1}) {
        const bool is_position = result == positions;
        if (is_position && c.x.planes.v) continue;
        oj_put_all(ref, result, [=] __device__(int64_t group) {
            return is_position ? oj_exact((double)peaks[group].first)
                               : oj_flushable(&c.how, oj_peak_value(&peaks[group]));
        });
    }
    if (oj_wants(ref, GRAD_X)) put_gradient(ref, c, peaks);
}

} // namespace

const oj_peak *oj_peaks_of(oj_ref *ref, const oj_reduction_call &call, bool least, bool of_sizes,
                           oj_scratch &scratch) {
    const oj_reduction_call c = call;
    const oj_walk walk = c.groups.walk(ref);
    oj_peak *peaks = scratch.room<oj_peak>(walk.lines);
    oj_fold<oj_peak_fold>(
        walk, 0, walk.lines,
        [=] __device__(oj_peak & peak, int64_t group, int64_t k) {
            const oj_ball x = oj_read(&c.x, c.groups.element(group, k));
            peak.least = least;
            oj_peak_add(&peak, of_sizes ? oj_abs(oj_flushable(&c.how, x)) : x);
        },
        peaks);
    return peaks;
}

extern "C" const oj_engine_reference oj_engine_reduce[] = {
    {"sum", sums},      {"mean", sums},       {"amax", extremes},
    {"amin", extremes}, {"argmax", extremes}, {"argmin", extremes},
    {"max", extremes},  {"min", extremes},    {},
};
