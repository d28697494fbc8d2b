/* affine_grid. A team of up to a warp takes a share of one batch item's points. In backward it sums
 * them into a matrix, and where an item has several shares a second kernel adds those in a fixed order. */
#include "cuda/common.cuh"

extern "C" {
#include "ops/affine_grid.h"
}

namespace {

constexpr int THETA = OJ_AFFINE_THETA, POINTS_PER_LANE = 4, LEAST_SHARE = POINTS_PER_LANE * OJ_WARP;

/* Pixel i of an axis has the coordinate (i - centre) * step. */
template <class R> struct lattice {
    int64_t batch, points, share;
    int team_bits = 0; /* a team has 2^team_bits lanes */
    oj_divider shares, size[3];
    R centre[3], step[3];

    explicit lattice(const oj_affine &a) : batch(a.batch), points(a.points) {
        int64_t enough = oj_ceil_div(64 * oj_gpu.multiprocessors, oj_max(batch, 1));
        while ((1 << team_bits) < OJ_WARP && (POINTS_PER_LANE << team_bits) < points) team_bits++;
        share = oj_ceil_div(oj_max(points, 1), enough * LEAST_SHARE) * LEAST_SHARE;
        shares = oj_divider(oj_ceil_div(points, share));
        for (int axis = 0; axis < 3; axis++) {
            double n = (double)a.size[axis];
            size[axis] = oj_divider(a.size[axis]);
            centre[axis] = (R)((n - 1) / 2);
            step[axis] = n > 1 ? (R)(2 / (a.align_corners ? n - 1 : n)) : 0;
        }
    }

    __host__ __device__ int64_t tasks() const { return batch * shares.divisor; }

    /* Whole warps, for the shuffles. */
    __host__ __device__ int64_t lanes() const {
        return ((tasks() << team_bits) + OJ_WARP - 1) / OJ_WARP * OJ_WARP;
    }

    /* Calls visit(point of the whole batch, homogeneous coordinates) for a lane's part of its task. */
    template <int AXES, class F> OJ_DEVICE void for_points(int64_t lane, F visit) const {
        int64_t item = lane >> team_bits, begin = shares.peel(item) * share, team = 1 << team_bits;
        int64_t end = item >= batch ? 0 : begin + share < points ? begin + share : points;
#pragma unroll 4
        for (int64_t point = begin + (lane & (team - 1)); point < end; point += team) {
            R at[AXES + 1];
            int64_t rest = point;
#pragma unroll
            for (int axis = 0; axis < AXES; axis++)
                at[axis] = ((R)(axis < AXES - 1 ? size[axis].peel(rest) : rest) - centre[axis]) * step[axis];
            at[AXES] = 1;
            visit(item * points + point, at);
        }
    }
};

template <class R, int AXES> struct matrix {
    static constexpr int ENTRIES = AXES * (AXES + 1);
    R at[ENTRIES];

    OJ_DEVICE matrix operator+(matrix other) const {
#pragma unroll
        for (int i = 0; i < ENTRIES; i++) other.at[i] += at[i];
        return other;
    }
};

template <class R, int AXES>
__global__ void generate(R *__restrict__ y, const R *__restrict__ theta, lattice<R> l) {
    OJ_GRID_LOOP(lane, l.tasks() << l.team_bits) {
        matrix<R, AXES> m =
            reinterpret_cast<const matrix<R, AXES> *>(theta)[l.shares.quotient(lane >> l.team_bits)];
        l.template for_points<AXES>(lane, [&](int64_t point, const R *at) {
            oj_pack<R, 2 *AXES - 2> result = {};
#pragma unroll
            for (int i = 0; i < m.ENTRIES; i++) result.at[i / (AXES + 1)] += m.at[i] * at[i % (AXES + 1)];
            oj_store_some<2 * AXES - 2>(y + point * AXES, AXES, result);
        });
    }
}

template <class R, int AXES>
__global__ void sum_points(matrix<R, AXES> *__restrict__ sums, const R *__restrict__ upstream, lattice<R> l) {
    OJ_GRID_LOOP(lane, l.lanes()) {
        matrix<R, AXES> m = {};
        l.template for_points<AXES>(lane, [&](int64_t point, const R *at) {
#pragma unroll
            for (int i = 0; i < m.ENTRIES; i++)
                m.at[i] += upstream[point * AXES + i / (AXES + 1)] * at[i % (AXES + 1)];
        });
        m = oj_warp_reduce(m, oj_plus(), 1 << l.team_bits);
        int64_t task = lane >> l.team_bits;
        if (task < l.tasks() && lane == task << l.team_bits) sums[task] = m;
    }
}

/* A warp for each entry of the gradient. */
template <class R>
__global__ void sum_shares(R *grad, const R *sums, int64_t batch, int64_t shares, int entries) {
    OJ_GRID_LOOP(lane, batch * entries * OJ_WARP) {
        int64_t i = lane / OJ_WARP;
        R sum = 0;
        for (int64_t share = lane % OJ_WARP; share < shares; share += OJ_WARP)
            sum += sums[(i / entries * shares + share) * entries + i % entries];
        sum = oj_warp_reduce(sum, oj_plus());
        if (lane % OJ_WARP == 0) grad[i] = sum;
    }
}

template <class R, int AXES> oj_status launch(const oj_args *args, const lattice<R> &l) {
    oj_grid shape = oj_grid_for(l.lanes());
    if (args->call->phase == OJ_FORWARD)
        return oj_launch(args->call, generate<R, AXES>, shape, (R *)args->out[0], (const R *)args->in[THETA],
                         l);
    void *sums = l.shares.divisor == 1 ? args->grad[THETA] : args->workspace;
    OJ_TRY(oj_launch(args->call, sum_points<R, AXES>, shape, (matrix<R, AXES> *)sums, (const R *)args->grad_y,
                     l));
    if (l.shares.divisor == 1) return OJ_OK;
    constexpr int entries = matrix<R, AXES>::ENTRIES;
    return oj_launch(args->call, sum_shares<R>, oj_grid_for(l.batch * entries * OJ_WARP),
                     (R *)args->grad[THETA], (const R *)sums, l.batch, l.shares.divisor, entries);
}

template <class R> oj_status run(const oj_args *args) {
    oj_affine a = oj_affine_of(args->p);
    return a.axes == 2 ? launch<R, 2>(args, lattice<R>(a)) : launch<R, 3>(args, lattice<R>(a));
}

oj_status plan(const oj_args *args, oj_support *support) {
    lattice<double> l(oj_affine_of(args->p));
    if (args->call->phase == OJ_BACKWARD && l.shares.divisor > 1)
        support->workspace_bytes = l.tasks() * sizeof(matrix<double, 3>);
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_affine_grid[] = {
    {"affine_grid", OJ_WIDENED_TYPES(run), OJ_WIDENED_TYPES(run), plan},
    {},
};
