/* Convolutions and their transposes as implicit matrix products (cuda/gemm.cuh), with a batch for each group:
 *
 *     response [filters, images * positions] = weight   [filters, channels * taps]    x the image's windows
 *     image    [channels, images * pixels]   = weight'  [channels, filters * taps]    x the response's
 *     weight   [filters, channels * taps]    = response [filters, images * positions] x the image's
 *
 * Padding other than zeros is made explicit first, and its gradient is folded back afterwards. */
#include "cuda/conv.cuh"
#include "cuda/gemm.cuh"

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
    int64_t plane, z, y, x;
};

/* Numbers the points of a grid in each of several planes. */
struct lattice {
    oj_divider depth, height, width;
    oj_ticks z, y, x;
    int64_t plane_stride;

    lattice(oj_ticks along_z, oj_ticks along_y, oj_ticks along_x, int64_t between)
        : depth(along_z.count), height(along_y.count), width(along_x.count), z(along_z), y(along_y),
          x(along_x), plane_stride(between) {}

    OJ_DEVICE place at(int64_t i) const {
        int64_t column = width.peel(i), row = height.peel(i), layer = depth.divisor > 1 ? depth.peel(i) : 0;
        return {i * plane_stride, z.first + layer * z.step, y.first + row * y.step,
                x.first + column * x.step};
    }
};

/* A factor that reads a tensor under taps. With SPREAD, the tensor's elements lie a stride apart. */
template <class T, bool ALONG, bool SPREAD> struct windows {
    static constexpr bool ALONG_DEPTH = ALONG;
    using Line = place;
    using Step = place;

    const T *data;
    int64_t group_stride, layers, height, width;
    lattice lines, depth;
    oj_divider z_stride, y_stride, x_stride;

    OJ_DEVICE place line(int64_t group, int64_t i) const {
        place found = lines.at(i);
        found.plane += group * group_stride;
        return found;
    }

    OJ_DEVICE place step(int64_t k) const { return depth.at(k); }

    OJ_DEVICE T at(const place &a, const place &b) const {
        int64_t z = a.z + b.z, y = a.y + b.y, x = a.x + b.x;
        if (SPREAD && ((z | y | x) < 0 || (z_stride.peel(z) | y_stride.peel(y) | x_stride.peel(x)) != 0))
            return 0;
        bool inside =
            (uint64_t)z < (uint64_t)layers && (uint64_t)y < (uint64_t)height && (uint64_t)x < (uint64_t)width;
        return inside ? data[a.plane + b.plane + (z * height + y) * width + x] : T(0);
    }
};

lattice positions_in_image(const oj_conv &c) {
    return {oj_window_starts(c.d), oj_window_starts(c.h), oj_window_starts(c.w),
            c.groups * c.channels * c.pixels};
}

lattice taps_in_image(const oj_conv &c) {
    return {oj_tap_places(c.d), oj_tap_places(c.h), oj_tap_places(c.w), c.pixels};
}

template <class T, bool ALONG>
windows<T, ALONG, false> of_image(const oj_conv &c, const T *image, lattice lines, lattice depth) {
    return {image, c.channels * c.pixels, c.d.image, c.h.image, c.w.image, lines, depth};
}

template <class T, bool SPREAD>
windows<T, false, SPREAD> of_response(const oj_conv &c, const T *response, lattice pixels, lattice taps) {
    return {response,
            c.filters * c.positions,
            c.d.response,
            c.h.response,
            c.w.response,
            pixels,
            taps,
            oj_divider(c.d.stride),
            oj_divider(c.h.stride),
            oj_divider(c.w.stride)};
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
    auto right = of_image<T, false>(c, image, positions_in_image(c), taps_in_image(c));
    return oj_gemm_run(steps, {c.groups, c.filters, c.batch * c.positions, depth}, left, right,
                       result_planes(response, c, c.filters, c.positions, bias));
}

template <class T>
oj_status to_comb(oj_steps *steps, const oj_conv &c, const oj_comb &d, const oj_comb &h, const oj_comb &w,
                  const T *response, const T *weight, const T *bias, T *image) {
    int64_t filter = c.channels * c.taps, layer = c.h.image * c.w.image;
    planes<T> left = {weight + (d.taps.first * c.h.taps + h.taps.first) * c.w.taps + w.taps.first,
                      c.filters * filter, c.taps,
                      oj_gemm_axis({w.taps.count, w.taps.step}, {h.taps.count, h.taps.step * c.w.taps},
                                   {d.taps.count, d.taps.step * c.h.taps * c.w.taps}, filter)};
    auto right =
        of_response<T, false>(c, response, {d.starts, h.starts, w.starts, c.groups * c.filters * c.positions},
                              {d.shifts, h.shifts, w.shifts, c.positions});
    auto result = result_planes(image + d.pixels.first * layer + h.pixels.first * c.w.image + w.pixels.first,
                                c, c.channels, c.pixels, bias);
    result.columns = oj_gemm_axis({w.pixels.count, c.w.stride}, {h.pixels.count, c.h.stride * c.w.image},
                                  {d.pixels.count, c.d.stride * layer}, c.groups * c.channels * c.pixels);
    int64_t pixels = d.pixels.count * h.pixels.count * w.pixels.count,
            taps = d.taps.count * h.taps.count * w.taps.count;
    return oj_gemm_run(steps, {c.groups, c.channels, c.batch * pixels, c.filters * taps}, left, right,
                       result);
}

