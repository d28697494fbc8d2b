/* A convolution, or its transpose, without unfolded windows. A band of rows of all channels is copied once
 * into a frame of zeros. There each tap lies at one distance from every position, so the rows are taken as
 * one long run, with a few sums between them that nobody wants, and a block of sums stays in registers.
 * In a small plane those would be too many, so there the vectors run across the outputs instead.
 *
 * With a stride, the frame has a plane for each phase of the source. A transpose has phases in its result. */
#ifndef OJ_CPU_SLIDING_FRAME_H
#define OJ_CPU_SLIDING_FRAME_H

#include "cpu/gemm.h"
#include "ops/conv.h"

enum {
    SLIDE_OUTPUTS = V_BYTES == 64 ? 8 : 4, /* with the vectors, three quarters of the registers */
    SLIDE_VECTORS = 3,
    SLIDE_BLOCK = SLIDE_VECTORS * V_LANES,
    SLIDE_ACROSS = 2 * V_LANES, /* outputs, for each of a few positions */
    SLIDE_POSITIONS = 6,
    SLIDE_CHANNELS = 64, /* whose part of a block stays in the first cache from tap to tap */
    SLIDE_MOST_TAPS = 64,
    SLIDE_MOST_STRIDE = 4,
    SLIDE_FRAME = 96 << 10, /* elements, for the second cache */
};

/* Of the products, that must be wanted for sliding to beat unfolding. */
#define SLIDE_LEAST_SHARE 0.75

/* Place i of the frame's phase p holds source `lowest + i * source_phases + p`. Sum i of the result's phase p
 * is its element `i * result_phases + p`, and reads places from i to i + reach. */
typedef struct slide_axis {
    oj_conv_axis given;
    int64_t sources, results, sums, source_phases, result_phases, lowest, reach;
} slide_axis;

/* Those of the source's phases that a tap reads. */
static inline int64_t slide_planes(const slide_axis *a) {
    return oj_min(a->source_phases, oj_conv_span(&a->given));
}

