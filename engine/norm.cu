/* The norms of reference/norm.c, and what batch_norm shares with them. */
#define OJ_INLINE_STAGES
#include "engine/calls.cuh"
#include "engine/normalize.cuh"
#include "engine/tallies.cuh"

namespace {

constexpr int GRAD_X = OJ_GRAD(OJ_NORM_X), GRAD_WEIGHT = OJ_GRAD(OJ_NORM_WEIGHT),
              GRAD_BIAS = OJ_GRAD(OJ_NORM_BIAS);

__device__ oj_parameter weight_at(const oj_norm_call &c, int64_t i) {
    if (!c.has_weight) return oj_no_weight();
    return oj_weight_from(oj_get(&c.how, &c.weight, c.parameters.across.position_of(i)));
}

__device__ oj_parameter bias_at(const oj_norm_call &c, int64_t i) {
    if (!c.has_bias) return {};
    return oj_bias_from(&c.how, oj_get(&c.how, &c.bias, c.parameters.across.position_of(i)));
}

/* A line may pass through several populations, and a population through several parts. */
struct projection_fold {
    struct state {
        oj_projection projection;
        oj_unrounded_sums open; /* of the population that has not ended */
        bool has_ended;
    };

    struct lead {
        oj_sum_fold::lead plain, along;
        oj_unrounded_sums open;
        bool has_ended;
    };

    __device__ static lead lead_of(const state &s) {
        return {oj_sum_fold::lead_of(s.projection.plain), oj_sum_fold::lead_of(s.projection.along), s.open,
                s.has_ended};
    }

    __device__ static lead then(const lead &a, const lead &b) {
        return {oj_sum_fold::then(a.plain, b.plain), oj_sum_fold::then(a.along, b.along),
                b.has_ended ? b.open : oj_both_unrounded(a.open, b.open), a.has_ended || b.has_ended};
    }

    __device__ static state resumed(const oj_rounding *how, const lead &before) {
        return {{oj_sum_fold::resumed(how, before.plain), oj_sum_fold::resumed(how, before.along)},
                before.open};
    }

    __device__ static state since(const oj_rounding *how, state end, const state &start) {
        end.projection.plain = oj_sum_fold::since(how, end.projection.plain, start.projection.plain);
        end.projection.along = oj_sum_fold::since(how, end.projection.along, start.projection.along);
        return end;
    }

    __device__ static state joined(const oj_rounding *how, const state &earlier, const state &later) {
        const oj_projection &a = earlier.projection, &b = later.projection;
        return {{oj_sum_fold::joined(how, a.plain, b.plain), oj_sum_fold::joined(how, a.along, b.along),
                 oj_disturbed(a.common, b.common), a.no_rstd || b.no_rstd, a.reach + b.reach}};
    }
};

using projected = projection_fold::state;

/* Along `lines`, where the statistics change after each `run` of elements. */
template <bool ROUGH> struct projector {
    oj_norm_call c;
    oj_groups lines;
    oj_divisor run;
    bool for_input;

    __device__ void operator()(projected &to, int64_t line, int64_t k) const {
        const oj_rounding *how = &c.how;
        const int64_t i = lines.element(line, k);
        const oj_statistics *s = &c.statistics[for_input ? line : c.populations.across.position_of(i)];
        const oj_ball x = oj_get(how, &c.x, i);
        oj_projected term = oj_projected_of(how, s->mean.v, s->rstd.v, x, oj_get(how, &c.upstream, i),
                                            for_input ? weight_at(c, i) : oj_no_weight(), for_input);
        if (ROUGH) term.along = oj_exact(term.unrounded.plain.v * ((x.v - s->mean.v) * s->rstd.v));
        oj_sum_add(how, &to.projection.plain, term.unrounded.plain);
        oj_sum_add(how, &to.projection.along, term.along);
        to.projection.reach += term.reach;
        to.open = oj_both_unrounded(to.open, term.unrounded);
        if (run.rest(k + 1) != 0) return;
        oj_end_population(&to.projection, s, to.open);
        to.open = {};
        to.has_ended = true;
    }
};

template <class Done>
void project(oj_ref *ref, const oj_norm_call &c, const oj_groups &lines, int64_t run, bool for_input,
             Done done) {
    oj_fold_all<projection_fold>(ref, lines.walk(ref), projector<false>{c, lines, run, for_input},
                                 projector<true>{c, lines, run, for_input}, done);
}

void put_input_gradient(oj_ref *ref, const oj_norm_call c, bool fixed) {
    oj_scratch scratch;
    const int64_t length = c.populations.along.positions;
    oj_gradient_means *means = scratch.zeros<oj_gradient_means>(c.populations.across.positions);
    if (!fixed)
        project(ref, c, c.populations, length, true, [=] __device__(int64_t line, const projected &s) {
            means[line] = oj_gradient_means_of(&c.how, &c.statistics[line], &s.projection, (double)length);
        });
    oj_put_all(ref, GRAD_X, [=] __device__(int64_t i) {
        const int64_t line = c.populations.across.position_of(i);
        return oj_input_gradient(&c.how, &c.statistics[line], &means[line], oj_get(&c.how, &c.x, i),
                                 oj_get(&c.how, &c.upstream, i), weight_at(c, i));
    });
}

/* The totals of `along`, and after them those of `plain`. */
const oj_ball *parameter_sums(oj_ref *ref, const oj_norm_call &c, const oj_groups &lines, int64_t run,
                              oj_scratch &scratch) {
    const oj_rounding how = c.how;
    const int64_t count = lines.across.positions;
    oj_ball *totals = scratch.room<oj_ball>(2 * count);
    project(ref, c, lines, run, false, [=] __device__(int64_t line, const projected &s) {
        totals[line] = oj_total_along(&how, &s.projection);
        totals[count + line] = oj_sum_total(&how, &s.projection.plain);
    });
    return totals;
}

void put_parameter_gradients(oj_ref *ref, const oj_norm_call &c, bool by_item, int64_t run) {
    const oj_rounding how = c.how;
    const int64_t count = c.parameters.across.positions;
    const oj_groups &lines = by_item ? c.populations : c.parameters;
    if (!oj_can_keep(lines, c.x, 2 * sizeof(oj_ball))) return;
    oj_scratch scratch;
    const oj_ball *totals = parameter_sums(ref, c, lines, run, scratch);
    for (const int result : {GRAD_WEIGHT, GRAD_BIAS}) {
        const oj_ball *own = totals + (result == GRAD_BIAS) * lines.across.positions;
        if (by_item)
            oj_put_sums(ref, result, lines.across.positions / count,
                        [=] __device__(int64_t parameter, int64_t item) {
                            return oj_stage(&how, own[item * count + parameter]);
                        });
        else
            oj_put_all(ref, result, [=] __device__(int64_t parameter) { return own[parameter]; });
    }
}

void norms(oj_ref *ref) {
    const oj_norm norm = oj_norm_of(ref->p);
    oj_norm_call call(ref, {norm.outer, norm.groups * norm.channels, norm.inner},
                      oj_groups_of({norm.rows, norm.length, 1}));
    if (!call.fits()) return;
    oj_scratch scratch;
    call.statistics = scratch.room<oj_statistics>(norm.rows);
    oj_measure_populations(ref, call, norm.centered, norm.eps, true);
    oj_put_norm(ref, call, false, oj_stores_items(ref), norm.inner);
}

} // namespace

