/* Convolutions and their transposes on tensor cores, as implicit products with a batch for each group. The
 * tensors are read with their channels last, so that under each tap a window has whole chunks:
 *
 *     response [images * positions, filters] = the image's windows    x weight [filters, taps * channels]'
 *     image    [images * pixels, channels]   = the response's windows x weight [channels, taps * filters]'
 *     weight   [taps * channels, filters]    = the image's windows'   x response [images * positions,
 * filters]
 *
 * The second is one product for each comb. */
#include "cuda/conv.cuh"
#include "cuda/tensor/entry.cuh"
#include "cuda/tensor/gemm.cuh"

#include <initializer_list>

namespace {

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS, AXES = OJ_CONV_AXES };

/* Here the axes count from the innermost. */
struct grid {
    oj_ticks axes[AXES];

    int64_t count() const { return axes[0].count * axes[1].count * axes[2].count; }
};

template <class F> grid grid_of(const oj_conv &c, F ticks) {
    return {ticks(c.w), ticks(c.h), ticks(c.d)};
}

grid all_pixels(const oj_conv &c) {
    return grid_of(c, [](const oj_conv_axis &a) { return oj_ticks{a.image, 0, 1}; });
}

grid all_positions(const oj_conv &c) {
    return grid_of(c, [](const oj_conv_axis &a) { return oj_ticks{a.response, 0, 1}; });
}

grid all_taps(const oj_conv &c) {
    return grid_of(c, [](const oj_conv_axis &a) { return oj_ticks{a.taps, 0, 1}; });
}

/* An operand with a row for each window, and the chunks of all channels under one tap after another. */
struct windows {
    /* Those of a window and of a tap add up. The offset counts chunks, and wraps where it is outside. */
    struct place {
        uint32_t offset;
        int at[AXES];
    };
    using Row = place;
    using Chunk = place;

    struct lattice {
        oj_divider counts[AXES];
        int first[AXES], step[AXES];

        explicit lattice(const grid &g) {
            for (int axis = 0; axis < AXES; axis++) {
                counts[axis] = oj_divider(g.axes[axis].count);
                first[axis] = (int)g.axes[axis].first;
                step[axis] = (int)g.axes[axis].step;
            }
        }
    };

    const char *data;
    int64_t group_stride;
    lattice starts, taps;
    oj_divider channel_chunks;
    uint32_t sizes[AXES], strides[AXES + 1];
    int rows, chunks;

    windows(const oj_dense &planes, const grid &plane, int64_t images, const grid &of_starts,
            const grid &of_taps)
        : data(planes.data), group_stride(planes.batches.strides[0]), starts(of_starts), taps(of_taps),
          channel_chunks(planes.chunks), strides{(uint32_t)(planes.row_stride / OJ_CHUNK)},
          rows((int)(images * of_starts.count())), chunks((int)(of_taps.count() * planes.chunks)) {
        for (int axis = 0; axis < AXES; axis++) {
            sizes[axis] = (uint32_t)plane.axes[axis].count;
            strides[axis + 1] = strides[axis] * sizes[axis];
        }
    }

    OJ_DEVICE place locate(const lattice &l, int i, uint32_t offset, bool present) const {
        place p;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            p.at[axis] = l.first[axis] + l.counts[axis].peel(i) * l.step[axis];
            offset += p.at[axis] * strides[axis];
        }
        p.offset = offset + i * strides[AXES];
        if (!present) p.at[0] = -2 * OJ_MOST_TENSOR_SIZE;
        return p;
    }

    OJ_DEVICE const char *matrix(int group) const {
        return data + group * group_stride;
    }
    OJ_DEVICE Row row(const char *, int i) const {
        return locate(starts, i, 0, i < rows);
    }

    OJ_DEVICE Chunk chunk(int j) const {
        int tap = j, within = channel_chunks.peel(tap);
        return locate(taps, tap, within, j < chunks);
    }

    OJ_DEVICE bool find(const char *start, const place &a, const place &b, const char *&address) const {
        address = start + (uint64_t)(a.offset + b.offset) * OJ_CHUNK;
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) inside &= (uint32_t)(a.at[axis] + b.at[axis]) < sizes[axis];
        return inside;
    }
};

/* The strides of a tensor [outer, channels, ...], from its first element. */
struct layout {
    char *data;
    oj_dtype dtype;
    int64_t outer = 0, channel = 0, spatial[AXES] = {};

