#include "reference/grid_sample_cells.h"

#include "reference/vector_loop.h"
#include "reference/vector_sums.h"

/* Loops take whole vectors of floats, to which a run is rounded. */
enum { LANES = 8 };

/* No product of such pixels, gradients and positions nears an overflow. */
static const double TAME = 0x1p24;

static int64_t in_whole_vectors(int64_t count) {
    return (count + LANES - 1) & -LANES;
}

static void load_padded(double *to, const oj_balls *x, int64_t first, int64_t step, int64_t count) {
    memset(to + in_whole_vectors(count) - LANES, 0, LANES * sizeof *to);
    oj_load_all(to, x->data, x->desc.dtype, first, step, count);
}

/* ---- Where they lie ---- */

typedef struct axis {
    double size, scale, margin, mirror; /* a position beyond a mirror is left to the scalar rule */
} axis;

/* Returns the lower pixel. */
static inline double find_cell(const oj_rounding *how, oj_cells *c, int along, axis a, double g, int64_t k) {
    const oj_ball p = oj_position_of(how, oj_exact(g), a.size, a.scale);
    const double low = -floor(p.r - p.v) - 1, last = a.size - 1;
    double radius = p.r < OJ_SHARP_RADIUS ? p.r : NAN;
    radius = floor(p.v + p.r) == low ? radius : NAN;
    radius = oj_least(p.v + p.r + a.margin, last + a.margin - (p.v - p.r)) >= 0 ? radius : NAN;
    radius = oj_least(p.v - a.mirror, last - a.mirror - p.v) > 0 ? radius : NAN;
    c->radius[along][k] = radius = fabs(g) <= TAME ? radius : NAN;
    c->from_low[along][k] = p.v - low;
    c->from_high[along][k] = p.v - (low + 1);
    return radius >= 0 ? low : 0;
}

OJ_ON_VECTORS static void find_along(oj_cells *restrict c, int along, double *restrict lows) {
    const oj_rounding how = oj_plain_rounding(c->ref->how, OJ_F32);
    const oj_sampler *s = c->s;
    const double size = (double)s->size[along];
    const axis a = {size, oj_scale_of_axis(s, size), oj_margin_of(s),
                    s->padding == OJ_BEYOND_REFLECTION ? oj_mirror_of(s) : -INFINITY};
    const int64_t count = in_whole_vectors(c->count);
#pragma omp simd
    for (int64_t k = 0; k < count; k++) lows[k] = find_cell(&how, c, along, a, lows[k], k);
}

static bool may_have_cells(const oj_ref *ref, const oj_sampler *s) {
    return s->axes == 2 && s->mode == OJ_SAMPLE_LINEAR && s->pixels > 0 && ref->in[GRID].data &&
           oj_suits_vectors(ref->how, s->samples * s->channels) && oj_sums_in_f32(ref->how) &&
           (ref->in[X].data || ref->wanted == OJ_BIT(OJ_GRAD(X))) &&
           (ref->wanted == OJ_BIT(0) || ref->upstream->data);
}

void oj_cells_find(oj_cells *cells, const oj_ref *ref, const oj_sampler *s, int64_t begin, int64_t end) {
    cells->ref = ref;
    cells->s = s;
    cells->item = begin / s->samples;
    cells->place = begin % s->samples;
    cells->count = oj_min(oj_min(end - begin, s->samples - cells->place), OJ_MOST_CELLS);
    cells->any = may_have_cells(ref, s);
    if (!cells->any) return;
    oj_by_cell lows[2];
    for (int along = 0; along < 2; along++) {
        load_padded(lows[along], &ref->in[GRID], 2 * begin + along, 2, cells->count);
        find_along(cells, along, lows[along]);
    }
    const oj_sampler own = *s;
    for (int64_t k = 0, count = cells->count; k < count; k++) {
        const int64_t column = (int64_t)lows[0][k], row = (int64_t)lows[1][k];
        const int64_t columns[] = {oj_padded_pixel(&own, column, own.size[0]),
                                   oj_padded_pixel(&own, column + 1, own.size[0])};
        const int64_t rows[] = {oj_padded_pixel(&own, row, own.size[1]),
                                oj_padded_pixel(&own, row + 1, own.size[1])};
#pragma GCC unroll OJ_CORNERS
        for (int i = 0; i < OJ_CORNERS; i++)
            cells->offsets[i][k] =
                (columns[i % 2] | rows[i / 2]) < 0 ? OUTSIDE : columns[i % 2] + rows[i / 2] * own.stride[1];
    }
}

/* ---- One channel ---- */

typedef struct operands {
    oj_by_cell pixels[OJ_CORNERS], upstream;
} operands;

OJ_ALWAYS_INLINE void gather(double *restrict to, const void *data, oj_dtype dtype, int64_t first,
                             const int64_t *offsets, int64_t count) {
    for (int64_t k = 0; k < count; k++)
        to[k] = offsets[k] == OUTSIDE ? 0 : oj_load(data, dtype, first + offsets[k]);
}

