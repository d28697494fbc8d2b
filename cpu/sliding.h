/* A convolution, or its transpose, without unfolded windows. A band of rows of all channels is copied once
 * into a frame of zeros. There each tap lies at one distance from every position, so the rows are taken as
 * one long run, with a few sums between them that nobody wants, and a block of sums stays in registers.
 *
 * With a stride, the frame has a plane for each phase of the source. A transpose has phases in its result. */
#ifndef OJ_CPU_SLIDING_H
#define OJ_CPU_SLIDING_H

#include "cpu/gemm.h"
#include "ops/conv.h"

enum {
    SLIDE_OUTPUTS = V_BYTES == 64 ? 8 : 4, /* with the vectors, three quarters of the registers */
    SLIDE_VECTORS = 3,
    SLIDE_BLOCK = SLIDE_VECTORS * V_LANES,
    SLIDE_CHANNELS = 64, /* whose part of a block stays in the first cache from tap to tap */
    SLIDE_MOST_TAPS = 64,
    SLIDE_MOST_STRIDE = 4,
    SLIDE_FRAME = 96 << 10, /* elements, for the second cache */
};

/* Place i of the frame's phase p holds source `lowest + i * source_phases + p`. Sum i of the result's phase p
 * is its element `i * result_phases + p`, and reads places from i to i + reach. */
typedef struct slide_axis {
    oj_conv_axis given;
    int64_t sources, results, sums, source_phases, result_phases, lowest, reach;
} slide_axis;

typedef struct slide {
    bool to_image;
    int64_t batch, groups, inputs, outputs, taps; /* `inputs` and `outputs` are channels of a group */
    slide_axis h, w;
    int64_t band, bands, pitch;         /* rows of sums in a task; places in a row */
    int64_t run, plane, channel;        /* sums in a task; places in a phase, and in all phases */
    size_t weight_bytes, scratch_bytes; /* both 0 where unfolding does better */
} slide;

static inline slide_axis slide_axis_of(const oj_conv_axis *a, bool to_image) {
    int64_t last = oj_conv_span(a) - 1;
    if (!to_image)
        return (slide_axis){*a,        a->image, a->response, a->response,
                            a->stride, 1,        -a->padding, last / a->stride};
    int64_t lowest =
        a->padding >= last ? (a->padding - last) / a->stride : -((last - a->padding) / a->stride);
    int64_t highest = (a->padding + a->stride - 1) / a->stride;
    return (slide_axis){*a, a->response, a->image, oj_ceil_div(a->image, a->stride),
                        1,  a->stride,   lowest,   highest - lowest};
}

/* The zeros that begin a row also serve the end of the one before. */
static inline int64_t slide_pitch(const slide_axis *w) {
    int64_t zeros = oj_max(-w->lowest, 0) / w->source_phases, whole = w->sums + w->reach;
    int64_t filled = oj_ceil_div(oj_max(w->sources - w->lowest, 0), w->source_phases);
    return oj_min(whole, oj_max(oj_max(filled, whole - zeros), w->sums));
}