    layout(const oj_conv &c, const DLTensor *t, const void *elements)
        : data((char *)elements), dtype(oj_tensor_dtype(t)) {
        const int64_t *last = t->strides + t->ndim - 1;
        for (int axis = 0; axis < c.axes; axis++) spatial[axis] = last[-axis];
        channel = last[-c.axes];
        if (t->ndim > c.axes + 1) outer = t->strides[0];
    }

    /* Adds the axes of some of its places to a walk, and returns the address of the first. */
    char *walk(const grid &places, oj_line_walk &to) const {
        int64_t first = 0;
        for (int axis = 0; axis < AXES; axis++) {
            to.add(places.axes[axis].count, places.axes[axis].step * spatial[axis]);
            first += places.axes[axis].first * spatial[axis];
        }
        return data ? data + first * (int64_t)oj_dtypes[dtype].bytes : nullptr;
    }
};

template <class T> struct convolution {
    oj_steps *steps;
    const oj_args *args;
    oj_conv c;

    /* An image or a response, with a row for each place. */
    oj_status planes_of(const layout &tensor, const grid &plane, int64_t channels, oj_dense *planes) const {
        oj_source source = {nullptr, tensor.dtype, {}, {}, channels, tensor.channel};
        source.data = tensor.walk(plane, source.rows);
        source.rows.add(c.batch, tensor.outer);
        source.batches.add(c.groups, channels * tensor.channel);
        OJ_TRY(oj_operand_of(steps, source, planes));
        bool fits = planes->row_stride >= 0 && planes->row_stride / OJ_CHUNK * planes->rows <= UINT32_MAX;
        return fits ? OJ_OK : OJ_DECLINED;
    }

    /* The weight under some taps, with a row for each filter, or with `by_channel` for each channel. */
    oj_status weights_of(const grid &taps, bool by_channel, oj_dense *weights) const {
        layout w(c, args->call->inputs[WEIGHT], args->in[WEIGHT]);
        int64_t lines = by_channel ? c.channels : c.filters;
        oj_source source = {
            nullptr, w.dtype, {}, {}, by_channel ? c.filters : c.channels, by_channel ? w.outer : w.channel};
        source.data = w.walk(taps, source.rows);
        source.rows.add(lines, by_channel ? w.channel : w.outer);
        source.batches.add(c.groups, c.filters * w.outer);
        OJ_TRY(oj_pack_operand(steps, source, weights));
        *weights = {weights->data, weights->batches, weights->row_stride * taps.count(), (int)lines,
                    (int)(weights->chunks * taps.count())};
        return OJ_OK;
    }

    oj_target target_of(const layout &tensor, const grid &places, int64_t channels) const {
        oj_target to = {nullptr, tensor.dtype};
        to.by_columns = tensor.channel != 1 || channels == 1;
        oj_line_walk &rows = to.by_columns ? to.along : to.lines;
        to.data = tensor.walk(places, rows);
        rows.add(c.batch, tensor.outer);
        (to.by_columns ? to.lines : to.along).add(channels, tensor.channel);
        to.batches.add(c.groups, channels * tensor.channel);
        if (args->call->phase == OJ_FORWARD && args->p->in[BIAS].present) {
            int64_t stride = args->call->inputs[BIAS]->strides[0];
            to.bias = args->in[BIAS];
            to.bias_dtype = tensor.dtype;
            to.bias_batch = channels * stride;
            (to.by_columns ? to.bias_line : to.bias_along) = stride;
        }
        return to;
    }

    template <bool ALONG>
    oj_status multiply(oj_product_size size, const windows &a, const oj_dense &b, const oj_target &to) const {
        oj_factor<windows, ALONG> left = {a};
        oj_factor<oj_dense, ALONG> right = {b};
        return size.columns <= 64 ? oj_tensor_multiply<T, 64>(steps, size, left, right, to)
                                  : oj_tensor_multiply<T, 128>(steps, size, left, right, to);
    }

    oj_status slide(const windows &from, const grid &taps, bool to_image, const oj_target &to) const {
        size_t used = steps->used;
        oj_dense weights;
        OJ_TRY(weights_of(taps, to_image, &weights));
        int64_t depth = taps.count() * from.channel_chunks.divisor * oj_lanes<T>;
        OJ_TRY(multiply<true>({c.groups, (to.by_columns ? to.along : to.lines).count, weights.rows, depth},
                              from, weights, to));
        steps->used = used;
        return OJ_OK;
    }

    windows windows_of(const oj_dense &image) const {
        return {image, all_pixels(c), c.batch, grid_of(c, oj_window_starts), grid_of(c, oj_tap_places)};
    }

    oj_status to_response(const oj_dense &image, const layout &response) const {
        return slide(windows_of(image), all_taps(c), false, target_of(response, all_positions(c), c.filters));
    }

    oj_status to_image(const oj_dense &response, const layout &image) const {
        return oj_each_comb(c, [&](const oj_comb &d, const oj_comb &h, const oj_comb &w) {
            windows from(response, all_positions(c), c.batch, {w.starts, h.starts, d.starts},
                         {w.shifts, h.shifts, d.shifts});
            return slide(from, {w.taps, h.taps, d.taps}, true,
                         target_of(image, {w.pixels, h.pixels, d.pixels}, c.channels));
        });
    }

    oj_status to_filter(const oj_dense &image, const oj_dense &response) const {
        layout w(c, args->call->grad_inputs[WEIGHT], args->grad[WEIGHT]);
        oj_target to = {w.data, w.dtype};
        to.by_columns = true;
        to.batches.add(c.groups, c.filters * w.outer);
        to.lines.add(c.filters, w.outer);
        to.along.add(c.channels, w.channel);
        w.walk(all_taps(c), to.along);
        to.period = oj_divider(image.chunks * oj_lanes<T>);
        to.used = (int)c.channels;
        return multiply<false>({c.groups, c.taps * to.period.divisor, c.filters, response.rows},
                               windows_of(image), response, to);
    }

    /* x or y, or the gradient of one. */
    oj_status side_of(const layout &tensor, bool is_image, oj_dense *planes) const {
        return is_image ? planes_of(tensor, all_pixels(c), c.channels, planes)
                        : planes_of(tensor, all_positions(c), c.filters, planes);
    }

    oj_status run() const {
        const oj_call *call = args->call;
        bool forward = call->phase == OJ_FORWARD, to_weight = oj_fills_gradient(args, WEIGHT),
             to_x = oj_fills_gradient(args, X);
        oj_dense x, upstream;
        if (forward || to_weight) OJ_TRY(side_of({c, call->inputs[X], args->in[X]}, !c.transposed, &x));
        if (forward) {
            layout y(c, call->outputs[0], args->out[0]);
            return c.transposed ? to_image(x, y) : to_response(x, y);
        }
        if (to_weight || to_x)
            OJ_TRY(side_of({c, call->grad_outputs[0], args->grad_y}, c.transposed, &upstream));
        if (to_weight) OJ_TRY(c.transposed ? to_filter(upstream, x) : to_filter(x, upstream));
        if (to_x) {
            layout gradient(c, call->grad_inputs[X], args->grad[X]);
            OJ_TRY(c.transposed ? to_response(upstream, gradient) : to_image(upstream, gradient));
        }
        return oj_conv_bias_gradient(steps);
    }
};