/* One product, whose terms are zero wherever a tap falls between the response's elements. */
template <class T>
oj_status to_whole_image(oj_steps *steps, const oj_conv &c, const T *response, const T *weight, const T *bias,
                         T *image) {
    int64_t filter = c.channels * c.taps;
    planes<T> left = {weight, c.filters * filter, c.taps, oj_gemm_axis(c.taps, 1, filter)};
    auto pixels = [](const oj_conv_axis &a) { return oj_ticks{a.image, a.padding, 1}; };
    auto taps = [](const oj_conv_axis &a) { return oj_ticks{a.taps, 0, -a.dilation}; };
    auto right = of_response<T, true>(
        c, response, {pixels(c.d), pixels(c.h), pixels(c.w), c.groups * c.filters * c.positions},
        {taps(c.d), taps(c.h), taps(c.w), c.positions});
    return oj_gemm_run(steps, {c.groups, c.channels, c.batch * c.pixels, c.filters * c.taps}, left, right,
                       result_planes(image, c, c.channels, c.pixels, bias));
}

/* A product for each comb spares those zeros, and is worth its launches where they are few. */
template <class T>
oj_status to_image(oj_steps *steps, const oj_conv &c, const T *response, const T *weight, const T *bias,
                   T *image) {
    constexpr int MOST_STRIDE = 3;
    if (oj_max(c.d.stride, oj_max(c.h.stride, c.w.stride)) > MOST_STRIDE)
        return to_whole_image(steps, c, response, weight, bias, image);
    return oj_each_comb(c, [&](const oj_comb &d, const oj_comb &h, const oj_comb &w) {
        return to_comb(steps, c, d, h, w, response, weight, bias, image);
    });
}

template <class T>
oj_status to_filter(oj_steps *steps, const oj_conv &c, const T *image, const T *response, T *weight) {
    int64_t group = c.filters * c.positions, filter = c.channels * c.taps;
    planes<T> left = {response, group, c.positions, oj_gemm_axis(c.positions, 1, c.groups * group)};
    auto right = of_image<T, true>(c, image, taps_in_image(c), positions_in_image(c));
    return oj_gemm_run(steps, {c.groups, c.filters, filter, c.batch * c.positions}, left, right,
                       result_planes<T>(weight, c, c.filters, filter, nullptr));
}

struct padded_axis {
    oj_divider size, padded;
    int64_t before, both;
    oj_conv_mode mode;

    padded_axis(const oj_conv_axis &axis, oj_conv_mode of)
        : size(axis.image), padded(oj_conv_padded_size(&axis)), before(axis.padding),
          both(axis.padding + axis.padding_end), mode(of) {}

    /* The element at place p of the padded axis. */
    OJ_DEVICE int64_t source(int64_t p) const {
        int64_t n = size.divisor, i = p - before, held = max((int64_t)0, min(i, n - 1));
        if (mode == OJ_CONV_CIRCULAR) return i < 0 ? i + n : i >= n ? i - n : i;
        return mode == OJ_CONV_REFLECT ? 2 * held - i : held;
    }

    /* Visits the places at which element i is seen: any of the padding, and then its own. */
    template <class F> OJ_DEVICE void each_copy(int64_t i, F visit) const {
#pragma unroll 1
        for (int64_t n = 0; n <= both; n++) {
            int64_t p = n < before ? n : n < both ? n + size.divisor : i + before;
            if (source(p) == i) visit(p);
        }
    }
};

template <class T>
__global__ void pad_image(const T *image, T *padded, padded_axis d, padded_axis h, padded_axis w,
                          int64_t count) {
    OJ_GRID_LOOP(i, count) {
        int64_t plane = i, x = w.source(w.padded.peel(plane)), y = h.source(h.padded.peel(plane)),
                z = d.source(d.padded.peel(plane));
        padded[i] = image[((plane * d.size.divisor + z) * h.size.divisor + y) * w.size.divisor + x];
    }
}

template <class T>
__global__ void fold_image(const T *padded, T *image, padded_axis d, padded_axis h, padded_axis w,
                           int64_t count) {
    OJ_GRID_LOOP(i, count) {
        int64_t plane = i, x = w.size.peel(plane), y = h.size.peel(plane), z = d.size.peel(plane);
        T sum = 0;
        d.each_copy(z, [&](int64_t layer) {
            h.each_copy(y, [&](int64_t row) {
                const T *line =
                    padded + ((plane * d.padded.divisor + layer) * h.padded.divisor + row) * w.padded.divisor;
                w.each_copy(x, [&](int64_t column) { sum += line[column]; });
            });
        });
        image[i] = sum;
    }
}

template <class T>
oj_status launch_padding(const oj_steps *steps, bool folds, const oj_conv &c, const T *from, T *to) {
    int64_t count = c.batch * c.groups * c.channels * (folds ? c.pixels : oj_conv_padded(&c).pixels);
    return oj_steps_launch(steps, folds ? fold_image<T> : pad_image<T>, oj_grid_for(count), from, to,
                           padded_axis(c.d, c.mode), padded_axis(c.h, c.mode), padded_axis(c.w, c.mode),
                           count);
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
    return oj_conv_bias_gradient(steps);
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
    return oj_conv_bias_gradient(steps);
}

oj_status conv_steps(oj_steps *steps) {
    oj_conv c = oj_conv_of(steps->args->p);
    if (steps->args->p->dtype == OJ_F64)
        return (c.transposed ? convolve_transposed<double> : convolve<double>)(steps, c);
    return (c.transposed ? convolve_transposed<float> : convolve<float>)(steps, c);
}

using entry = oj_cuda_steps<conv_steps>;

} // namespace

extern "C" const oj_kernel oj_cuda_conv[] = {entry::kernel("conv1d"),
                                             entry::kernel("conv2d"),
                                             entry::kernel("conv3d"),
                                             entry::kernel("conv_transpose1d"),
                                             entry::kernel("conv_transpose2d"),
                                             entry::kernel("conv_transpose3d"),
                                             {}};