static inline slide slide_of(const oj_conv *c, bool to_image) {
    enum { ENOUGH_TASKS = 16, ENOUGH_SUMS = 512 };
    slide s = {to_image,
               c->batch,
               c->groups,
               to_image ? c->filters : c->channels,
               to_image ? c->channels : c->filters,
               c->taps};
    if (!oj_conv_is_trivial(&c->d) || c->taps == 1 || c->taps > SLIDE_MOST_TAPS || c->batch == 0 ||
        c->pixels == 0 || s.inputs == 0 || s.outputs < SLIDE_OUTPUTS ||
        oj_max(c->h.stride, c->w.stride) > SLIDE_MOST_STRIDE)
        return s;
    s.h = slide_axis_of(&c->h, to_image);
    s.w = slide_axis_of(&c->w, to_image);
    s.pitch = slide_pitch(&s.w);
    int64_t phases = s.h.source_phases * s.w.source_phases;
    int64_t fitting = SLIDE_FRAME / s.inputs / phases / s.pitch - s.h.reach;
    if (fitting < 1 || s.w.reach > s.pitch) return s;
    int64_t fair =
        oj_max(s.h.sums / oj_ceil_div(ENOUGH_TASKS, s.batch * s.groups), oj_ceil_div(ENOUGH_SUMS, s.pitch));
    s.band = oj_ceil_div(s.h.sums, oj_ceil_div(s.h.sums, oj_min(fitting, fair)));
    s.bands = oj_ceil_div(s.h.sums, s.band);
    s.run = oj_ceil_div((s.band - 1) * s.pitch + s.w.sums, V_LANES) * V_LANES;
    /* An odd number of cache lines, so that the channels spread over the cache's sets. */
    s.plane = (oj_ceil_div(s.run + s.h.reach * s.pitch + s.w.reach, 16) | 1) * 16;
    s.channel = phases * s.plane + (phases % 2 ? 0 : 16);

    int64_t padded = oj_ceil_div(s.outputs, SLIDE_OUTPUTS) * SLIDE_OUTPUTS;
    if (4 * s.band * s.w.sums * s.outputs < 3 * s.run * padded) return s;
    s.weight_bytes = (size_t)(s.groups * padded * s.inputs * s.taps) * sizeof(real);
    s.scratch_bytes =
        (size_t)(s.inputs * s.channel + s.w.result_phases * SLIDE_OUTPUTS * s.run + V_LANES) * sizeof(real);
    return s;
}

/* As [groups, blocks of outputs, taps, inputs, SLIDE_OUTPUTS]. */
static inline void slide_pack_weights(const slide *s, const real *weight, real *packed) {
    int64_t blocks = oj_ceil_div(s->outputs, SLIDE_OUTPUTS);
    int64_t by_output = s->taps * (s->to_image ? 1 : s->inputs),
            by_input = s->taps * (s->to_image ? s->outputs : 1);
    OJ_PARALLEL_FOR(s->groups * s->outputs * s->inputs * s->taps)
    for (int64_t task = 0; task < s->groups * blocks; task++) {
        int64_t first = task % blocks * SLIDE_OUTPUTS, count = oj_min(s->outputs - first, SLIDE_OUTPUTS);
        const real *from = weight + task / blocks * s->outputs * s->inputs * s->taps + first * by_output;
        real *to = packed + task * s->taps * s->inputs * SLIDE_OUTPUTS;
        for (int64_t tap = 0; tap < s->taps; tap++)
            for (int64_t input = 0; input < s->inputs; input++)
                for (int64_t k = 0; k < SLIDE_OUTPUTS; k++)
                    *to++ = k < count ? from[k * by_output + input * by_input + tap] : 0;
    }
}

/* One phase of one channel, for the band that starts at that row of sums. */
static inline void slide_fill_plane(const slide *s, const real *source, int64_t first_row, int64_t phase,
                                    real *plane) {
    int64_t step = s->w.source_phases, left = s->w.lowest + phase % step;
    int64_t begin = oj_ceil_div(oj_max(-left, 0), step);
    int64_t count = oj_min(oj_ceil_div(oj_max(s->w.sources - left, 0), step), s->pitch) - begin;
    memset(plane, 0, (size_t)s->plane * sizeof(real));
    for (int64_t i = 0; i < s->band + s->h.reach && count > 0; i++) {
        int64_t y = s->h.lowest + (first_row + i) * s->h.source_phases + phase / step;
        if (y < 0 || y >= s->h.sources) continue;
        const real *from = source + y * s->w.sources + left + begin * step;
        real *to = plane + i * s->pitch + begin;
        if (step <= 2)
            V_EACH_VECTOR(
                j, n, count,
                v_store_part(to + j, step == 1 ? v_load_part(from + j, n) : v_load_even(from + 2 * j, n), n));
        else
            for (int64_t j = 0; j < count; j++) to[j] = from[j * step];
    }
}