typedef struct slide {
    bool to_image;
    int64_t batch, groups, inputs, outputs, taps; /* `inputs` and `outputs` are channels of a group */
    slide_axis h, w;
    int64_t band, bands, pitch;  /* rows of sums in a task; places in a row */
    int64_t run, plane, channel; /* sums in a task; places in a phase, and in all phases */
    int64_t at_once;             /* outputs: SLIDE_OUTPUTS, or SLIDE_ACROSS */
    bool across;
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

/* The share of the products that are wanted, where a block has these outputs. */
static inline double slide_share_of_outputs(const slide *s, int64_t at_once) {
    return (double)s->outputs / (double)(oj_ceil_div(s->outputs, at_once) * at_once);
}

/* Chooses the vectors' direction, and gives the share of the time that goes to wanted products. */
static inline double slide_orient(slide *s) {
    enum { TERMS_FOR_A_STORE = 48 }; /* lane by lane */
    int64_t wanted = s->band * s->w.sums,
            terms = s->inputs * s->taps / s->h.result_phases / s->w.result_phases;
    double along = slide_share_of_outputs(s, SLIDE_OUTPUTS) * (double)wanted / (double)s->run;
    double across =
        slide_share_of_outputs(s, SLIDE_ACROSS) * (double)terms / (double)(terms + TERMS_FOR_A_STORE);
    s->across = across > along && wanted >= (int64_t)SLIDE_POSITIONS * (SLIDE_POSITIONS - 1);
    s->at_once = s->across ? SLIDE_ACROSS : SLIDE_OUTPUTS;
    return s->across ? across : along;
}

static inline slide slide_of(const oj_conv *c, bool to_image) {
    enum { ENOUGH_TASKS = 16, ENOUGH_SUMS = 512 };
    enum { MOST_INPUTS_OF_ONE_TAP = 512 }; /* it reads each once, so they must stay in the first cache */
    slide s = {to_image,
               c->batch,
               c->groups,
               to_image ? c->filters : c->channels,
               to_image ? c->channels : c->filters,
               c->taps};
    if (!oj_conv_is_trivial(&c->d) || (c->taps == 1 && s.inputs > MOST_INPUTS_OF_ONE_TAP) ||
        c->taps > SLIDE_MOST_TAPS || c->batch == 0 || c->pixels == 0 || s.inputs == 0 ||
        s.outputs < SLIDE_OUTPUTS || oj_max(c->h.stride, c->w.stride) > SLIDE_MOST_STRIDE)
        return s;
    s.h = slide_axis_of(&c->h, to_image);
    s.w = slide_axis_of(&c->w, to_image);
    s.pitch = slide_pitch(&s.w);
    int64_t phases = slide_planes(&s.h) * slide_planes(&s.w);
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

    if (slide_orient(&s) < SLIDE_LEAST_SHARE) return s;
    int64_t padded = oj_ceil_div(s.outputs, s.at_once) * s.at_once;
    s.weight_bytes = (size_t)(s.groups * padded * s.inputs * s.taps) * sizeof(real);
    s.scratch_bytes =
        (size_t)(s.inputs * s.channel + s.w.result_phases * s.at_once * s.run + V_LANES) * sizeof(real);
    return s;
}

/* One phase of one channel, for the band that starts at that row of sums. */
static inline void slide_fill_plane(const slide *s, const real *source, int64_t first_row, int64_t phase,
                                    real *plane) {
    int64_t step = s->w.source_phases, left = s->w.lowest + phase % slide_planes(&s->w);
    int64_t begin = oj_ceil_div(oj_max(-left, 0), step);
    int64_t count = oj_min(oj_ceil_div(oj_max(s->w.sources - left, 0), step), s->pitch) - begin;
    memset(plane, 0, (size_t)s->plane * sizeof(real));
    for (int64_t i = 0; i < s->band + s->h.reach && count > 0; i++) {
        int64_t y = s->h.lowest + (first_row + i) * s->h.source_phases + phase / slide_planes(&s->w);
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
    int64_t top = s->h.lowest + first_row * s->h.source_phases, area = s->h.sources * s->w.sources;
    int64_t begin = oj_max(top, 0) * s->w.sources;
    int64_t end = oj_min(top + (s->band + s->h.reach) * s->h.source_phases, s->h.sources) * s->w.sources;
    for (int64_t input = 0; input < s->inputs; input++) {
        const real *plane = source + (item * s->inputs + input) * area;
        /* A band is too short for the processor to see the next one coming. */
        for (int64_t i = begin; i < end && input + 1 < s->inputs; i += 64 / (int64_t)sizeof(real))
            __builtin_prefetch(plane + area + i);
        for (int64_t phase = 0; phase < slide_planes(&s->h) * slide_planes(&s->w); phase++)
            slide_fill_plane(s, plane, first_row, phase, frame + input * s->channel + phase * s->plane);
    }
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
    int64_t rows[SLIDE_MOST_TAPS]; /* of the source, for the band's first row of sums */
} slide_taps;

static inline void slide_list_taps(const slide *s, int64_t first_row, int64_t row_phase, int64_t column_phase,
                                   slide_taps *taps) {
    int64_t rows = s->h.source_phases, columns = s->w.source_phases;
    taps->count = 0;
    for (int64_t tap = 0; tap < s->taps; tap++) {
        int64_t down = slide_distance(s, &s->h, row_phase, tap / s->w.given.taps);
        int64_t right = slide_distance(s, &s->w, column_phase, tap % s->w.given.taps);
        if (down < 0 || right < 0) continue;
        taps->weights[taps->count] = tap * s->inputs * s->at_once;
        taps->rows[taps->count] = s->h.lowest + first_row * rows + down;
        taps->places[taps->count++] = (down % rows * slide_planes(&s->w) + right % columns) * s->plane +
                                      down / rows * s->pitch + right / columns;
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare */
#define SLIDE_EACH(i, count) _Pragma("GCC unroll 8") for (int64_t i = 0; (i) < (count); (i)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
