/* conv2d and conv_transpose2d as implicit matrix products (cuda/gemm.cuh), with a batch for each group:
 *
 *     response [filters, images * positions] = weight   [filters, channels * taps]    x the image's windows
 *     image    [channels, images * pixels]   = weight'  [channels, filters * taps]    x the response's
 *     weight   [filters, channels * taps]    = response [filters, images * positions] x the image's
 *
 * Padding other than zeros is made explicit first, and its gradient is folded back afterwards. */
#include "cuda/gemm.cuh"

extern "C" {
#include "ops/conv.h"
}

namespace {

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS };

/* A factor whose depth is made of several axes of a tensor. */
template <class T> struct planes {
    static constexpr bool ALONG_DEPTH = true;
    using Line = const T *;
    using Step = int64_t;

    const T *data;
    int64_t group_stride, line_stride;
    oj_gemm_axis depth;

    OJ_DEVICE Line line(int64_t group, int64_t i) const {
        return data + group * group_stride + i * line_stride;
    }
    OJ_DEVICE Step step(int64_t k) const { return depth.offset(k); }
    OJ_DEVICE T at(Line from, Step by) const { return from[by]; }
};

/* The start of a plane, and coordinates in it. Those of a window and of a tap add up. */
struct place {
    int64_t plane, y, x;
};

/* Numbers the points of a grid in each of several planes. */
struct lattice {
    oj_divider height, width;
    int64_t plane_stride, y_step, x_step, y_origin, x_origin;

    OJ_DEVICE place at(int64_t i) const {
        int64_t x = width.peel(i), y = height.peel(i);
        return {i * plane_stride, y_origin + y * y_step, x_origin + x * x_step};
    }
};

/* A factor that reads a tensor under taps. With SPREAD, the tensor's elements lie a stride apart. */
template <class T, bool ALONG, bool SPREAD> struct windows {
    static constexpr bool ALONG_DEPTH = ALONG;
    using Line = place;
    using Step = place;

    const T *data;
    int64_t group_stride, height, width;
    lattice lines, depth;
    oj_divider y_stride, x_stride;

    OJ_DEVICE place line(int64_t group, int64_t i) const {
        place found = lines.at(i);
        found.plane += group * group_stride;
        return found;
    }

    OJ_DEVICE place step(int64_t k) const { return depth.at(k); }

    OJ_DEVICE T at(const place &a, const place &b) const {
        int64_t y = a.y + b.y, x = a.x + b.x;
        if (SPREAD && ((y | x) < 0 || (y_stride.peel(y) | x_stride.peel(x)) != 0)) return 0;
        bool inside = (uint64_t)y < (uint64_t)height && (uint64_t)x < (uint64_t)width;
        return inside ? data[a.plane + b.plane + y * width + x] : T(0);
    }
};

lattice positions_in_image(const oj_conv &c) {
    return {oj_divider(c.h.response),
            oj_divider(c.w.response),
            c.groups * c.channels * c.pixels,
            c.h.stride,
            c.w.stride,
            -c.h.padding,
            -c.w.padding};
}

lattice taps_in_image(const oj_conv &c) {
    return {oj_divider(c.h.taps), oj_divider(c.w.taps), c.pixels, c.h.dilation, c.w.dilation};
}

/* A tensor [images, groups * rows, area], with an optional bias for each of its planes. */
template <class T>
oj_gemm_result<T> result_planes(T *data, const oj_conv &c, int64_t rows, int64_t area, const T *bias) {
    oj_gemm_result<T> result = {data, {}, area, oj_gemm_axis(area, 1, c.groups * rows * area), 1, bias,
                                rows, 1,  0};
    result.batches.add(c.groups, rows * area);
    return result;
}

template <class T>
oj_status to_response(oj_steps *steps, const oj_conv &c, const T *image, const T *weight, const T *bias,
                      T *response) {
    int64_t depth = c.channels * c.taps;
    planes<T> left = {weight, c.filters * depth, depth, oj_gemm_axis(1)};
    windows<T, false, false> right = {image,     c.channels * c.pixels, c.h.image,
                                      c.w.image, positions_in_image(c), taps_in_image(c)};
    return oj_gemm_run(steps, {c.groups, c.filters, c.batch * c.positions, depth}, left, right,
                       result_planes(response, c, c.filters, c.positions, bias));
}

/* Along one axis, the pixels that lie a whole number of strides from `first`, and the taps that reach them.
 */
struct comb {
    int64_t first, pixels, first_tap = 0, taps = 0, tap_step = 1;
    int64_t origin = 0, shift = 0; /* pixel i meets tap k at the response's origin + i - k * shift */

    comb(const oj_conv_axis &a, int64_t from) : first(from), pixels(oj_ceil_div(a.image - from, a.stride)) {
        while (tap_step * a.dilation % a.stride != 0) tap_step++;
        auto distance = [&] { return first + a.padding - first_tap * a.dilation; };
        while (first_tap < tap_step && distance() % a.stride != 0) first_tap++;
        if (first_tap >= oj_min(tap_step, a.taps)) {
            first_tap = 0;
            return;
        }
        taps = oj_ceil_div(a.taps - first_tap, tap_step);
        origin = distance() / a.stride;
        shift = tap_step * a.dilation / a.stride;
    }
};

