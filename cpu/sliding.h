/* A convolution, or its transpose, over the frames of sliding_frame.h. */
#ifndef OJ_CPU_SLIDING_H
#define OJ_CPU_SLIDING_H

#include "cpu/sliding_frame.h"

/* As [groups, blocks of outputs, taps, inputs, at_once]. */
static inline void slide_pack_weights(const slide *s, const real *weight, real *packed) {
    int64_t blocks = oj_ceil_div(s->outputs, s->at_once);
    int64_t by_output = s->taps * (s->to_image ? 1 : s->inputs),
            by_input = s->taps * (s->to_image ? s->outputs : 1);
    OJ_PARALLEL_FOR(s->groups * s->outputs * s->inputs * s->taps)
    for (int64_t task = 0; task < s->groups * blocks; task++) {
        int64_t first = task % blocks * s->at_once, count = oj_min(s->outputs - first, s->at_once);
        const real *from = weight + task / blocks * s->outputs * s->inputs * s->taps + first * by_output;
        real *to = packed + task * s->taps * s->inputs * s->at_once;
        if (count < s->at_once) memset(to, 0, (size_t)(s->taps * s->inputs * s->at_once) * sizeof(real));
        for (int64_t input = 0; input < s->inputs; input++)
            for (int64_t k = 0; k < count; k++)
                for (int64_t tap = 0; tap < s->taps; tap++)
                    to[(tap * s->inputs + input) * s->at_once + k] =
                        from[k * by_output + input * by_input + tap];
    }
}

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

/* The sums at `count` positions from `first` on, which count only the wanted ones. */
OJ_INLINE void slide_block_across(const slide *s, const slide_taps *taps, const real *frame,
                                  const real *weights, real *to, int64_t first_position, int count) {
    int64_t places[SLIDE_POSITIONS];
    vreal sums[SLIDE_POSITIONS][2];
    SLIDE_EACH(i, count) {
        places[i] = (first_position + i) / s->w.sums * s->pitch + (first_position + i) % s->w.sums;
        SLIDE_EACH(v, 2) sums[i][v] = (vreal){0};
    }
    int64_t top = first_position / s->w.sums * s->h.source_phases;
    int64_t bottom = (first_position + count - 1) / s->w.sums * s->h.source_phases;
    for (int64_t first = 0; first < s->inputs; first += SLIDE_CHANNELS)
        for (int tap = 0; tap < taps->count; tap++) {
            if (taps->rows[tap] + bottom < 0 || taps->rows[tap] + top >= s->h.sources) continue; /* padding */
            const real *from = frame + first * s->channel + taps->places[tap];
            const real *by = weights + taps->weights[tap] + first * SLIDE_ACROSS;
            const real *end = by + oj_min(s->inputs - first, SLIDE_CHANNELS) * SLIDE_ACROSS;
            for (; by < end; by += SLIDE_ACROSS, from += s->channel) {
                vreal values[2] = {v_load(by), v_load(by + V_LANES)};
                SLIDE_EACH(i, count)
                SLIDE_EACH(v, 2) sums[i][v] = v_fma(v_set(from[places[i]]), values[v], sums[i][v]);
            }
        }
    real lanes[SLIDE_POSITIONS][SLIDE_ACROSS];
    SLIDE_EACH(i, count) SLIDE_EACH(v, 2) v_store(lanes[i] + v * V_LANES, sums[i][v]);
    for (int64_t k = 0; k < SLIDE_ACROSS; k++) SLIDE_EACH(i, count) to[k * s->run + places[i]] = lanes[i][k];
}

/* The sums of one block of outputs, for one phase of `rows` rows. */
static inline void slide_rows(const slide *s, const slide_taps *taps, const real *frame, const real *weights,
                              real *to, int64_t rows) {
    int64_t at = 0, end = s->across ? rows * s->w.sums : (rows - 1) * s->pitch + s->w.sums;
    if (s->across) {
        /* A few blocks are one short, so that no position is left for a slow block of its own. */
        int64_t shorter = oj_ceil_div(end, SLIDE_POSITIONS) * SLIDE_POSITIONS - end;
        for (; at < end - shorter * (SLIDE_POSITIONS - 1); at += SLIDE_POSITIONS)
            slide_block_across(s, taps, frame, weights, to, at, SLIDE_POSITIONS);
        for (; end - at >= SLIDE_POSITIONS - 1; at += SLIDE_POSITIONS - 1)
            slide_block_across(s, taps, frame, weights, to, at, SLIDE_POSITIONS - 1);
        for (; at < end; at++) slide_block_across(s, taps, frame, weights, to, at, 1);
        return;
    }
    for (; at + SLIDE_BLOCK - V_LANES < end; at += SLIDE_BLOCK)
        slide_block(s, taps, frame + at, weights, to + at, SLIDE_VECTORS);
    for (; at < end; at += V_LANES) slide_block(s, taps, frame + at, weights, to + at, 1);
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
    int64_t phases = s->w.result_phases, apart = s->at_once * s->run;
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
        slide_list_taps(s, first_row, row_phase, phase, &taps[phase]);
    for (int64_t first = 0; first < s->outputs; first += s->at_once) {
        const real *own = weights + first * s->taps * s->inputs;
        for (int64_t phase = 0; phase < s->w.result_phases; phase++)
            slide_rows(s, &taps[phase], frame, own, sums + phase * s->at_once * s->run, rows);
        for (int64_t k = 0; k < oj_min(s->outputs - first, s->at_once); k++)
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