/* `item` counts the groups of all images. */
static inline void slide_fill_frame(const slide *s, const real *source, int64_t item, int64_t first_row,
                                    real *frame) {
    for (int64_t input = 0; input < s->inputs; input++)
        for (int64_t phase = 0; phase < s->h.source_phases * s->w.source_phases; phase++)
            slide_fill_plane(s, source + (item * s->inputs + input) * s->h.sources * s->w.sources, first_row,
                             phase, frame + input * s->channel + phase * s->plane);
}

/* How many sources beyond the frame's lowest a tap lies, for that phase of the result. -1 if it has no part.
 */
static inline int64_t slide_distance(const slide *s, const slide_axis *a, int64_t phase, int64_t tap) {
    if (!s->to_image) return tap * a->given.dilation;
    int64_t shift = phase + a->given.padding - tap * a->given.dilation;
    return shift % a->result_phases == 0 ? shift / a->result_phases - a->lowest : -1;
}

/* The taps of one phase of the result: where each lies in a block's weights, and in the frame. */
typedef struct slide_taps {
    int count;
    int64_t weights[SLIDE_MOST_TAPS], places[SLIDE_MOST_TAPS];
} slide_taps;

static inline void slide_list_taps(const slide *s, int64_t row_phase, int64_t column_phase,
                                   slide_taps *taps) {
    int64_t rows = s->h.source_phases, columns = s->w.source_phases;
    taps->count = 0;
    for (int64_t tap = 0; tap < s->taps; tap++) {
        int64_t down = slide_distance(s, &s->h, row_phase, tap / s->w.given.taps);
        int64_t right = slide_distance(s, &s->w, column_phase, tap % s->w.given.taps);
        if (down < 0 || right < 0) continue;
        taps->weights[taps->count] = tap * s->inputs * SLIDE_OUTPUTS;
        taps->places[taps->count++] =
            (down % rows * columns + right % columns) * s->plane + down / rows * s->pitch + right / columns;
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare */
#define SLIDE_EACH(i, count) _Pragma("GCC unroll 8") for (int64_t i = 0; (i) < (count); (i)++)
/* NOLINTEND(bugprone-macro-parentheses) */

OJ_INLINE void slide_block(const slide *s, const slide_taps *taps, const real *frame, const real *weights,
                           real *to, int vectors) {
    vreal sums[SLIDE_OUTPUTS][SLIDE_VECTORS];
    SLIDE_EACH(k, SLIDE_OUTPUTS) SLIDE_EACH(v, vectors) sums[k][v] = (vreal){0};
    for (int64_t first = 0; first < s->inputs; first += SLIDE_CHANNELS)
        for (int tap = 0; tap < taps->count; tap++) {
            const real *from = frame + first * s->channel + taps->places[tap];
            const real *by = weights + taps->weights[tap] + first * SLIDE_OUTPUTS;
            const real *end = by + oj_min(s->inputs - first, SLIDE_CHANNELS) * SLIDE_OUTPUTS;
            for (; by < end; by += SLIDE_OUTPUTS, from += s->channel) {
                vreal values[SLIDE_VECTORS];
                SLIDE_EACH(v, vectors) values[v] = v_load(from + v * V_LANES);
                SLIDE_EACH(k, SLIDE_OUTPUTS)
                SLIDE_EACH(v, vectors) sums[k][v] = v_fma(v_set(by[k]), values[v], sums[k][v]);
            }
        }
    SLIDE_EACH(k, SLIDE_OUTPUTS)
    SLIDE_EACH(v, vectors) v_store(to + k * s->run + v * V_LANES, sums[k][v]);
}

/* a[0], b[0], a[1], b[1], ... */
OJ_INLINE vreal slide_interleave(vreal a, vreal b) {
    vmask lanes = __builtin_convertvector(vi_iota(), vmask),
          from = (lanes >> 1) + (lanes & 1) * (real_bits)V_LANES;
#ifdef __clang__
    vreal mixed = a;
    V_EACH_LANE (lane) mixed[lane] = from[lane] < V_LANES ? a[lane / 2] : b[lane / 2];
    return mixed;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* A row of the result, from the sums of its phases. */
static inline void slide_put_row(const slide *s, const real *sums, real bias, real *to) {
    int64_t phases = s->w.result_phases, apart = SLIDE_OUTPUTS * s->run;
    if (phases == 1)
        V_EACH_VECTOR(j, n, s->w.results, v_store_part(to + j, v_load(sums + j) + bias, n));
    else if (phases == 2)
        V_EACH_VECTOR(
            j, n, s->w.results,
            v_store_part(to + j, slide_interleave(v_load(sums + j / 2), v_load(sums + apart + j / 2)) + bias,
                         n));
    else
        for (int64_t j = 0; j < s->w.results; j++) to[j] = sums[j % phases * apart + j / phases] + bias;
}

/* All outputs of one group, for one phase of a band's rows. */
static inline void slide_band(const slide *s, int64_t first_row, int64_t row_phase, real *frame,
                              const real *weights, const real *bias, real *result) {
    real *sums = frame + s->inputs * s->channel;
    slide_taps taps[SLIDE_MOST_STRIDE];
    int64_t rows = oj_min(s->band, s->h.sums - first_row);
    for (int64_t phase = 0; phase < s->w.result_phases; phase++)
        slide_list_taps(s, row_phase, phase, &taps[phase]);
    for (int64_t first = 0; first < s->outputs; first += SLIDE_OUTPUTS) {
        const real *own = weights + first * s->taps * s->inputs;
        for (int64_t phase = 0; phase < s->w.result_phases; phase++) {
            real *to = sums + phase * SLIDE_OUTPUTS * s->run;
            int64_t at = 0, end = (rows - 1) * s->pitch + s->w.sums;
            for (; at + SLIDE_BLOCK - V_LANES < end; at += SLIDE_BLOCK)
                slide_block(s, &taps[phase], frame + at, own, to + at, SLIDE_VECTORS);
            for (; at < end; at += V_LANES) slide_block(s, &taps[phase], frame + at, own, to + at, 1);
        }
        for (int64_t k = 0; k < oj_min(s->outputs - first, SLIDE_OUTPUTS); k++)
            for (int64_t i = 0; i < rows; i++) {
                int64_t y = (first_row + i) * s->h.result_phases + row_phase;
                if (y < s->h.results)
                    slide_put_row(s, sums + k * s->run + i * s->pitch, bias ? bias[first + k] : 0,
                                  result + ((first + k) * s->h.results + y) * s->w.results);
            }
    }
}

/* `scratch` is for all threads. Towards the image the weights must be finite, since they meet the frame's
 * zeros. */
static inline void slide_filters(const slide *s, const real *source, const real *weight, const real *bias,
                                 real *result, real *packed, void *scratch) {
    int64_t result_plane = s->h.results * s->w.results;
    int64_t group_weights = (int64_t)(s->weight_bytes / sizeof(real)) / s->groups;
    slide_pack_weights(s, weight, packed);
    OJ_PARALLEL_FOR((double)(s->batch * s->h.sums * s->w.sums) * (double)(s->groups * group_weights) /
                    OJ_PRODUCTS_PER_WORK)
    for (int64_t task = 0; task < s->batch * s->groups * s->bands; task++) {
        int64_t item = task / s->bands, group = item % s->groups, first_row = task % s->bands * s->band;
        real *frame = oj_scratch(scratch, s->scratch_bytes);
        slide_fill_frame(s, source, item, first_row, frame);
        for (int64_t phase = 0; phase < s->h.result_phases; phase++)
            slide_band(s, first_row, phase, frame, packed + group * group_weights,
                       bias ? bias + group * s->outputs : NULL, result + item * s->outputs * result_plane);
    }
}

#endif
