/* The rules of grid_sample that one sample at a time and many on vectors have in common. */
#ifndef OJ_REFERENCE_GRID_SAMPLE_RULES_H
#define OJ_REFERENCE_GRID_SAMPLE_RULES_H

#include "ops/grid_sample.h"
#include "reference/taps.h"

enum { X = OJ_SAMPLER_X, GRID = OJ_SAMPLER_GRID, OUTSIDE = -1 };

/* A term of a slope is a product of up to five factors, and half of a flat sum of eight rounds it too. */
enum { OJ_SLOPE_NOISE_U = 9 };

/* A position with a smaller radius is known to half a pixel. */
#define OJ_SHARP_RADIUS 0.49

/* The derivative of a position by its coordinate. */
static inline double oj_scale_of_axis(const oj_sampler *s, double size) {
    return (s->align_corners ? size - 1 : size) / 2;
}

/* Whether every intermediate value is representable, in any order of evaluation: all of them are
 * multiples of half the coordinate's last bit, and smaller than half of `reach`. */
static inline bool oj_is_exact_coordinate(const oj_rounding *how, double g, double size) {
    double magnitude = fabs(g), reach = 2 * (magnitude + 2) * size;
    if (how->storage == OJ_F64) return reach < 0x1p52 && (reach + magnitude) - reach == magnitude;
    double narrow = (float)reach, kept = (float)(narrow + magnitude) - narrow;
    return (reach < 0x1p22 ? kept : -1) == magnitude;
}

/* In pixels. */
static inline oj_ball oj_position_of(const oj_rounding *how, oj_ball g, double size, double scale) {
    double radius = g.r + 4 * how->u * (fabs(g.v) + g.r + 1);
    bool exact = g.r == 0 && oj_is_exact_coordinate(how, g.v, size);
    return oj_around(g.v * scale + (size - 1) / 2, exact ? 0 : radius * scale);
}

/* Where reflections begin. The other edge is as far beyond the last pixel. */
static inline double oj_mirror_of(const oj_sampler *s) {
    return s->align_corners ? 0 : -0.5;
}

/* Mirrors a position into the image, and turns `direction` with each reflection. */
static inline double oj_reflect(const oj_sampler *s, double position, double size, double *direction) {
    double low = oj_mirror_of(s), span = size - 1 - 2 * low, from_low = fabs(position - low);
    if (span == 0) return 0;
    if (position >= low && from_low <= span) return position;
    if (from_low >= 2 * span) from_low = fmod(from_low, 2 * span);
    if ((position < low) != (from_low > span)) *direction = -*direction;
    return low + (from_low > span ? 2 * span - from_low : from_low);
}

static inline int64_t oj_padded_pixel(const oj_sampler *s, int64_t index, int64_t size) {
    double ignored = 1;
    if (index >= 0 && index < size) return index;
    if (s->padding == OJ_BEYOND_ZEROS) return OUTSIDE;
    if (s->padding == OJ_BEYOND_BORDER) return index < 0 ? 0 : size - 1;
    return (int64_t)oj_reflect(s, (double)index, (double)size, &ignored);
}

/* How far outside the image the result still changes. */
static inline double oj_margin_of(const oj_sampler *s) {
    return s->mode == OJ_SAMPLE_CUBIC ? 2 : s->padding == OJ_BEYOND_ZEROS ? 1 : 0;
}

/* A pixel's weight with that of one more axis. The taps' noise covers the product. */
static inline oj_ball oj_times_tap(oj_ball before, const oj_tap *tap) {
    oj_ball w = oj_tap_weight(tap);
    return oj_around(before.v * w.v, fabs(before.v) * w.r + (fabs(w.v) + w.r) * before.r);
}

/* The slope between two neighbours. */
static inline oj_ball oj_pixel_difference(const oj_rounding *how, oj_ball low, oj_ball high) {
    return oj_widen(oj_exact(high.v - low.v),
                    low.r + high.r + OJ_SLOPE_NOISE_U * how->u * (fabs(low.v) + fabs(high.v)));
}

/* The size of a slope's terms, of which its radius is several u. Before they cancel, a kernel may multiply
 * their factors in any order: a partial product can overflow, or underflow and then meet a large pixel. */
static inline double oj_terms_of_slope(const oj_rounding *how, oj_ball slope) {
    return 1 + slope.r * (0.25 / how->u);
}

/* What a channel adds to the derivative by a coordinate, if no partial product overflows. */
static inline oj_ball oj_weighed_slope(const oj_rounding *how, oj_ball upstream, oj_ball slope) {
    return oj_widen(oj_weigh(how, upstream, slope), oj_terms_of_slope(how, slope) * how->tiny);
}

#endif
