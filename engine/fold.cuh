/* Runs a serial rule along many lines of any length. Where the lines are too few to fill the GPU, each is cut
 * into parts. A first walk finds what each part hands on to the next, such as its partial sum. The second
 * starts each part from there, so that it sees what the serial walk would, and the parts are then joined.
 *
 * A `Fold` says how, with these members. Each type starts as {}.
 *
 *     state                                         what the rule adds a term to
 *     lead                                          what it hands on; if empty, there is no first walk
 *     lead lead_of(state)
 *     lead then(lead earlier, lead later)
 *     state resumed(how, lead)                      before a part
 *     state since(how, state end, state start)      what the part has added
 *     state joined(how, state earlier, state later)
 */
#ifndef OJ_ENGINE_FOLD_CUH
#define OJ_ENGINE_FOLD_CUH

#include "engine/family.cuh"

#include <type_traits>

/* Where the parts end follows from the shape alone, so that no ball depends on the GPU or its memory. */
struct oj_walk {
    oj_rounding how;
    int64_t lines, length;
    int64_t parts, part_length;
};

oj_walk oj_walk_of(const oj_ref *ref, int64_t lines, int64_t length);

/* For a fold whose terms may come in any order. */
template <class State> struct oj_orderless {
    using state = State;
    struct lead {};

    __device__ static state since(const oj_rounding *, const state &end, const state &) { return end; }
};

/* In what follows, part p of line i stands at p count + i, and a thread joins this many parts. */
constexpr int64_t OJ_FAN_IN = 32;

/* Replaces each part's lead by that of all parts before it. */
template <class Fold> void oj_scan_leads(typename Fold::lead *leads, int64_t count, int64_t parts) {
    using lead = typename Fold::lead;
    const int64_t groups = oj_ceil_div(parts, OJ_FAN_IN);
    oj_scratch scratch;
    lead *before = groups > 1 ? scratch.room<lead>(groups * count) : nullptr;
    const auto sweep = [&](bool down) {
        oj_each<64>(groups * count, [=] __device__(int64_t k) {
            lead running = down && before ? before[k] : lead{};
            const int64_t first = k / count * OJ_FAN_IN;
            lead *at = leads + first * count + k % count;
            for (int64_t left = oj_min(OJ_FAN_IN, parts - first); left > 0; left--, at += count) {
                const lead own = *at;
                if (down) *at = running;
                running = Fold::then(running, own);
            }
            if (!down) before[k] = running;
        });
    };
    if (before) {
        sweep(false);
        oj_scan_leads<Fold>(before, count, groups);
    }
    sweep(true);
}

template <class Fold>
void oj_join_parts(const oj_rounding how, const typename Fold::state *from, int64_t count, int64_t parts,
                   typename Fold::state *to) {
    using state = typename Fold::state;
    const int64_t groups = oj_ceil_div(parts, OJ_FAN_IN);
    oj_scratch scratch;
    state *joined = groups > 1 ? scratch.room<state>(groups * count) : to;
    oj_each<64>(groups * count, [=] __device__(int64_t k) {
        const int64_t first = k / count * OJ_FAN_IN;
        const state *at = from + first * count + k % count;
        state running = *at;
        for (int64_t left = oj_min(OJ_FAN_IN, parts - first); left > 1; left--)
            running = Fold::joined(&how, running, *(at += count));
        joined[k] = running;
    });
    if (groups > 1) oj_join_parts<Fold>(how, joined, count, groups, to);
}

constexpr int OJ_WALKERS = 128; /* of a block */

/* Takes a part's terms in their order. */
template <bool LEADS, class State, class F>
__device__ void oj_walk_part(const F &add, State &state, int64_t line, int64_t begin, int64_t end, int64_t) {
#pragma unroll 1
    for (int64_t at = begin; at < end; at++) add(state, line, at);
}

/* For a rule that adds `term(line, k)`, a ball, by `add(state, ball)`. */
template <class F, class Add> struct oj_terms {
    F term;
    Add add;
};

/* If each thread read along its own part of four planes, they would not stay in the caches from one term to
 * the next. So a warp computes a few terms of all its parts side by side. The first walk needs only their
 * values. */
