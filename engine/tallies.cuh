/* The folds of the references' tallies. */
#ifndef OJ_ENGINE_TALLIES_CUH
#define OJ_ENGINE_TALLIES_CUH

#include "engine/groups.cuh"

extern "C" {
#include "reference/logit_errors.h"
#include "reference/peak.h"
#include "reference/softmax_rules.h"
#include "reference/variance.h"
}

struct oj_mean_fold {
    using state = oj_mean_tally;
    using lead = oj_sum_fold::lead;

    __device__ static lead lead_of(const state &s) { return oj_sum_fold::lead_of(s.sum); }

    __device__ static lead then(const lead &a, const lead &b) { return oj_sum_fold::then(a, b); }

    __device__ static state resumed(const oj_rounding *how, const lead &before) {
        return {oj_sum_fold::resumed(how, before)};
    }

    __device__ static state since(const oj_rounding *how, const state &end, const state &start) {
        return {oj_sum_fold::since(how, end.sum, start.sum), end.largest};
    }

    __device__ static state joined(const oj_rounding *how, const state &a, const state &b) {
        return {oj_sum_fold::joined(how, a.sum, b.sum), oj_most(a.largest, b.largest)};
    }
};

struct oj_variance_fold {
    using state = oj_variance_tally;

    struct lead {
        oj_sum_fold::lead squares;
        double deviations;
    };

    __device__ static lead lead_of(const state &s) { return {oj_sum_fold::lead_of(s.squares), s.deviations}; }

    __device__ static lead then(const lead &a, const lead &b) {
        return {oj_sum_fold::then(a.squares, b.squares), a.deviations + b.deviations};
    }

    __device__ static state resumed(const oj_rounding *how, const lead &before) {
        return {oj_sum_fold::resumed(how, before.squares), before.deviations};
    }

    __device__ static state since(const oj_rounding *how, const state &end, const state &start) {
        return {oj_sum_fold::since(how, end.squares, start.squares), end.deviations, end.drift};
    }

    __device__ static state joined(const oj_rounding *how, const state &a, const state &b) {
        return {oj_sum_fold::joined(how, a.squares, b.squares), b.deviations, a.drift + b.drift};
    }
};

/* The first walk of oj_variance_fold. */
__device__ inline void oj_add_roughly(const oj_rounding *how, oj_variance_tally &tally, double deviation) {
    oj_add_to_variance(how, &tally, deviation, oj_exact(deviation * deviation));
}

struct oj_power_fold {
    using state = oj_power_tally;

    struct lead {
        oj_sum_fold::lead sum;
        double record;
    };

    __device__ static lead lead_of(const state &s) { return {oj_sum_fold::lead_of(s.sum), s.record}; }

    __device__ static lead then(const lead &a, const lead &b) {
        return {oj_sum_fold::then(a.sum, b.sum), oj_most(a.record, b.record)};
    }

    __device__ static state resumed(const oj_rounding *how, const lead &before) {
        return {oj_sum_fold::resumed(how, before.sum), before.record};
    }

    __device__ static state since(const oj_rounding *how, const state &end, const state &start) {
        return {oj_sum_fold::since(how, end.sum, start.sum), end.record, end.rescaled};
    }

    __device__ static state joined(const oj_rounding *how, const state &a, const state &b) {
        return {oj_sum_fold::joined(how, a.sum, b.sum), b.record, a.rescaled + b.rescaled};
    }
};

struct oj_peak_fold : oj_orderless<oj_peak> {
    __device__ static oj_peak joined(const oj_rounding *, oj_peak a, const oj_peak &b) {
        if (oj_beats(&a, b.top)) {
            a.top = b.top;
            a.first = a.count + b.first;
        }
        if (b.floor > a.floor) a.floor = b.floor;
        if (b.ceiling > a.ceiling) {
            a.ceiling = b.ceiling;
            a.tallest = b.tallest;
        }
        a.inexact |= b.inexact;
        a.count += b.count;
        return a;
    }
};

#endif
