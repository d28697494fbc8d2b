/* interpolate in two kernels. The first tabulates each axis's weights. The second gathers, in
 * backward too, so there are no atomics. A thread takes one pixel of several planes, which share
 * the table's loads, and where a pixel has many terms a whole warp takes it. */
#include "cuda/common.cuh"

extern "C" {
#include "kernels/interpolate_weights.h"
}

namespace {

constexpr int X = OJ_RESIZE_X, THREADS = 256, TERMS_FOR_A_WARP = 256;
template <class T> constexpr int PLANES_OF = sizeof(T) == 2 ? 16 : 8;

/* An index of the result reads `count` indices of the source from `first` on. */
struct alignas(16) reading {
    int64_t first, count;
};

template <class I> struct run_of {
    I first, count;
    OJ_DEVICE explicit run_of(reading r) : first((I)r.first), count((I)r.count) {}
};

/* One axis. The weight between o in y and i in x is weights[origins[o] + i], in both directions. */
template <class R> struct table {
    oj_resized_axis axis;
    int64_t most, source_size;
    oj_divider size;
    reading *readings;
    int64_t *origins;
    R *weights;

    /* Of the k-th term of result index `to`, which reads from `first` on. */
    template <class I> OJ_DEVICE R weight(bool forward, I to, I first, I k) const {
        return __ldg(&weights[forward ? (int64_t)to * most + k : __ldg(&origins[first + k]) + to]);
    }
};

template <class R> struct resizer {
    table<R> axes[3];
    int64_t planes, source_pixels, result_pixels;
    bool forward;
    oj_divider per_plane; /* by result_pixels */
};

/* How many pixels of y have sources that begin (or end) at or before `bound`. */
OJ_DEVICE int64_t count_up_to(const oj_resized_axis &a, int64_t bound, bool by_end) {
    int64_t low = 0, high = a.out;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        oj_band sources = oj_resize_sources(&a, middle);
        if ((by_end ? sources.end : sources.first) <= bound)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* blockIdx.y is the axis. The indices from `out` on stand for the pixels of x. */
template <class R> __global__ void tabulate(resizer<R> z) {
    table<R> t = blockIdx.y == 0 ? z.axes[0] : blockIdx.y == 1 ? z.axes[1] : z.axes[2];
    OJ_GRID_LOOP(o, t.axis.out + (z.forward ? 0 : t.axis.in)) {
        if (o >= t.axis.out) {
            int64_t i = o - t.axis.out;
            int64_t first = count_up_to(t.axis, i, true);
            t.readings[i] = {first, count_up_to(t.axis, i, false) - first};
            continue;
        }
        oj_band sources = oj_resize_sources(&t.axis, o);
        double position = oj_resize_position(&t.axis, o),
               scale = 1 / oj_resize_weight_sum(&t.axis, position, sources);
        for (int64_t i = sources.first; i < sources.end; i++)
            t.weights[o * t.most + i - sources.first] = (R)(oj_resize_weight(&t.axis, position, i) * scale);
        if (z.forward)
            t.readings[o] = {sources.first, sources.end - sources.first};
        else
            t.origins[o] = o * t.most - sources.first;
    }
}

/* LANES threads share a pixel, and take turns along the width. I holds an offset within PLANES planes: an
 * int halves the registers, and so doubles the loads in flight. */
template <class T, int LANES, class I>
__global__ void __launch_bounds__(THREADS)
    gather(T *__restrict__ result, const T *__restrict__ source, resizer<oj_compute<T>> z) {
    using R = oj_compute<T>;
    constexpr int PLANES = PLANES_OF<T>;
    const table<R> &depth = z.axes[0], &height = z.axes[1], &width = z.axes[2];
    OJ_GRID_LOOP(lane, (z.planes + PLANES - 1) / PLANES * z.result_pixels * LANES) {
        int64_t group = lane / LANES;
        const I pixel = (I)z.per_plane.peel(group);
        I d = pixel, w = width.size.peel(d), h = height.size.peel(d);
        const int last = (int)min(z.planes - group * PLANES, (int64_t)PLANES) - 1;
        const T *from = source + group * PLANES * z.source_pixels;
        const run_of<I> layers(depth.readings[d]), rows(height.readings[h]), columns(width.readings[w]);
        R sums[PLANES] = {};
#pragma unroll 1
        for (I i = 0; i < layers.count; i++)
#pragma unroll 1
            for (I j = 0; j < rows.count; j++) {
                R outer =
                    depth.weight(z.forward, d, layers.first, i) * height.weight(z.forward, h, rows.first, j);
                I row = ((layers.first + i) * (I)height.source_size + rows.first + j) * (I)width.source_size;
#pragma unroll 1
                for (I k = (I)(lane % LANES); k < columns.count; k += LANES) {
                    T values[PLANES];
#pragma unroll
                    for (int p = 0; p < PLANES; p++)
                        values[p] = from[min(p, last) * (I)z.source_pixels + row + columns.first + k];
                    R weight = outer * width.weight(z.forward, w, columns.first, k);
#pragma unroll
                    for (int p = 0; p < PLANES; p++) sums[p] += weight * oj_to_compute(values[p]);
                }
            }
        T *to = result + group * PLANES * z.result_pixels;
#pragma unroll
        for (int p = 0; p < PLANES; p++) {
            R sum = oj_warp_reduce(sums[p], oj_plus(), LANES);
            if (p <= last && lane % LANES == 0) to[p * (I)z.result_pixels + pixel] = oj_narrow<T>(sum);
        }
    }
}

template <class R> resizer<R> carve(const oj_args *args, size_t *cursor) {
    oj_resize r = oj_resize_of(args->p);
    resizer<R> z = {{}, r.planes, 1, 1, args->call->phase == OJ_FORWARD};
    for (int axis = 0; axis < 3; axis++) {
        const oj_resized_axis &a = r.axes[axis];
        table<R> &t = z.axes[axis];
        t = {a, oj_resize_most_sources(&a), z.forward ? a.in : a.out, oj_divider(z.forward ? a.out : a.in)};
        t.readings = (reading *)oj_carve(args->workspace, cursor, t.size.divisor * sizeof(reading));
        t.origins = (int64_t *)oj_carve(args->workspace, cursor, z.forward ? 0 : a.out * sizeof(int64_t));
        t.weights = (R *)oj_carve(args->workspace, cursor, a.out * t.most * sizeof(R));
        z.source_pixels *= t.source_size;
        z.result_pixels *= t.size.divisor;
    }
    z.per_plane = oj_divider(z.result_pixels);
    return z;
}

template <class T> oj_status run(const oj_args *args) {
    constexpr int PLANES = PLANES_OF<T>;
    size_t cursor = 0;
    auto z = carve<oj_compute<T>>(args, &cursor);
    int64_t longest = 0, pixels = oj_ceil_div(z.planes, PLANES) * z.result_pixels;
    for (const auto &t : z.axes) longest = oj_max(longest, t.axis.out + (z.forward ? 0 : t.axis.in));
    oj_grid tables = oj_grid_for(longest, 64);
    tables.blocks.y = 3;
    OJ_TRY(oj_launch(args->call, tabulate<oj_compute<T>>, tables, z));
    bool many_terms = oj_flops(args->p) / 2 >= (double)TERMS_FOR_A_WARP * z.planes * z.result_pixels;
    bool vast = oj_max(z.source_pixels, z.result_pixels) > INT32_MAX / PLANES;
    auto kernel = many_terms ? gather<T, OJ_WARP, int64_t> : vast ? gather<T, 1, int64_t> : gather<T, 1, int>;
    return oj_launch(args->call, kernel, oj_grid_for(many_terms ? pixels * OJ_WARP : pixels, THREADS),
                     (T *)(z.forward ? args->out[0] : args->grad[X]),
                     (const T *)(z.forward ? args->in[X] : args->grad_y), z);
}

oj_status plan(const oj_args *args, oj_support *support) {
    if (oj_count(&args->p->out[0]) > 0) carve<double>(args, &support->workspace_bytes);
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_interpolate[] = {
    {"interpolate", OJ_STORED_TYPES(run), OJ_STORED_TYPES(run), plan, OJ_AS_STORED},
    {},
};