template <bool LEADS, class State, class F, class Add>
__device__ void oj_walk_part(const oj_terms<F, Add> &rule, State &state, int64_t line, int64_t begin,
                             int64_t end, int64_t longest) {
    constexpr int MOST_SHIFT = 3, PITCH = OJ_WARP + 2, PLANE = PITCH << MOST_SHIFT;
    struct of_warp {
        int64_t line[OJ_WARP], begin[OJ_WARP], end[OJ_WARP];
        double balls[(LEADS ? 1 : 4) * PLANE];
    };
    __shared__ of_warp all[OJ_WALKERS / OJ_WARP];
    of_warp &w = all[threadIdx.x / OJ_WARP];
    const int lane = threadIdx.x % OJ_WARP, shift = longest > 4 ? MOST_SHIFT : longest > 2 ? 2 : longest > 1;
    const int width = 1 << shift, own = lane & (width - 1);
    const oj_planes planes = oj_planes_over(w.balls, LEADS ? 0 : PLANE);
    w.line[lane] = line;
    w.begin[lane] = begin;
    w.end[lane] = end;
    for (int64_t done = 0; done < longest; done += width) {
        __syncwarp();
#pragma unroll 1
        for (int part = lane >> shift; part < OJ_WARP; part += OJ_WARP >> shift) {
            const int64_t at = w.begin[part] + done + own;
            if (at >= w.end[part]) continue;
            const oj_ball term = rule.term(w.line[part], at);
            if constexpr (LEADS)
                planes.v[own * PITCH + part] = term.v;
            else
                oj_planes_set(&planes, own * PITCH + part, term);
        }
        __syncwarp();
#pragma unroll 1
        for (int k = 0; k < width && begin + done + k < end; k++)
            rule.add(state,
                     LEADS ? oj_exact(planes.v[k * PITCH + lane]) : oj_planes_at(&planes, k * PITCH + lane));
    }
}

/* It is run by whole warps, whose last threads may have no part. */
template <class Fold, class F, bool LEADS> struct oj_part_walker {
    F add;
    oj_walk walk;
    int64_t first, count;
    typename Fold::lead *leads;
    typename Fold::state *states;

    __device__ typename Fold::state start_of(int64_t k) const {
        if constexpr (!LEADS && !std::is_empty_v<typename Fold::lead>)
            if (leads) return Fold::resumed(&walk.how, leads[k]);
        return {};
    }

    __device__ void operator()(int64_t k) const {
        const int64_t line = first + k % count, begin = k / count * walk.part_length;
        const int64_t end = oj_min(begin + walk.part_length, walk.length);
        const bool has_part = k < count * walk.parts;
        typename Fold::state state = has_part ? start_of(k) : typename Fold::state{};
        oj_walk_part<LEADS>(add, state, line, begin, has_part ? end : begin, walk.part_length);
        if (!has_part) return;
        if constexpr (LEADS)
            leads[k] = Fold::lead_of(state);
        else
            states[k] = leads ? Fold::since(&walk.how, state, start_of(k)) : state;
    }
};

/* Calls `[=] __device__(state &, int64_t line, int64_t k) { ... }`, or an oj_terms, for each k along the
 * `count` lines from `first` on, and leaves their states in `to`. The first walk calls `rough`, which may
 * leave out all errors.
 */
template <class Fold, class F, class Rough>
void oj_fold(const oj_walk &walk, int64_t first, int64_t count, F add, Rough rough,
             typename Fold::state *to) {
    using lead = typename Fold::lead;
    using state = typename Fold::state;
    const bool cut = walk.parts > 1;
    const int64_t at_once =
        cut ? oj_at_once(count, 4.0 * (double)walk.parts * (sizeof(lead) + sizeof(state))) : count;
    oj_scratch scratch;
    lead *leads = cut && !std::is_empty_v<lead> ? scratch.room<lead>(at_once * walk.parts) : nullptr;
    state *states = cut ? scratch.room<state>(at_once * walk.parts) : to;
    for (int64_t done = 0; done < count; done += at_once) {
        const int64_t lines = oj_min(at_once, count - done),
                      all = oj_ceil_div(lines * walk.parts, OJ_WARP) * OJ_WARP;
        if constexpr (!std::is_empty_v<lead>)
            if (cut) {
                oj_each<OJ_WALKERS>(
                    all, oj_part_walker<Fold, Rough, true>{rough, walk, first + done, lines, leads});
                oj_scan_leads<Fold>(leads, lines, walk.parts);
            }
        oj_each<OJ_WALKERS>(all,
                            oj_part_walker<Fold, F, false>{add, walk, first + done, lines, leads, states});
        if (cut) oj_join_parts<Fold>(walk.how, states, lines, walk.parts, to + done);
    }
}

template <class Fold, class F>
void oj_fold(const oj_walk &walk, int64_t first, int64_t count, F add, typename Fold::state *to) {
    oj_fold<Fold>(walk, first, count, add, add, to);
}

#endif
