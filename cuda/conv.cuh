/* Where the windows and taps of a convolution lie along one axis. */
#ifndef OJ_CUDA_CONV_CUH
#define OJ_CUDA_CONV_CUH

#include "cuda/steps.cuh"

extern "C" {
#include "ops/conv.h"
}

/* Evenly spaced places. */
struct oj_ticks {
    int64_t count, first, step;
};

/* A pixel is the sum of one of each. */
inline oj_ticks oj_window_starts(const oj_conv_axis &a) {
    return {a.response, -a.padding, a.stride};
}

inline oj_ticks oj_tap_places(const oj_conv_axis &a) {
    return {a.taps, 0, a.dilation};
}

/* The pixels that lie a whole number of strides from the first, and the taps that reach them. Pixel i meets
 * tap k at the response's position starts[i] + shifts[k]. */
struct oj_comb {
    oj_ticks pixels, taps = {0, 0, 1}, starts, shifts = {};

    oj_comb(const oj_conv_axis &a, int64_t first)
        : pixels{oj_ceil_div(a.image - first, a.stride), first, a.stride}, starts{pixels.count, 0, 1} {
        int64_t tap = 0, step = 1;
        while (step < a.taps && step * a.dilation % a.stride != 0) step++;
        auto distance = [&] { return first + a.padding - tap * a.dilation; };
        while (tap < step && distance() % a.stride != 0) tap++;
        if (tap == step) return;
        taps = {oj_ceil_div(a.taps - tap, step), tap, step};
        starts.first = distance() / a.stride;
        shifts = {taps.count, 0, -(step * a.dilation / a.stride)};
    }
};

/* The combs of the three axes, crossed, hold each pixel once. */
template <class F> oj_status oj_each_comb(const oj_conv &c, F visit) {
    for (int64_t z = 0; z < oj_min(c.d.stride, c.d.image); z++)
        for (int64_t y = 0; y < oj_min(c.h.stride, c.h.image); y++)
            for (int64_t x = 0; x < oj_min(c.w.stride, c.w.image); x++)
                OJ_TRY(visit(oj_comb(c.d, z), oj_comb(c.h, y), oj_comb(c.w, x)));
    return OJ_OK;
}

#endif