template <class T>
oj_status to_comb(oj_steps *steps, const oj_conv &c, const comb &h, const comb &w, const T *response,
                  const T *weight, const T *bias, T *image) {
    int64_t filter = c.channels * c.taps;
    planes<T> left = {weight + h.first_tap * c.w.taps + w.first_tap, c.filters * filter, c.taps,
                      oj_gemm_axis(w.taps, w.tap_step, h.taps, h.tap_step * c.w.taps, filter)};
    lattice pixels = {oj_divider(h.pixels),
                      oj_divider(w.pixels),
                      c.groups * c.filters * c.positions,
                      1,
                      1,
                      h.origin,
                      w.origin};
    lattice taps = {oj_divider(h.taps), oj_divider(w.taps), c.positions, -h.shift, -w.shift};
    windows<T, false, false> right = {response, c.filters * c.positions, c.h.response, c.w.response, pixels,
                                      taps};
    auto result = result_planes(image + h.first * c.w.image + w.first, c, c.channels, c.pixels, bias);
    result.columns = oj_gemm_axis(w.pixels, c.w.stride, h.pixels, c.h.stride * c.w.image,
                                  c.groups * c.channels * c.pixels);
    return oj_gemm_run(steps,
                       {c.groups, c.channels, c.batch * h.pixels * w.pixels, c.filters * h.taps * w.taps},
                       left, right, result);
}

/* One product, whose terms are zero wherever a tap falls between the response's elements. */
template <class T>
oj_status to_whole_image(oj_steps *steps, const oj_conv &c, const T *response, const T *weight, const T *bias,
                         T *image) {
    int64_t filter = c.channels * c.taps;
    planes<T> left = {weight, c.filters * filter, c.taps, oj_gemm_axis(c.taps, 1, filter)};
    lattice pixels = {oj_divider(c.h.image),
                      oj_divider(c.w.image),
                      c.groups * c.filters * c.positions,
                      1,
                      1,
                      c.h.padding,
                      c.w.padding};
    lattice taps = {oj_divider(c.h.taps), oj_divider(c.w.taps), c.positions, -c.h.dilation, -c.w.dilation};
    windows<T, false, true> right = {
        response, c.filters * c.positions, c.h.response,          c.w.response, pixels,
        taps,     oj_divider(c.h.stride),  oj_divider(c.w.stride)};
    return oj_gemm_run(steps, {c.groups, c.channels, c.batch * c.pixels, c.filters * c.taps}, left, right,
                       result_planes(image, c, c.channels, c.pixels, bias));
}

/* A product for each comb spares those zeros, and is worth its launches where they are few. */
template <class T>
oj_status to_image(oj_steps *steps, const oj_conv &c, const T *response, const T *weight, const T *bias,
                   T *image) {
    constexpr int MOST_STRIDE = 3;
    if (oj_max(c.h.stride, c.w.stride) > MOST_STRIDE)
        return to_whole_image(steps, c, response, weight, bias, image);
    for (int64_t y = 0; y < oj_min(c.h.stride, c.h.image); y++)
        for (int64_t x = 0; x < oj_min(c.w.stride, c.w.image); x++)
            OJ_TRY(to_comb(steps, c, comb(c.h, y), comb(c.w, x), response, weight, bias, image));
    return OJ_OK;
}

template <class T>
oj_status to_filter(oj_steps *steps, const oj_conv &c, const T *image, const T *response, T *weight) {
    int64_t group = c.filters * c.positions, filter = c.channels * c.taps;
    planes<T> left = {response, group, c.positions, oj_gemm_axis(c.positions, 1, c.groups * group)};
    windows<T, true, false> right = {image,     c.channels * c.pixels, c.h.image,
                                     c.w.image, taps_in_image(c),      positions_in_image(c)};
    return oj_gemm_run(steps, {c.groups, c.filters, filter, c.batch * c.positions}, left, right,
                       result_planes<T>(weight, c, c.filters, filter, nullptr));
}

struct padded_axis {
    oj_divider size, padded;
    int64_t padding;
    oj_conv_mode mode;

    padded_axis(const oj_conv_axis &axis, oj_conv_mode of)
        : size(axis.image), padded(axis.image + 2 * axis.padding), padding(axis.padding), mode(of) {}

    /* The element at place p of the padded axis. */
    OJ_DEVICE int64_t source(int64_t p) const {
        int64_t n = size.divisor, i = p - padding, held = max((int64_t)0, min(i, n - 1));
        if (mode == OJ_CONV_CIRCULAR) return i < 0 ? i + n : i >= n ? i - n : i;
        return mode == OJ_CONV_REFLECT ? 2 * held - i : held;
    }

    /* The n-th place at which element i may be seen: all of the padding, and then its own. */
    OJ_DEVICE int64_t candidate(int64_t i, int64_t n) const {
        return n < padding ? n : n < 2 * padding ? n + size.divisor : i + padding;
    }
};

