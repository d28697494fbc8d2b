/* A convolution with one channel and one filter in each group, and a stride of 1. As a matrix product it
 * would copy each pixel once for each tap. Here a plane is copied once, into a frame of zeros, and the
 * filter slides over that. */
#ifndef OJ_CPU_DEPTHWISE_H
#define OJ_CPU_DEPTHWISE_H

#include "cpu/family.h"
#include "ops/conv.h"

enum { OJ_MOST_FRAME_ELEMENTS = 1 << 18, OJ_ROWS_AT_ONCE = 4 };

/* Of the scratch that each thread needs, or 0 if this is no such convolution. */
static inline size_t oj_depthwise_bytes(const oj_conv *c) {
    if (c->channels != 1 || c->filters != 1 || c->groups == 1 || c->pixels == 0 || !oj_conv_is_trivial(&c->d))
        return 0;
    double elements = 1;
    for (int i = 0; i < 2; i++) {
        const oj_conv_axis *axis = i ? &c->w : &c->h;
        int64_t reach = oj_conv_span(axis) - 1;
        if (axis->stride != 1 || oj_max(axis->padding, axis->padding_end) > reach ||
            !oj_conv_sizes_agree(axis))
            return 0;
        elements *= (double)(oj_max(axis->image, axis->response) + reach);
    }
    return elements <= OJ_MOST_FRAME_ELEMENTS ? (size_t)elements * sizeof(real) : 0;
}

static inline double oj_depthwise_work(const oj_conv *c) {
    return (double)(c->batch * c->groups * c->pixels) * (2 + (double)c->taps / 4);
}

/* The adjoint: it slides the mirrored filter over the response, and gives the image. */
static inline oj_conv_axis oj_mirrored_axis(oj_conv_axis a) {
    int64_t reach = oj_conv_span(&a) - 1;
    return (oj_conv_axis){a.response,           a.image, a.taps, 1, reach - a.padding, a.dilation,
                          reach - a.padding_end};
}

/* Returns the frame's width. */
static inline int64_t oj_frame_plane(const oj_conv_axis *h, const oj_conv_axis *w, const real *plane,
                                     real *frame) {
    int64_t width = oj_conv_padded_size(w);
    memset(frame, 0, (size_t)(oj_conv_padded_size(h) * width) * sizeof(real));
    for (int64_t y = 0; y < h->image; y++)
        memcpy(frame + (y + h->padding) * width + w->padding, plane + y * w->image,
               (size_t)w->image * sizeof(real));
    return width;
}

/* `n` columns of OJ_ROWS_AT_ONCE rows. Past the last row, that row is done again. */
OJ_INLINE void oj_slide_block(const oj_conv_axis *h, const oj_conv_axis *w, const real *frame, int64_t width,
                              const real *tap, int64_t tap_step, real bias, int64_t row, int64_t n,
                              real *to) {
    vreal sums[OJ_ROWS_AT_ONCE];
    int64_t rows[OJ_ROWS_AT_ONCE];
#pragma GCC unroll 4
    for (int k = 0; k < OJ_ROWS_AT_ONCE; k++) {
        sums[k] = v_set(bias);
        rows[k] = oj_min(row + k, h->response - 1);
    }
    for (int64_t s = 0; s < h->taps; s++)
        for (int64_t t = 0; t < w->taps; t++, tap += tap_step) {
            const real *from = frame + s * h->dilation * width + t * w->dilation;
#pragma GCC unroll 4
            for (int k = 0; k < OJ_ROWS_AT_ONCE; k++)
                sums[k] = v_fma(v_set(*tap), v_load_part(from + rows[k] * width, n), sums[k]);
        }
#pragma GCC unroll 4
    for (int k = 0; k < OJ_ROWS_AT_ONCE; k++) v_store_part(to + rows[k] * w->response, sums[k], n);
}

/* From the image to the response, or with `mirrored` back. The frame's zeros then stand for terms that
 * the sum does not have, so the weights must be finite. */
static inline void oj_depthwise_slide(const oj_conv *c, bool mirrored, const real *from, const real *weight,
                                      const real *bias, real *to, void *scratch) {
    oj_conv_axis h = mirrored ? oj_mirrored_axis(c->h) : c->h, w = mirrored ? oj_mirrored_axis(c->w) : c->w;
    size_t frame_bytes = oj_depthwise_bytes(c);
    OJ_PARALLEL_FOR(oj_depthwise_work(c))
    for (int64_t plane = 0; plane < c->batch * c->groups; plane++) {
        int64_t group = plane % c->groups;
        real *frame = oj_scratch(scratch, frame_bytes), *result = to + plane * h.response * w.response;
        int64_t width = oj_frame_plane(&h, &w, from + plane * h.image * w.image, frame);
        const real *taps = weight + group * c->taps + (mirrored ? c->taps - 1 : 0);
        for (int64_t row = 0; row < h.response; row += OJ_ROWS_AT_ONCE)
            V_EACH_VECTOR(i, n, w.response,
                          oj_slide_block(&h, &w, frame + i, width, taps, mirrored ? -1 : 1,
                                         bias ? bias[group] : 0, row, n, result + i));
    }
}

static inline real oj_plane_product(const oj_conv *c, const real *frame, int64_t width,
                                    const real *response) {
    vreal sum = {0};
    for (int64_t row = 0; row < c->h.response; row++, frame += width, response += c->w.response) {
        vreal along = {0};
        V_EACH_VECTOR(i, n, c->w.response,
                      along = v_fma(v_load_part(frame + i, n), v_load_part(response + i, n), along));
        sum += along;
    }
    return v_sum(sum);
}

static inline void oj_depthwise_filter(const oj_conv *c, const real *image, const real *response,
                                       real *weight, void *scratch) {
    size_t frame_bytes = oj_depthwise_bytes(c);
    OJ_PARALLEL_FOR(oj_depthwise_work(c))
    for (int64_t group = 0; group < c->groups; group++) {
        real *frame = oj_scratch(scratch, frame_bytes), *taps = weight + group * c->taps;
        memset(taps, 0, (size_t)c->taps * sizeof(real));
        for (int64_t plane = group; plane < c->batch * c->groups; plane += c->groups) {
            int64_t width = oj_frame_plane(&c->h, &c->w, image + plane * c->pixels, frame);
            for (int64_t s = 0; s < c->h.taps; s++)
                for (int64_t t = 0; t < c->w.taps; t++)
                    taps[s * c->w.taps + t] +=
                        oj_plane_product(c, frame + s * c->h.dilation * width + t * c->w.dilation, width,
                                         response + plane * c->positions);
        }
    }
}

#endif
