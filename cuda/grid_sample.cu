/* grid_sample. Forward gives a thread one sample in a run of channels. Backward gives a sample one
 * lane for each tap along the width: those taps are neighbours in memory, so their atomic additions
 * reach the L2 cache as one request, and such requests are what limits the kernel. */
#include "cuda/common.cuh"

extern "C" {
#include "ops/grid_sample.h"
}

namespace {

constexpr int X = OJ_SAMPLER_X, GRID = OJ_SAMPLER_GRID, THREADS = 256;

struct sampler : oj_sampler {
    oj_divider per_item;
};

template <class R> struct tap {
    int64_t offset;
    R weight, slope; /* the slope is the weight's, by the coordinate */
    bool inside;
};

/* A position along one axis, as its cell and the fraction of that. */
template <class R> struct position { R cell, fraction, scale; };

/* NaN becomes `low`. */
template <class R> OJ_DEVICE R clamp(R v, R low, R high) {
    return v > low ? (v < high ? v : high) : low;
}

template <class R> OJ_DEVICE R reflect(R p, R size, bool align_corners, R &scale) {
    R low = align_corners ? 0 : R(-0.5), span = size - 1 - 2 * low, distance = fabs(p - low);
    if (span == 0) return 0;
    if (distance > 2 * span) distance -= floor(distance / (2 * span)) * (2 * span);
    if ((distance > span) != (p < low)) scale = -scale;
    return (distance > span ? 2 * span - distance : distance) + low;
}

template <int TAPS, class R> OJ_DEVICE position<R> locate(const sampler &s, int axis, R g) {
    R size = (R)s.size[axis], scale = (s.align_corners ? size - 1 : size) / 2, p = g * scale + (size - 1) / 2;
    if (s.padding == OJ_BEYOND_REFLECTION) p = reflect(p, size, s.align_corners, scale);
    bool clips = s.padding != OJ_BEYOND_ZEROS && TAPS < 4;
    if (clips && !(p > 0 && p < size - 1)) scale = 0;
    p = clips ? clamp<R>(p, 0, size - 1) : clamp<R>(p, -3, size + 2);
    R cell = TAPS == 1 ? rint(p) : floor(p);
    return {cell, p - cell, scale};
}

/* Tap number k of TAPS along an axis. */
template <int TAPS, class R> OJ_DEVICE tap<R> tap_at(const sampler &s, int axis, position<R> p, int k) {
    constexpr R A = -0.75;
    R pixel = p.cell + (R)(TAPS == 4 ? k - 1 : k), weight = 1, slope = 0;
    /* The upper taps are the lower ones of the mirrored fraction. */
    R t = 2 * k < TAPS ? p.fraction : 1 - p.fraction, r = 2 * k < TAPS ? 1 - p.fraction : p.fraction;
    if (TAPS == 2) {
        weight = r;
        slope = -1;
    } else if (TAPS == 4) {
        bool outer = k == 0 || k == 3;
        weight = outer ? A * t * r * r : ((A + 2) * t - (A + 3)) * t * t + 1;
        slope = outer ? A * r * (1 - 3 * t) : (3 * (A + 2) * t - 2 * (A + 3)) * t;
        R ignored = 0;
        if (s.padding == OJ_BEYOND_REFLECTION)
            pixel = reflect(pixel, (R)s.size[axis], s.align_corners, ignored);
    }
    int64_t index = (int64_t)pixel, last = s.size[axis] - 1,
            nearest = index < 0      ? 0
                      : index > last ? last
                                     : index;
    return {nearest * s.stride[axis], weight, (2 * k < TAPS ? slope : -slope) * p.scale,
            s.padding != OJ_BEYOND_ZEROS || index == nearest};
}

/* The taps of one sample across height and depth: its rows. */
template <class R, int AXES, int TAPS> struct rows {
    static constexpr int COUNT = AXES == 3 ? TAPS * TAPS : TAPS;
    tap<R> at[COUNT];
    R depth_slope[COUNT];

    template <class T> OJ_DEVICE rows(const sampler &s, const T *coordinates) {
        position<R> h = locate<TAPS>(s, 1, oj_to_compute(coordinates[1])), d = {};
        if (AXES == 3) d = locate<TAPS>(s, 2, oj_to_compute(coordinates[AXES - 1]));
#pragma unroll
        for (int j = 0; j < COUNT; j++) {
            tap<R> row = tap_at<TAPS>(s, 1, h, j % TAPS);
            tap<R> layer = AXES == 3 ? tap_at<TAPS>(s, 2, d, j / TAPS) : tap<R>{0, 1, 0, true};
            at[j] = {row.offset + layer.offset, row.weight * layer.weight, row.slope * layer.weight,
                     row.inside && layer.inside};
            depth_slope[j] = row.weight * layer.slope;
        }
    }
};

/* blockIdx.y picks a run of `run` channels. */
template <class T, int AXES, int TAPS>
__global__ void __launch_bounds__(THREADS)
    sample(T *__restrict__ y, const T *__restrict__ x, const T *__restrict__ grid, sampler s, int64_t run) {
    using R = oj_compute<T>;
    int64_t first = blockIdx.y * run, count = s.channels - first < run ? s.channels - first : run;
    OJ_GRID_LOOP(i, s.batch * s.samples) {
        int64_t item = i, place = s.per_item.peel(item), plane = item * s.channels + first;
        rows<R, AXES, TAPS> down(s, grid + i * AXES);
        position<R> w = locate<TAPS>(s, 0, oj_to_compute(grid[i * AXES]));
        tap<R> across[TAPS];
#pragma unroll
        for (int k = 0; k < TAPS; k++) across[k] = tap_at<TAPS>(s, 0, w, k);
        const T *from = x + plane * s.pixels;
        T *to = y + plane * s.samples + place;
#pragma unroll 2
        for (int64_t c = 0; c < count; c++, from += s.pixels, to += s.samples) {
            R sum = 0;
#pragma unroll
            for (const tap<R> &row : down.at) {
                R along = 0;
#pragma unroll
                for (const tap<R> &column : across)
                    along +=
                        column.weight *
                        (row.inside && column.inside ? oj_to_compute(from[row.offset + column.offset]) : 0);
                sum += row.weight * along;
            }
            *to = oj_narrow<T>(sum);
        }
    }
}

/* One lane's work in backward: a column of taps in every channel. Adds to `slopes` if x is given. */
template <class T, int AXES, int TAPS, class R>
OJ_DEVICE void spread_column(const sampler &s, const T *coordinates, int k, const T *__restrict__ upstream,
                             const T *__restrict__ x, R *__restrict__ grad_x, int64_t start, R *slopes) {
    rows<R, AXES, TAPS> down(s, coordinates);
    tap<R> column = tap_at<TAPS>(s, 0, locate<TAPS>(s, 0, oj_to_compute(coordinates[0])), k);
    if (!column.inside) return;
    start += column.offset;
    for (int64_t c = 0; c < s.channels; c++, start += s.pixels, upstream += s.samples) {
        R g = oj_to_compute(*upstream), along[3] = {};
#pragma unroll
        for (int j = 0; j < down.COUNT; j++) {
            R pixel = x && down.at[j].inside ? oj_to_compute(x[start + down.at[j].offset]) : 0;
            along[0] += down.at[j].weight * pixel;
            along[1] += down.at[j].slope * pixel;
            along[2] += down.depth_slope[j] * pixel;
        }
#pragma unroll
        for (const tap<R> &row : down.at)
            if (grad_x && row.inside)
                atomicAdd(&grad_x[start + row.offset], g * (column.weight * row.weight));
#pragma unroll
        for (int axis = 0; axis < AXES && x; axis++)
            slopes[axis] += g * ((axis == 0 ? column.slope : column.weight) * along[axis]);
    }
}

/* Either gradient may be null. */
template <class T, int AXES, int TAPS>
__global__ void __launch_bounds__(THREADS)
    spread(oj_compute<T> *grad_x, T *grad_grid, const T *upstream, const T *x, const T *grid, sampler s) {
    int64_t count = s.batch * s.samples;
    /* Whole warps take each turn, for the shuffles. */
    OJ_GRID_LOOP(lane, (count * TAPS + OJ_WARP - 1) / OJ_WARP * OJ_WARP) {
        int64_t i = lane / TAPS, item = i, place = s.per_item.peel(item), plane = item * s.channels;
        oj_compute<T> slopes[AXES] = {};
        if (i < count)
            spread_column<T, AXES, TAPS>(
                s, grid + i * AXES, (int)(lane % TAPS), upstream + plane * s.samples + place,
                TAPS > 1 && grad_grid ? x : nullptr, grad_x, plane * s.pixels, slopes);
        if (!grad_grid) continue;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            auto total = oj_warp_reduce(slopes[axis], oj_plus(), TAPS);
            if (i < count && lane % TAPS == axis % TAPS) grad_grid[i * AXES + axis] = oj_narrow<T>(total);
        }
    }
}