/* Groups of a few channels would be mostly padding, and each comb is two launches. */
bool suits(const oj_conv &c) {
    constexpr int LEAST_GROUP = 16, MOST_COMBS = 1024;
    double combs = 1;
    for (const oj_conv_axis *a : {&c.d, &c.h, &c.w}) {
        if (oj_max(oj_max(oj_conv_padded_size(a), oj_conv_span(a)), oj_max(a->stride, a->dilation)) >
            OJ_MOST_TENSOR_SIZE / 2)
            return false;
        combs *= (double)oj_min(a->stride, a->image);
    }
    bool empty = c.batch == 0 || c.channels == 0 || c.filters == 0 || c.pixels == 0;
    return c.mode == OJ_CONV_ZEROS && !empty && combs <= MOST_COMBS &&
           (c.groups == 1 || c.channels * c.filters >= LEAST_GROUP);
}

oj_status conv_steps(oj_steps *steps) {
    const oj_args *args = steps->args;
    oj_conv c = oj_conv_of(args->p);
    if (!suits(c)) return OJ_DECLINED;
    if (args->p->dtype == OJ_F32) return convolution<float>{steps, args, c}.run();
    return args->p->dtype == OJ_F16 ? convolution<oj_f16>{steps, args, c}.run()
                                    : convolution<oj_bf16>{steps, args, c}.run();
}

using entry = oj_tensor_steps<conv_steps>;

} // namespace

extern "C" const oj_kernel oj_tensor_conv[] = {entry::kernel("conv1d"),
                                               entry::kernel("conv2d"),
                                               entry::kernel("conv3d"),
                                               entry::kernel("conv_transpose1d"),
                                               entry::kernel("conv_transpose2d"),
                                               entry::kernel("conv_transpose3d"),
                                               {}};