static void load_pixels(const oj_cells *c, int64_t channel, operands *o) {
    const oj_balls *x = &c->ref->in[X];
    const int64_t first = (c->item * c->s->channels + channel) * c->s->pixels;
    for (int i = 0; i < OJ_CORNERS; i++) {
        memset(o->pixels[i] + in_whole_vectors(c->count) - LANES, 0, LANES * sizeof(double));
        if (x->desc.dtype == OJ_F32)
            gather(o->pixels[i], x->data, OJ_F32, first, c->offsets[i], c->count);
        else
            gather(o->pixels[i], x->data, x->desc.dtype, first, c->offsets[i], c->count);
    }
}

static void load_upstream(const oj_cells *c, int64_t channel, operands *o) {
    load_padded(o->upstream, c->ref->upstream,
                (c->item * c->s->channels + channel) * c->s->samples + c->place, 1, c->count);
}

static inline oj_tap tap_of(const oj_rounding *how, const oj_cells *c, int along, bool high, int64_t k) {
    return oj_linear_tap(how, 0, high ? c->from_high[along][k] : c->from_low[along][k], c->radius[along][k]);
}

static inline oj_ball mix_along(const oj_rounding *how, const oj_cells *c, int along, int64_t k, oj_ball low,
                                oj_ball high) {
    return oj_mix_two(how, tap_of(how, c, along, false, k), low, tap_of(how, c, along, true, k), high);
}

static inline oj_ball pixel_of(const operands *o, int corner, int64_t k) {
    return oj_exact(o->pixels[corner][k]);
}

static inline double size_of_pixels(const operands *o, int64_t k) {
    return fabs(o->pixels[0][k]) + fabs(o->pixels[1][k]) + fabs(o->pixels[2][k]) + fabs(o->pixels[3][k]);
}

/* `size` is that of the ball's operands. */
static inline void set_ball(oj_cell_balls *to, const oj_cells *c, int64_t k, double size, oj_ball ball) {
    to->v[k] = ball.v;
    to->r[k] = size + c->radius[0][k] + c->radius[1][k] <= TAME ? ball.r : NAN;
    to->s2[k] = ball.s2;
    to->e[k] = ball.e;
}

static inline void mix_at(const oj_rounding *how, const oj_cells *c, const operands *o, int64_t k,
                          oj_cell_balls *y) {
    const oj_ball above = mix_along(how, c, 0, k, pixel_of(o, 0, k), pixel_of(o, 1, k));
    const oj_ball below = mix_along(how, c, 0, k, pixel_of(o, 2, k), pixel_of(o, 3, k));
    set_ball(y, c, k, size_of_pixels(o, k), mix_along(how, c, 1, k, above, below));
}

static inline void slope_at(const oj_rounding *how, const oj_cells *c, const operands *o, int along,
                            int64_t k, oj_cell_balls *terms) {
    const oj_ball slope = mix_along(how, c, 1 - along, k,
                                    oj_pixel_difference(how, pixel_of(o, 0, k), pixel_of(o, 1 + along, k)),
                                    oj_pixel_difference(how, pixel_of(o, 2 - along, k), pixel_of(o, 3, k)));
    set_ball(terms, c, k, size_of_pixels(o, k) + fabs(o->upstream[k]),
             oj_weighed_slope(how, oj_operand(how, o->upstream[k]), slope));
}

static inline void spread_at(const oj_rounding *how, const oj_cells *c, const operands *o, int corner,
                             int64_t k, oj_cell_balls *terms) {
    const oj_tap across = tap_of(how, c, 0, corner % 2, k), down = tap_of(how, c, 1, corner / 2, k);
    const oj_ball weight = oj_times_tap(oj_times_tap(oj_exact(1), &across), &down);
    set_ball(terms, c, k, fabs(o->upstream[k]), oj_weigh(how, weight, oj_operand(how, o->upstream[k])));
}

typedef enum rule { MIX, SLOPES, SPREAD } rule;

OJ_ON_VECTORS static void apply(rule r, const oj_cells *restrict c, const operands *restrict o,
                                oj_cell_balls *restrict to) {
    const oj_rounding how = oj_plain_rounding(c->ref->how, OJ_F32);
    const int64_t count = in_whole_vectors(c->count);
    if (r == MIX) {
#pragma omp simd
        for (int64_t k = 0; k < count; k++) mix_at(&how, c, o, k, to);
    } else if (r == SLOPES) {
#pragma GCC unroll 2
        for (int along = 0; along < 2; along++)
#pragma omp simd
            for (int64_t k = 0; k < count; k++) slope_at(&how, c, o, along, k, &to[along]);
    } else {
#pragma GCC unroll OJ_CORNERS
        for (int corner = 0; corner < OJ_CORNERS; corner++)
#pragma omp simd
            for (int64_t k = 0; k < count; k++) spread_at(&how, c, o, corner, k, &to[corner]);
    }
}

void oj_cells_mix(const oj_cells *cells, int64_t channel, oj_cell_balls *y) {
    operands o;
    load_pixels(cells, channel, &o);
    apply(MIX, cells, &o, y);
}

void oj_cells_slopes(const oj_cells *cells, int64_t channel, oj_cell_balls terms[2]) {
    operands o;
    load_pixels(cells, channel, &o);
    load_upstream(cells, channel, &o);
    apply(SLOPES, cells, &o, terms);
}

void oj_cells_spread(const oj_cells *cells, int64_t channel, oj_cell_balls terms[OJ_CORNERS]) {
    operands o;
    load_upstream(cells, channel, &o);
    apply(SPREAD, cells, &o, terms);
}