oj_norm_call::oj_norm_call(const oj_ref *ref, oj_lines planes, const oj_groups &groups)
    : how(*ref->how), x(ref->in[OJ_NORM_X]), weight(ref->in[OJ_NORM_WEIGHT]), bias(ref->in[OJ_NORM_BIAS]),
      upstream(ref->wanted & OJ_BACKWARD_RESULTS ? ref->upstream[0] : oj_balls{}),
      has_weight(ref->p->in[OJ_NORM_WEIGHT].present), has_bias(ref->p->in[OJ_NORM_BIAS].present),
      populations(groups), parameters(oj_groups_of(planes, false)), statistics() {}

void oj_measure_populations(oj_ref *ref, const oj_norm_call &call, bool centered, double eps, bool sampled) {
    const oj_rounding how = oj_rounding_of_statistics(ref), plain = call.how;
    const oj_balls x = call.x;
    const oj_groups groups = call.populations;
    oj_statistics *all = call.statistics;
    oj_walk walk = groups.walk(ref);
    walk.how = how;
    const int64_t count = walk.lines;
    const double n = (double)walk.length;
    if (centered)
        oj_fold_all<oj_mean_fold>(
            ref, walk,
            [=] __device__(oj_mean_tally & tally, int64_t line, int64_t k) {
                oj_add_to_mean(&how, &tally, oj_get(&how, &x, groups.element(line, k)));
            },
            [=] __device__(int64_t line, const oj_mean_tally &tally) {
                all[line].mean = oj_norm_mean(&how, &tally, n);
            });
    else
        oj_engine_clear(all, count * sizeof *all);
    oj_fold_all<oj_variance_fold>(
        ref, walk,
        [=] __device__(oj_variance_tally & tally, int64_t line, int64_t k) {
            const oj_ball deviation = oj_deviation_from(&how, oj_get(&how, &x, groups.element(line, k)),
                                                        oj_exact(all[line].mean.v));
            oj_add_to_variance(&how, &tally, deviation.v, oj_squared_deviation(&how, deviation));
        },
        [=] __device__(oj_variance_tally & tally, int64_t line, int64_t k) {
            oj_add_roughly(&how, tally, oj_value_at(&x, groups.element(line, k)) - all[line].mean.v);
        },
        [=] __device__(int64_t line, const oj_variance_tally &tally) {
            all[line] = oj_measured_statistics(&how, all[line].mean, &tally, n, centered, eps, {});
        });
    oj_each<64>(count, [=] __device__(int64_t line) {
#pragma unroll 1
        for (int k = 0; k < 2; k++) {
            const auto of = [&](int64_t row) -> oj_ball & { return k ? all[row].rstd : all[row].mean; };
            const double common =
                oj_common_share_of(&plain, sampled ? count : 0, [&](int64_t row) { return of(row).v; });
            of(line).e = oj_shared(of(line), common).e;
        }
    });
}

void oj_put_norm(oj_ref *ref, const oj_norm_call &call, bool fixed, bool by_item, int64_t run) {
    const oj_norm_call c = call;
    oj_put_all(ref, 0, [=] __device__(int64_t i) {
        return oj_normalized(&c.how, &c.statistics[c.populations.across.position_of(i)],
                             oj_get(&c.how, &c.x, i), weight_at(c, i), bias_at(c, i));
    });
    if (oj_wants(ref, GRAD_X)) put_input_gradient(ref, c, fixed);
    if (oj_wants(ref, GRAD_WEIGHT) || oj_wants(ref, GRAD_BIAS)) put_parameter_gradients(ref, c, by_item, run);
}

extern "C" const oj_engine_reference oj_engine_norm[] = {
    {"layer_norm", norms}, {"rms_norm", norms}, {"group_norm", norms}, {"instance_norm", norms}, {},
};
