/* A tensor whose elements fall into groups along some of its axes: the lines of a softmax, the rows of a
 * norm, or what goes into one element of a reduction. */
#ifndef OJ_ENGINE_GROUPS_CUH
#define OJ_ENGINE_GROUPS_CUH

#include "engine/sums.cuh"

extern "C" {
#include "ops/rules.h"
#include "reference/samples.h"
}

/* A GPU takes about 100 instructions to divide long integers, and 10 to multiply them. */
struct oj_divisor {
    int64_t by;
    uint64_t inverse;

    oj_divisor(int64_t number = 1) : by(oj_max(number, 1)), inverse(UINT64_MAX / (uint64_t)by) {}

    __device__ int64_t quotient(int64_t n) const {
        const int64_t low = (int64_t)((unsigned __int128)(uint64_t)n * inverse >> 64);
        return low + (n - low * by >= by);
    }

    __device__ int64_t rest(int64_t n) const { return n - quotient(n) * by; }
};

/* Some of the axes, the innermost first, with neighbours merged. Their positions are in row-major order. */
struct oj_some_axes {
    int count = 0;
    int64_t positions = 1;
    oj_divisor size[OJ_MAX_RANK / 2], stride[OJ_MAX_RANK / 2];

    oj_some_axes(const oj_desc &desc, unsigned axes);

    __device__ int64_t offset_of(int64_t position) const {
        int64_t offset = 0;
#pragma unroll 1
        for (int k = 0; k + 1 < count; k++) {
            const int64_t outer = size[k].quotient(position);
            offset += (position - outer * size[k].by) * stride[k].by;
            position = outer;
        }
        return count ? offset + position * stride[count - 1].by : 0;
    }

    __device__ int64_t position_of(int64_t i) const {
        int64_t position = 0;
#pragma unroll 1
        for (int k = count - 1; k >= 0; k--)
            position = position * size[k].by + size[k].rest(stride[k].quotient(i));
        return position;
    }
};

/* Element i is member `along.position_of(i)` of group `across.position_of(i)`. */
struct oj_groups {
    oj_some_axes across, along;

    oj_groups(const oj_desc &desc, unsigned axes) : across(desc, ~axes), along(desc, axes) {}

    __device__ int64_t element(int64_t group, int64_t k) const {
        return across.offset_of(group) + along.offset_of(k);
    }

    oj_walk walk(const oj_ref *ref) const { return oj_walk_of(ref, across.positions, along.positions); }
};

/* Along the middle axis, or along the two others. */
oj_groups oj_groups_of(oj_lines lines, bool along_middle = true);

/* Whether x has elements, and `bytes` can be kept for each group: within the budget, or as much as x takes.
 */
bool oj_can_keep(const oj_groups &groups, const oj_balls &x, size_t bytes);

template <class State, class F> struct oj_line_finisher {
    F done;
    int64_t first;
    const State *states;

    __device__ void operator()(int64_t k) const { done(first + k, states[k]); }
};

/* oj_fold of all lines, and then `[=] __device__(int64_t line, const state &) { ... }` for each. */
template <class Fold, class F, class Rough, class Done>
void oj_fold_all(oj_ref *ref, const oj_walk &walk, F add, Rough rough, Done done) {
    using state = typename Fold::state;
    const int64_t at_once = oj_min(oj_at_once(walk.lines, 4 * sizeof(state)), 1 << 20);
    oj_scratch scratch;
    state *states = scratch.room<state>(at_once);
    for (int64_t first = 0; first < walk.lines; first += at_once) {
        if (first > 0 && !oj_goes_on(ref, (double)first / walk.lines)) return;
        const int64_t count = oj_min(at_once, walk.lines - first);
        oj_fold<Fold>(walk, first, count, add, rough, states);
        oj_each<64>(count, oj_line_finisher<state, Done>{done, first, states});
    }
}

template <class Fold, class F, class Done>
void oj_fold_all(oj_ref *ref, const oj_walk &walk, F add, Done done) {
    oj_fold_all<Fold>(ref, walk, add, add, done);
}

/* oj_common_share, of `[=](int64_t row) { return statistic; }`. */
template <class F> __device__ double oj_common_share_of(const oj_rounding *how, int64_t count, F statistic) {
    if (!oj_takes_samples(how, count)) return 1;
    double samples[OJ_SAMPLED_ROWS];
    for (int i = 0; i < OJ_SAMPLED_ROWS; i++) samples[i] = statistic(oj_sampled_row(count, i));
    return oj_share_by_samples(how->storage, count, samples);
}

#endif