template <class T, int AXES, int TAPS> oj_status launch(const oj_args *args, const sampler &s) {
    const T *x = (const T *)args->in[X], *grid = (const T *)args->in[GRID];
    int64_t count = s.batch * s.samples;
    if (args->call->phase == OJ_BACKWARD) {
        auto *grad_x = (oj_compute<T> *)args->grad[X];
        if (grad_x) OJ_TRY(oj_cuda_zero(args, grad_x, oj_count(&args->p->in[X]) * sizeof *grad_x));
        return oj_launch(args->call, spread<T, AXES, TAPS>, oj_grid_for(count * TAPS, THREADS), grad_x,
                         (T *)args->grad[GRID], (const T *)args->grad_y, x, grid, s);
    }
    /* The channels are cut into runs only as far as it takes to fill the GPU. */
    oj_grid shape = oj_grid_for(count, THREADS);
    int64_t run = oj_ceil_div(s.channels, oj_ceil_div(16 * oj_gpu.multiprocessors, shape.blocks.x));
    shape.blocks.y = (unsigned)oj_ceil_div(s.channels, run);
    return oj_launch(args->call, sample<T, AXES, TAPS>, shape, (T *)args->out[0], x, grid, s, run);
}

template <class T> oj_status run(const oj_args *args) {
    oj_sampler geometry = oj_sampler_of(args->p);
    sampler s = {geometry, oj_divider(geometry.samples)};
    if (s.mode == OJ_SAMPLE_CUBIC) return launch<T, 2, 4>(args, s);
    if (s.mode == OJ_SAMPLE_LINEAR) return s.axes == 2 ? launch<T, 2, 2>(args, s) : launch<T, 3, 2>(args, s);
    return s.axes == 2 ? launch<T, 2, 1>(args, s) : launch<T, 3, 1>(args, s);
}

oj_status plan(const oj_args *args, oj_support *support) {
    support->uses_atomics = args->call->phase == OJ_BACKWARD && (args->wanted & OJ_BIT(X));
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_grid_sample[] = {
    {"grid_sample", OJ_STORED_TYPES(run), OJ_STORED_TYPES(run), plan, OJ_AS_STORED, 0, OJ_BIT(X)},
    {},
};
