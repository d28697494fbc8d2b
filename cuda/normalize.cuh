/* What the norms share: a line's statistics from one pass over memory, and the sums of backward.
 * z stands for (x - mean) rstd, and rstd for 1 / sqrt(variance + eps). */
#ifndef OJ_CUDA_NORMALIZE_CUH
#define OJ_CUDA_NORMALIZE_CUH

#include "cuda/team.cuh"

extern "C" {
#include "ops/norm.h"
}

/* A parameter, a running statistic or the gradient of one: in the call's dtype, or in A beside a half type.
 * It may be absent. */
template <class A> struct oj_parameter {
    void *data;
    oj_dtype dtype;

    static oj_parameter input(const oj_args *args, int i) {
        return {(void *)args->in[i], args->p->in[i].dtype};
    }
    static oj_parameter gradient(const oj_args *args, int i) { return {args->grad[i], args->p->in[i].dtype}; }
    static oj_parameter output(const oj_args *args, int i) { return {args->out[i], args->p->out[i].dtype}; }

    __host__ __device__ explicit operator bool() const { return data != nullptr; }
    OJ_DEVICE A operator[](int64_t i) const { return oj_load_any<A>(data, dtype, i); }
    OJ_DEVICE void set(int64_t i, A value) const { oj_store_any(data, dtype, i, value); }

    /* What `read` makes of a pointer to its elements, in a call whose stored type is T. */
    template <class T, class Read> OJ_DEVICE auto in_call_of(Read read) const {
        if constexpr (oj_is_half_type<T>)
            if (dtype != OJ_F32) return read(static_cast<const T *>(data));
        return read(static_cast<const A *>(data));
    }
};

/* Saved by forward. */
template <class A> struct alignas(2 * sizeof(A)) oj_moments {
    A mean, rstd;

    OJ_DEVICE A standardized(A x) const { return (x - mean) * rstd; }
};

/* Sums of x - center and of its square. A center near the mean keeps the squares from cancelling, and the
 * sums can be moved to another center without going back to x. */
template <class A> struct alignas(16) oj_tally {
    A count, center, plain, squares;

    OJ_DEVICE oj_tally around(A other) const {
        A shift = center - other;
        return {count, other, plain + count * shift, squares + shift * (2 * plain + count * shift)};
    }

    OJ_DEVICE void add(const oj_tally &more) {
        oj_tally moved = more.around(count > 0 ? center : more.center);
        *this = {count + more.count, moved.center, plain + moved.plain, squares + moved.squares};
    }

    /* For a tally around the mean. */
    OJ_DEVICE A variance() const { return squares < 0 ? 0 : squares / count; }
    OJ_DEVICE oj_moments<A> moments(A eps) const { return {center, rsqrt(variance() + eps)}; }
};

/* The team's tally around its mean, or around 0 unless `centered`. */
template <class F, bool RUNS, class A>
OJ_DEVICE oj_tally<A> oj_team_tally(const oj_team<F, RUNS> &team, oj_tally<A> own, A count, bool centered) {
    if (!centered) return {count, 0, 0, team.sum(own.squares)};
    own = own.around(team.sum(own.count * own.center + own.plain) / count);
    oj_pair<A> sums = team.sum(oj_pair<A>{own.plain, own.squares});
    return {count, own.center, sums.first, sums.second};
}

/* Of the team's piece. A thread's center is the mean of its first chunk. `held` is left with the last. */
template <class F, bool RUNS, class T = typename F::T, class A = typename F::A>
OJ_DEVICE oj_tally<A> oj_measure(const oj_team<F, RUNS> &team, const T *x, bool centered,
                                 typename F::held &held) {
    const oj_walk &walk = team.walk;
    oj_tally<A> own = {};
    for (int64_t c = 0; c < walk.chunks; c++) {
        oj_chunk<F> chunk = team.chunk(c);
        held = team.load(x, chunk);
        A sum = 0, count = 0;
        OJ_UNROLLED (j, F::HELD) {
            sum += held.at[j];
            if (chunk.has(j)) count += 1;
        }
        if (c == 0 && centered && count > 0) own.center = sum / count;
        own.count += count;
        OJ_UNROLLED (j, F::HELD) {
            A deviation = chunk.has(j) ? held.at[j] - own.center : 0;
            if (centered) own.plain += deviation;
            own.squares += deviation * deviation;
        }
    }
    int64_t span = walk.chunks * team.size * F::HELD, left = walk.length - team.piece * span;
    return oj_team_tally(team, own, (A)(left < span ? left : span), centered);
}

/* The first of two kernels where lines are cut. `tallies` is [pieces, lines]. */
template <class F, bool RUNS, class T = typename F::T, class A = typename F::A>
__global__ void oj_measure_pieces(oj_walk walk, const T *__restrict__ x, bool centered,
                                  oj_tally<A> *tallies) {
    oj_team<F, RUNS> team(walk);
    typename F::held held;
    oj_tally<A> tally = oj_measure(team, x, centered, held);
    if (team.leads()) tallies[team.piece * walk.lines + team.line] = tally;
}

/* Of the team's whole line. Where that is one piece, `held` is left with the last chunk. */
template <class F, bool RUNS, class T = typename F::T, class A = typename F::A>
OJ_DEVICE oj_tally<A> oj_line_tally(const oj_team<F, RUNS> &team, const T *x, bool centered,
                                    const oj_tally<A> *tallies, typename F::held &held) {
    const oj_walk &walk = team.walk;
    if (walk.pieces == 1) return oj_measure(team, x, centered, held);
    oj_tally<A> own = {};
    for (int64_t piece = team.member; piece < walk.pieces; piece += team.size)
        own.add(tallies[piece * walk.lines + team.line]);
    return oj_team_tally(team, own, (A)walk.length, centered);
}

/* Adds a chunk to a thread's sums of h and of h z. `moments_at` gives those of a value, by its number. */
template <class F, class A, class M>
OJ_DEVICE void oj_project(oj_pair<A> &sums, oj_chunk<F> chunk, const typename F::held &x,
                          const typename F::held &h, M moments_at) {
    OJ_UNROLLED (j, F::HELD)
        if (chunk.has(j)) sums = sums + oj_pair<A>{h.at[j], h.at[j] * moments_at(j).standardized(x.at[j])};
}

/* Those sums with h = grad.y, as [pieces, lines]. `source.along(line)(position)` gives the moments. */
template <class F, bool RUNS, class Source, class T = typename F::T, class A = typename F::A>
__global__ void oj_project_pieces(oj_walk walk, const T *__restrict__ x, const T *__restrict__ grad_y,
                                  Source source, oj_pair<A> *__restrict__ projections) {
    oj_team<F, RUNS> team(walk);
    auto moments_at = source.along(team.line);
    oj_pair<A> sums = {};
    for (int64_t c = 0; c < walk.chunks; c++) {
        oj_chunk<F> chunk = team.chunk(c);
        oj_project(sums, chunk, team.load(x, chunk), team.load(grad_y, chunk),
                   [&](int j) { return moments_at(chunk.first + chunk.offset(j)); });
    }
    sums = team.sum(sums);
    if (team.leads()) projections[team.piece * walk.lines + team.line] = sums;
}

/* A Source's `along` where a whole line has the same moments. */
template <class A> struct oj_same_moments {
    oj_moments<A> moments;
    OJ_DEVICE oj_moments<A> operator()(int64_t) const { return moments; }
};

/* grad.x / rstd = h - mean(h) - z mean(h z), where h is the gradient of z. */
template <class A> OJ_DEVICE A oj_residual(A h, A z, oj_pair<A> means) {
    return h - means.first - z * means.second;
}

#endif