template <class T>
__global__ void pad_image(const T *image, T *padded, padded_axis h, padded_axis w, int64_t count) {
    OJ_GRID_LOOP(i, count) {
        int64_t plane = i, x = w.source(w.padded.peel(plane)), y = h.source(h.padded.peel(plane));
        padded[i] = image[(plane * h.size.divisor + y) * w.size.divisor + x];
    }
}

template <class T>
__global__ void fold_image(const T *padded, T *image, padded_axis h, padded_axis w, int64_t count) {
    OJ_GRID_LOOP(i, count) {
        int64_t plane = i, x = w.size.peel(plane), y = h.size.peel(plane);
        T sum = 0;
        for (int64_t m = 0; m <= 2 * h.padding; m++) {
            int64_t row = h.candidate(y, m);
            if (h.source(row) != y) continue;
            for (int64_t n = 0; n <= 2 * w.padding; n++) {
                int64_t column = w.candidate(x, n);
                if (w.source(column) == x)
                    sum += padded[(plane * h.padded.divisor + row) * w.padded.divisor + column];
            }
        }
        image[i] = sum;
    }
}

template <class T>
oj_status launch_padding(const oj_steps *steps, bool folds, const oj_conv &c, const T *from, T *to) {
    int64_t count = c.batch * c.groups * c.channels * (folds ? c.pixels : oj_conv_padded(&c).pixels);
    return oj_steps_launch(steps, folds ? fold_image<T> : pad_image<T>, oj_grid_for(count), from, to,
                           padded_axis(c.h, c.mode), padded_axis(c.w, c.mode), count);
}

oj_status sum_bias_gradient(oj_steps *steps, const oj_conv &c) {
    const oj_args *args = steps->args;
    if (!oj_fills_gradient(args, BIAS)) return OJ_OK;
    oj_dtype dtype = oj_compute_dtype(args->p->dtype);
    oj_extent extent = {oj_count(&args->p->in[BIAS]), c.transposed ? c.pixels : c.positions, 1, {c.batch}};
    oj_matrices upstream = oj_matrices_packed(args->grad_y, dtype, &extent),
                gradient = {args->grad[BIAS], dtype, 1};
    return oj_steps_sum(steps, &extent, &gradient, &upstream);
}

template <class T> oj_status convolve(oj_steps *steps, const oj_conv &given) {
    const oj_args *args = steps->args;
    const T *x = (const T *)args->in[X], *weight = (const T *)args->in[WEIGHT],
            *upstream = (const T *)args->grad_y;
    bool forward = args->call->phase == OJ_FORWARD, pads = given.mode != OJ_CONV_ZEROS;
    oj_conv c = pads ? oj_conv_padded(&given) : given;
    T *padded =
        pads ? (T *)oj_steps_take(steps, c.batch * c.groups * c.channels * c.pixels * sizeof(T)) : nullptr;
    if (forward || oj_fills_gradient(args, WEIGHT)) {
        if (pads) OJ_TRY(launch_padding(steps, false, given, x, padded));
        const T *image = pads ? padded : x;
        if (forward)
            return to_response(steps, c, image, weight, (const T *)args->in[BIAS], (T *)args->out[0]);
        OJ_TRY(to_filter(steps, c, image, upstream, (T *)args->grad[WEIGHT]));
    }
    if (oj_fills_gradient(args, X)) {
        OJ_TRY(to_image<T>(steps, c, upstream, weight, nullptr, pads ? padded : (T *)args->grad[X]));
        if (pads) OJ_TRY(launch_padding<T>(steps, true, given, padded, (T *)args->grad[X]));
    }
    return sum_bias_gradient(steps, c);
}

template <class T> oj_status convolve_transposed(oj_steps *steps, const oj_conv &c) {
    const oj_args *args = steps->args;
    const T *x = (const T *)args->in[X], *weight = (const T *)args->in[WEIGHT],
            *upstream = (const T *)args->grad_y;
    if (args->call->phase == OJ_FORWARD)
        return to_image(steps, c, x, weight, (const T *)args->in[BIAS], (T *)args->out[0]);
    if (oj_fills_gradient(args, WEIGHT)) OJ_TRY(to_filter(steps, c, upstream, x, (T *)args->grad[WEIGHT]));
    if (oj_fills_gradient(args, X))
        OJ_TRY(to_response<T>(steps, c, upstream, weight, nullptr, (T *)args->grad[X]));
    return sum_bias_gradient(steps, c);
}

oj_status conv_steps(oj_steps *steps) {
    oj_conv c = oj_conv_of(steps->args->p);
    if (steps->args->p->dtype == OJ_F64)
        return (c.transposed ? convolve_transposed<double> : convolve<double>)(steps, c);
    return (c.transposed ? convolve_transposed<float> : convolve<float>)(steps, c);
}

using entry = oj_cuda_steps<conv_steps>;

} // namespace

extern "C" const oj_kernel oj_cuda_conv[] = {entry::kernel("conv2d"), entry::kernel("conv_transpose2d"), {}};
