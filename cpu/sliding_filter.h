/* The weight's gradient over the frames of sliding_frame.h. The vectors run along the filters, so a band of
 * the response is transposed first, and each of a few pairs of a channel and a tap multiplies it by one pixel
 * after another. The bands are summed in a fixed number of pieces. */
#ifndef OJ_CPU_SLIDING_FILTER_H
#define OJ_CPU_SLIDING_FILTER_H

#include "cpu/sliding_frame.h"

enum { SLIDE_FILTERS_OF_A_TASK = 64 }; /* enough to pay for its own frames */
enum { SLIDE_FILTERS = SLIDE_ACROSS, SLIDE_PAIRS = V_BYTES == 64 ? 8 : 6 };

/* A piece's sums are [groups, blocks of filters, pairs, SLIDE_FILTERS]. */
typedef struct filter_slide {
    slide s;
    int64_t pairs, blocks, piece_sums, pieces, sets; /* `pairs` is padded */
    size_t partial_bytes, scratch_bytes;             /* both 0 where unfolding does better */
} filter_slide;

static inline filter_slide filter_slide_of(const oj_conv *c) {
    enum { ENOUGH_TASKS = 16, MOST_SUMS = 1 << 24 };
    filter_slide f = {slide_of(c, false)};
    const slide *s = &f.s;
    f.blocks = oj_ceil_div(s->outputs, SLIDE_FILTERS);
    if (!s->scratch_bytes || s->taps == 1 || slide_share_of_outputs(s, SLIDE_FILTERS) < SLIDE_LEAST_SHARE)
        return f;
    f.pairs = oj_ceil_div(s->inputs * s->taps, SLIDE_PAIRS) * SLIDE_PAIRS;
    f.piece_sums = s->groups * f.blocks * f.pairs * SLIDE_FILTERS;
    f.sets = oj_ceil_div(s->outputs, SLIDE_FILTERS_OF_A_TASK);
    f.pieces = oj_min(oj_ceil_div(ENOUGH_TASKS, s->groups * f.sets), s->batch * s->bands);
    if (f.pieces * f.piece_sums > MOST_SUMS) return f;
    f.partial_bytes = (size_t)(f.pieces * f.piece_sums) * sizeof(real);
    f.scratch_bytes = (size_t)(s->inputs * s->channel + s->band * s->w.sums * SLIDE_FILTERS) * sizeof(real);
    return f;
}

/* `count` positions of some filters' planes become [count, SLIDE_FILTERS]. */
static inline void slide_transpose(const real *planes, int64_t plane, int64_t filters, int64_t count,
                                   real *to) {
    enum { AT_ONCE = 64 };
    if (filters < SLIDE_FILTERS) memset(to, 0, (size_t)(count * SLIDE_FILTERS) * sizeof(real));
    for (int64_t first = 0; first < count; first += AT_ONCE)
        for (int64_t filter = 0; filter < filters; filter++)
            for (int64_t i = first; i < oj_min(first + AT_ONCE, count); i++)
                to[i * SLIDE_FILTERS + filter] = planes[filter * plane + i];
}

/* A pair beyond the last repeats it. */
OJ_INLINE void slide_add_pairs(const slide *s, const slide_taps *taps, const real *frame,
                               const real *response, int64_t rows, int64_t first_pair, bool adds, real *to) {
    const real *pixels[SLIDE_PAIRS];
    vreal sums[SLIDE_PAIRS][2];
    SLIDE_EACH(k, SLIDE_PAIRS) {
        int64_t pair = oj_min(first_pair + k, s->inputs * s->taps - 1);
        pixels[k] = frame + pair / s->taps * s->channel + taps->places[pair % s->taps];
        SLIDE_EACH(v, 2) sums[k][v] = adds ? v_load(to + k * SLIDE_FILTERS + v * V_LANES) : (vreal){0};
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t at = row * s->pitch, end = at + s->w.sums; at < end; at++, response += SLIDE_FILTERS) {
            vreal values[2] = {v_load(response), v_load(response + V_LANES)};
            SLIDE_EACH(k, SLIDE_PAIRS)
            SLIDE_EACH(v, 2) sums[k][v] = v_fma(v_set(pixels[k][at]), values[v], sums[k][v]);
        }
    SLIDE_EACH(k, SLIDE_PAIRS) SLIDE_EACH(v, 2) v_store(to + k * SLIDE_FILTERS + v * V_LANES, sums[k][v]);
}

static inline void slide_sum_piece(const filter_slide *f, int64_t piece, int64_t group, int64_t set,
                                   const real *image, const real *response, real *frame, real *sums) {
    const slide *s = &f->s;
    real *transposed = frame + s->inputs * s->channel;
    int64_t all = s->batch * s->bands, first = all * piece / f->pieces, plane = s->h.sums * s->w.sums;
    int64_t end = oj_min((set + 1) * SLIDE_FILTERS_OF_A_TASK, s->outputs);
    slide_taps taps;
    slide_list_taps(s, 0, 0, 0, &taps);
    for (int64_t band = first; band < all * (piece + 1) / f->pieces; band++) {
        int64_t item = band / s->bands * s->groups + group, first_row = band % s->bands * s->band;
        int64_t rows = oj_min(s->band, s->h.sums - first_row);
        slide_fill_frame(s, image, item, first_row, frame);
        for (int64_t filter = set * SLIDE_FILTERS_OF_A_TASK; filter < end; filter += SLIDE_FILTERS) {
            slide_transpose(response + (item * s->outputs + filter) * plane + first_row * s->w.sums, plane,
                            oj_min(s->outputs - filter, SLIDE_FILTERS), rows * s->w.sums, transposed);
            for (int64_t pair = 0; pair < f->pairs; pair += SLIDE_PAIRS)
                slide_add_pairs(s, &taps, frame, transposed, rows, pair, band > first,
                                sums + filter * f->pairs + pair * SLIDE_FILTERS);
        }
    }
}

/* `scratch` is for all threads. */
static inline void slide_to_filter(const filter_slide *f, const real *image, const real *response,
                                   real *weight, real *partial, void *scratch) {
    const slide *s = &f->s;
    int64_t block_sums = f->pairs * SLIDE_FILTERS, pairs = s->inputs * s->taps;
    OJ_PARALLEL_FOR((double)(s->batch * s->h.sums * s->w.sums) * (double)f->piece_sums / OJ_PRODUCTS_PER_WORK)
    for (int64_t task = 0; task < f->pieces * s->groups * f->sets; task++) {
        int64_t part = task / f->sets;
        slide_sum_piece(f, part / s->groups, part % s->groups, task % f->sets, image, response,
                        oj_scratch(scratch, f->scratch_bytes), partial + part * f->blocks * block_sums);
    }
    OJ_PARALLEL_FOR(f->pieces * f->piece_sums)
    for (int64_t block = 0; block < s->groups * f->blocks; block++) {
        real *sums = partial + block * block_sums;
        int64_t first = block % f->blocks * SLIDE_FILTERS;
        for (int64_t piece = 1; piece < f->pieces; piece++)
            oj_add_row(sums, sums + piece * f->piece_sums, block_sums);
        for (int64_t filter = 0; filter < oj_min(s->outputs - first, SLIDE_FILTERS); filter++) {
            real *to = weight + (block / f->blocks * s->outputs + first + filter) * pairs;
            for (int64_t pair = 0; pair < pairs; pair++) to[pair] = sums[pair * SLIDE_FILTERS + filter];
        }
    }
}

#endif
