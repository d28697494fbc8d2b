/* The parameters' gradients are sums across rows. They are taken in parts, which a last kernel adds up.
 *
 * - Rows that fit in registers, with a parameter for each element: one kernel reads x and grad.y once. Each
 *   team takes row after row and keeps its columns' sums.
 * - Channels that are planes: a first kernel sums each plane, and grad.x is made from those sums too.
 * - Otherwise one kernel sums down the columns, and another makes grad.x row by row. */
#include "cuda/norm.cuh"

namespace {

constexpr int FUSED_THREADS = 512; /* on a multiprocessor, at 128 registers each */

template <class T> struct tensors {
    const T *__restrict__ x, *__restrict__ grad_y;
    T *__restrict__ grad_x;
};

/* Turns h, the gradient of z, into grad.x, from a thread's part of the row's sums. */
template <class F, class A = typename F::A> struct row_gradient {
    oj_moments<A> moments;
    oj_pair<A> means;

    OJ_DEVICE row_gradient(const oj_team<F> &team, oj_moments<A> of, oj_pair<A> sums, bool centered)
        : moments(of) {
        sums = team.sum(sums);
        A share = 1 / (A)team.walk.length;
        means = {centered ? sums.first * share : 0, sums.second * share};
    }

    OJ_DEVICE void apply(typename F::held &h, const typename F::held &x) const {
        OJ_UNROLLED (j, F::HELD)
            h.at[j] = moments.rstd * oj_residual(h.at[j], moments.standardized(x.at[j]), means);
    }
};

/* Adds up the column sums of a block's teams, as `to[position]`. */
template <class F, class A>
OJ_DEVICE void merge_teams(const oj_walk &walk, const oj_pair<A> *columns, oj_pair<A> *to) {
    __shared__ oj_pair<A> shared[F::PACK][FUSED_THREADS];
    int size = 1 << walk.size_bits;
    if (size == (int)blockDim.x) {
        OJ_UNROLLED (pack, F::PACKS) {
            int position = (pack * size + (int)threadIdx.x) * F::PACK;
            oj_pack<oj_pair<A>, F::PACK> sums;
            OJ_UNROLLED (k, F::PACK) sums.at[k] = columns[pack * F::PACK + k];
            if (position < walk.length) *reinterpret_cast<decltype(sums) *>(to + position) = sums;
        }
        return;
    }
    OJ_UNROLLED (pack, F::PACKS) {
        OJ_UNROLLED (k, F::PACK) shared[k][threadIdx.x] = columns[pack * F::PACK + k];
        __syncthreads();
#pragma unroll 1
        for (int i = (int)threadIdx.x; i < size * F::PACK; i += (int)blockDim.x) {
            oj_pair<A> sums = {};
            for (int thread = i / F::PACK; thread < (int)blockDim.x; thread += size)
                sums = sums + shared[i % F::PACK][thread];
            if (pack * size * F::PACK + i < walk.length) to[pack * size * F::PACK + i] = sums;
        }
        __syncthreads();
    }
}

/* `parts` is [blocks, parameters]. */
template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(FUSED_THREADS)
    norm_all_gradients(oj_walk walk, int64_t rounds, oj_norm_rows<A> rows, tensors<T> t, oj_pair<A> *parts) {
    oj_pair<A> columns[F::HELD] = {};
    for (int64_t block = blockIdx.x; block < rounds; block += gridDim.x) {
        oj_team<F> team(walk, block);
        oj_chunk<F> chunk = team.chunk(0);
        oj_same_moments<A> same = {rows.saved[team.line]};
        typename F::held x = team.load(t.x, chunk), h = team.load(t.grad_y, chunk);
        OJ_UNROLLED (j, F::HELD)
            if (chunk.has(j))
                columns[j] = columns[j] + oj_pair<A>{h.at[j], h.at[j] * same.moments.standardized(x.at[j])};
        if (!t.grad_x) continue;
        rows.scale(h, team.line, chunk);
        oj_pair<A> sums = {};
        oj_project(sums, chunk, x, h, same);
        row_gradient<F>(team, same.moments, sums, rows.centered).apply(h, x);
        team.store(t.grad_x, chunk, h);
    }
    merge_teams<F>(walk, columns, parts + blockIdx.x * walk.length);
}

/* The planes' sums, as oj_project_pieces left them. Null: a team takes its row's sums itself. */
template <class A> struct plane_sums {
    const oj_pair<A> *sums;
    int64_t pieces;

    /* A thread's part of its row's sums, with the weights. */
    template <class F>
    OJ_DEVICE oj_pair<A> gather(const oj_norm_rows<A> &rows, const oj_team<F> &team) const {
        oj_pair<A> own = {};
        int64_t channels = rows.channels.divisor, first = rows.first_parameter(team.line);
#pragma unroll 1
        for (int64_t i = team.member; i < pieces * channels; i += team.size) {
            int64_t piece = i, channel = rows.channels.peel(piece);
            oj_pair<A> plane = sums[(piece * team.walk.lines + team.line) * channels + channel];
            A weight = rows.weight ? rows.weight[first + channel] : 1;
            own = own + oj_pair<A>{plane.first * weight, plane.second * weight};
        }
        return own;
    }
};

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    norm_input_gradient(oj_walk walk, oj_norm_rows<A> rows, plane_sums<A> planes, tensors<T> t) {
    oj_team<F> team(walk);
    oj_same_moments<A> same = {rows.saved[team.line]};
    typename F::held x = {}, h = {};
    auto load = [&](oj_chunk<F> chunk) {
        h = team.load(t.grad_y, chunk);
        rows.scale(h, team.line, chunk);
        x = team.load(t.x, chunk);
    };
    bool holds = !planes.sums;
    oj_pair<A> sums = holds ? oj_pair<A>{} : planes.gather(rows, team);
    for (int64_t c = 0; holds && c < walk.chunks; c++) {
        load(team.chunk(c));
        oj_project(sums, team.chunk(c), x, h, same);
    }
    row_gradient<F> gradient(team, same.moments, sums, rows.centered);
    for (int64_t c = walk.chunks - 1; c >= 0; c--, holds = false) {
        if (!holds) load(team.chunk(c));
        gradient.apply(h, x);
        team.store(t.grad_x, team.chunk(c), h);
    }
}

/* The moments along a plane, which lies in one row, or down a column, which crosses a row of each item. */
template <class F, class A = typename F::A> struct row_moments {
    const oj_moments<A> *saved;
    oj_divider channels;
    int64_t step;

    OJ_DEVICE row_moments along(int64_t line) const {
        return {saved + channels.quotient(line), channels, step};
    }
    OJ_DEVICE oj_moments<A> operator()(int64_t position) const {
        return saved[F::PACK > 1 ? 0 : position * step];
    }
};

/* `parts` is [walk.length, parameters]. */
template <class A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    norm_add_parts(oj_walk walk, const oj_pair<A> *parts, oj_parameter<A> grad_weight,
                   oj_parameter<A> grad_bias) {
    oj_team<oj_packs_of<A, 1>> team(walk);
    oj_pair<A> sums = {};
#pragma unroll 8
    for (int64_t i = team.member; i < walk.length; i += team.size)
        sums = sums + parts[i * walk.lines + team.line];
    sums = team.sum(sums);
    if (team.leads() && grad_bias) grad_bias.set(team.line, sums.first);
    if (team.leads() && grad_weight) grad_weight.set(team.line, sums.second);
}

/* Which of the three ways a call takes. */
template <class F> struct scheme {
    using single = oj_packs_of<typename F::T, 1>;

    oj_norm norm;
    int64_t parameters, parts;
    bool planar, fused, wants_parameters;
    oj_walk rows, across; /* `across`: the planes or the columns */
    oj_grid fused_grid;
    int64_t fused_rounds;

    explicit scheme(const oj_args *args) : norm(oj_norm_of(args->p)) {
        parameters = norm.groups * norm.channels;
        planar = norm.inner != 1;
        wants_parameters = args->wanted & (OJ_BIT(OJ_NORM_WEIGHT) | OJ_BIT(OJ_NORM_BIAS));
        rows = oj_walk_rows<F>(norm, planar ? OJ_CUT_FREELY : OJ_WHOLE_LINES);
        across = planar ? oj_walk_lines<F>({norm.outer * parameters, norm.inner, 1}, OJ_CUT_FREELY)
                        : oj_walk_lines<single>({1, norm.outer, parameters}, OJ_CUT_FREELY);
        fused_grid = rows.grid(FUSED_THREADS / 2);
        fused_rounds = fused_grid.blocks.x;
        int64_t resident = (int64_t)oj_gpu.multiprocessors * (FUSED_THREADS / (int)fused_grid.threads.x);
        fused_grid.blocks.x = (unsigned)oj_min(fused_rounds, resident);
        /* A team this small holds its row in one chunk. */
        fused = F::PACK > 1 && wants_parameters && !planar && norm.groups == 1 && resident > 0;
        parts = fused ? fused_grid.blocks.x : across.pieces * (planar ? norm.outer : 1);
    }
};

template <class F, class T = typename F::T, class A = typename F::A>
oj_status take_parts(const oj_args *args, const scheme<F> &s, tensors<T> t, oj_pair<A> *parts) {
    using single = typename scheme<F>::single;
    oj_norm_rows<A> rows(args, s.norm);
    if constexpr (F::PACK > 1)
        if (s.fused)
            return oj_launch(args->call, norm_all_gradients<F>, s.fused_grid, s.rows, s.fused_rounds, rows, t,
                             parts);
    if (s.planar)
        OJ_TRY(oj_launch(args->call, oj_project_pieces<F, false, row_moments<F>>, s.across.grid(), s.across,
                         t.x, t.grad_y, {rows.saved, rows.channels, 0}, parts));
    else if (s.wants_parameters)
        OJ_TRY(oj_launch(args->call, oj_project_pieces<single, false, row_moments<single>>, s.across.grid(),
                         s.across, t.x, t.grad_y, {rows.saved, rows.channels, s.norm.groups}, parts));
    if (s.norm.length == 0 || !t.grad_x) return OJ_OK;
    return oj_launch(args->call, norm_input_gradient<F>, s.rows.grid(), s.rows, rows,
                     {s.planar ? parts : nullptr, s.across.pieces}, t);
}

template <class F> oj_status backward(const oj_args *args) {
    using T = typename F::T;
    using A = typename F::A;
    scheme<F> s(args);
    tensors<T> t = {static_cast<const T *>(args->in[OJ_NORM_X]), static_cast<const T *>(args->grad_y),
                    static_cast<T *>(args->grad[OJ_NORM_X])};
    auto parts = static_cast<oj_pair<A> *>(args->workspace);
    OJ_TRY(take_parts(args, s, t, parts));
    if (!s.wants_parameters) return OJ_OK;
    oj_walk walk = oj_walk_lines<oj_packs_of<A, 1>>({1, s.parts, s.parameters}, OJ_WHOLE_LINES);
    return oj_launch(args->call, norm_add_parts<A>, walk.grid(), walk, parts,
                     oj_parameter<A>::gradient(args, OJ_NORM_WEIGHT),
                     oj_parameter<A>::gradient(args, OJ_NORM_BIAS));
}

template <class F> oj_status plan(const oj_args *args, oj_support *support) {
    scheme<F> s(args);
    support->workspace_bytes = s.parts * s.parameters * sizeof(oj_pair<typename F::A>);
    return OJ_OK;
}

} // namespace

oj_status oj_norm_backward(const oj_args *args) {
    return OJ_BY_FORMAT(oj_norm_run, backward)(args);
}

oj_status oj_norm_plan_backward(const oj_args *args, oj_support *support) {
    return OJ_BY_FORMAT(oj_norm_run, plan)(args, support);
}
