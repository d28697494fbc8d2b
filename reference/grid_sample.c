/* grid_sample: y = sum over taps of (the product of each axis's weight) * x.
 *
 * A coordinate is a ball. Its taps are all the pixels that any position in the ball would touch, so
 * a ball that holds a cell's edge or a tie has one tap more than a kernel uses. */
#include "ops/grid_sample.h"
#include "reference/reference.h"
#include "reference/taps.h"

enum { X = OJ_SAMPLER_X, GRID = OJ_SAMPLER_GRID, MOST_TAPS = 5, MOST_PIXELS = 27, OUTSIDE = -1 };

static const double KEYS_A = -0.75;

typedef struct axis_taps {
    oj_ball position; /* in pixels */
    double scale;     /* its derivative by the coordinate */
    int64_t first;    /* the first tap's position, before padding */
    int count;
    oj_tap taps[MOST_TAPS];
} axis_taps;

typedef enum sample_kind {
    SHARP,     /* every position is known to half a pixel */
    EMPTY,     /* zero padding and nothing else */
    VAGUE,     /* rounding could put it anywhere in the plane */
    UNDEFINED, /* a coordinate is not finite */
} sample_kind;

typedef struct sample {
    sample_kind kind;
    axis_taps along[3];
    int count;
    int64_t offsets[MOST_PIXELS]; /* in a plane, or OUTSIDE; the first axis varies fastest */
} sample;

/* Whether every intermediate value is representable, in any order of evaluation: all of them are
 * multiples of half the coordinate's last bit, and smaller than half of `reach`. */
static bool is_exact(double g, double size) {
    double magnitude = fabs(g), reach = 2 * (magnitude + 2) * size;
    if (oj_now.storage == OJ_F64) return reach < 0x1p52 && (reach + magnitude) - reach == magnitude;
    double narrow = (float)reach;
    return reach < 0x1p22 && (float)(narrow + magnitude) - narrow == magnitude;
}

static void unnormalize(const oj_sampler *s, double g, double size, axis_taps *a) {
    if (fabs(g) > 1e30) g = copysign(1e30, g); /* as far outside, and clear of overflow */
    a->scale = (s->align_corners ? size - 1 : size) / 2;
    a->position.v = g * a->scale + (size - 1) / 2;
    a->position.r = is_exact(g, size) ? 0 : 4 * oj_now.u * (fabs(g) + 1) * a->scale;
}

/* Mirrors a position into the image, and turns `direction` with each reflection. */
static double reflect(const oj_sampler *s, double position, double size, double *direction) {
    double low = s->align_corners ? 0 : -0.5, span = size - 1 - 2 * low, from_low = fabs(position - low);
    if (span == 0) return 0;
    if (position >= low && from_low <= span) return position;
    if (from_low >= 2 * span) from_low = fmod(from_low, 2 * span);
    if ((position < low) != (from_low > span)) *direction = -*direction;
    return low + (from_low > span ? 2 * span - from_low : from_low);
}

static int64_t padded_index(const oj_sampler *s, int64_t index, int64_t size) {
    double ignored = 1;
    if (index >= 0 && index < size) return index;
    if (s->padding == OJ_BEYOND_ZEROS) return OUTSIDE;
    if (s->padding == OJ_BEYOND_BORDER) return index < 0 ? 0 : size - 1;
    return (int64_t)reflect(s, (double)index, (double)size, &ignored);
}

/* Brings the position back to the image. Returns false if it touches nothing but zero padding. */
static bool pad_position(const oj_sampler *s, double size, axis_taps *a) {
    oj_ball *p = &a->position;
    if (s->padding == OJ_BEYOND_REFLECTION) p->v = reflect(s, p->v, size, &a->scale);
    /* How far outside the image the result still changes. */
    double margin = s->mode == OJ_SAMPLE_CUBIC ? 2 : s->padding == OJ_BEYOND_ZEROS ? 1 : 0;
    if (p->v + p->r >= -margin && p->v - p->r <= size - 1 + margin) return true;
    *p = oj_exact(p->v < 0 ? -margin : size - 1 + margin);
    if (s->mode != OJ_SAMPLE_CUBIC) a->scale = 0;
    return s->padding != OJ_BEYOND_ZEROS;
}

/* floor() is a call into libm on the baseline x86-64. */
static int64_t floor_of(double v) {
    int64_t truncated = (int64_t)v;
    return truncated - ((double)truncated > v);
}

static void find_nearest_taps(const oj_sampler *s, int64_t size, axis_taps *a) {
    oj_ball p = a->position;
    int64_t nominal = llrint(p.v), other = llrint(p.v < (double)nominal ? p.v - p.r : p.v + p.r);
    double share = other == nominal ? 1 : 0.5;
    a->count = other == nominal ? 1 : 2;
    a->taps[0] = (oj_tap){padded_index(s, nominal, size), share, 1 - share, 0};
    a->taps[1] = (oj_tap){padded_index(s, other, size), share, 1 - share, 0};
}

static void find_taps(const oj_sampler *s, int64_t size, axis_taps *a) {
    oj_ball p = a->position;
    int support = s->mode == OJ_SAMPLE_CUBIC ? 2 : 1;
    a->first = -floor_of(p.r - p.v) - support;
    a->count = (int)(floor_of(p.v + p.r) + support - a->first) + 1;
    for (int k = 0; k < a->count; k++) {
        int64_t index = padded_index(s, a->first + k, size);
        double distance = p.v - (double)(a->first + k);
        a->taps[k] = s->mode == OJ_SAMPLE_CUBIC ? oj_cubic_tap(index, distance, p.r, KEYS_A)
                                                : oj_linear_tap(index, distance, p.r);
    }
}

/* Extends the sample's pixels by one more axis. */
static void add_axis(sample *at, const axis_taps *a, int64_t stride) {
    for (int k = a->count - 1; k >= 0; k--)
        for (int i = 0; i < at->count; i++) {
            bool outside = at->offsets[i] == OUTSIDE || a->taps[k].index == OUTSIDE;
            at->offsets[k * at->count + i] = outside ? OUTSIDE : at->offsets[i] + a->taps[k].index * stride;
        }
    at->count *= a->count;
}

/* Finds sample number `i` of the whole grid. */
static void locate(const oj_ref *ref, const oj_sampler *s, int64_t i, sample *at) {
    bool finite = true, touches = true, sharp = true;
    for (int axis = 0; axis < s->axes; axis++) {
        double g = oj_at(&ref->in[GRID], i * s->axes + axis), size = (double)s->size[axis];
        finite &= isfinite(g) != 0;
        unnormalize(s, finite ? g : 0, size, &at->along[axis]);
        touches &= pad_position(s, size, &at->along[axis]);
        sharp &= at->along[axis].position.r < 0.49;
    }
    at->kind = !finite ? UNDEFINED : !touches ? EMPTY : !sharp ? VAGUE : SHARP;
    at->count = 1;
    at->offsets[0] = 0;
    for (int axis = 0; axis < s->axes && at->kind == SHARP; axis++) {
        if (s->mode == OJ_SAMPLE_NEAREST)
            find_nearest_taps(s, s->size[axis], &at->along[axis]);
        else
            find_taps(s, s->size[axis], &at->along[axis]);
        add_axis(at, &at->along[axis], s->stride[axis]);
    }
}

static void read_pixels(const oj_ref *ref, const oj_sampler *s, const sample *at, int64_t plane,
                        oj_ball *pixels) {
    for (int i = 0; i < at->count; i++)
        pixels[i] =
            oj_exact(at->offsets[i] == OUTSIDE ? 0 : oj_at(&ref->in[X], plane * s->pixels + at->offsets[i]));
}

/* Mixes the pixels along one axis after the other. Along `replaced`, it uses the taps `instead`. */
static inline oj_ball mix_pixels(const oj_sampler *s, const sample *at, const oj_ball *pixels, int replaced,
                                 const oj_tap *instead) {
    oj_ball mixed[MOST_PIXELS];
    int left = at->count;
    for (int axis = 0; axis < s->axes; axis++) {
        const oj_tap *taps = axis == replaced ? instead : at->along[axis].taps;
        int count = at->along[axis].count, lines = 0;
        for (int i = 0; i < left; i += count)
            mixed[lines++] = count == 2 ? oj_mix(taps, pixels + i, 2) : oj_mix(taps, pixels + i, count);
        pixels = mixed;
        left = lines;
    }
    return pixels[0];
}

/* The range of each plane of one batch item, kept for the next vague sample. */
typedef struct plane_ranges {
    oj_ball *of_channel;
    int64_t item;
} plane_ranges;

static oj_ball plane_range(oj_ref *ref, const oj_sampler *s, plane_ranges *ranges, int64_t item,
                           int64_t channel) {
    if (ranges->of_channel && ranges->item == item) return ranges->of_channel[channel];
    if (!ranges->of_channel) ranges->of_channel = OJ_NEW(ref->scratch, oj_ball, s->channels);
    ranges->item = item;
    for (int64_t c = 0; c < s->channels; c++) {
        int64_t start = (item * s->channels + c) * s->pixels;
        oj_ball range = s->padding == OJ_BEYOND_ZEROS ? oj_exact(0) : oj_get(&ref->in[X], start);
        for (int64_t i = 0; i < s->pixels; i++) range = oj_hull(range, oj_get(&ref->in[X], start + i));
        /* The rounding of the noisiest sample, a bicubic one. */
        range = oj_widen(range, 256 * oj_now.u * (fabs(range.v) + range.r));
        ranges->of_channel[c] = oj_is_finite(range) ? range : oj_unspecified();
    }
    return ranges->of_channel[channel];
}

/* The most that the magnitudes of a sample's weights add up to, and those of their derivatives. */
static double weight_gain(const oj_sampler *s) {
    return s->mode == OJ_SAMPLE_CUBIC ? 1.375 * 1.375 : 1;
}

static double slope_gain(const oj_sampler *s) {
    return s->mode == OJ_SAMPLE_CUBIC ? 3 * 1.375 : 2;
}

static int64_t each_sample(const oj_problem *p) {
    oj_sampler s = oj_sampler_of(p);
    return s.batch * s.samples;
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    sample at;
    oj_ball pixels[MOST_PIXELS];
    for (int64_t i = begin; i < end; i++) {
        int64_t item = i / s.samples, place = i % s.samples;
        locate(ref, &s, i, &at);
        for (int64_t c = 0; c < s.channels; c++) {
            int64_t plane = item * s.channels + c, to = plane * s.samples + place;
            if (at.kind == SHARP) {
                read_pixels(ref, &s, &at, plane, pixels);
                if (s.mode == OJ_SAMPLE_NEAREST)
                    oj_put_any(ref, 0, to, pixels, at.count);
                else
                    oj_put(ref, 0, to, mix_pixels(&s, &at, pixels, -1, NULL));
            } else if (at.kind == VAGUE) {
                oj_ball range = plane_range(ref, &s, &ranges, item, c);
                oj_put(ref, 0, to, (oj_ball){range.v, weight_gain(&s) * range.r});
            } else {
                oj_put(ref, 0, to, at.kind == EMPTY ? oj_exact(0) : oj_unspecified());
            }
        }
    }
}

/* The derivatives of an axis's weights by its position. A tent's are -1 and 1 on the two ends of a
 * cell; with three taps the ball holds an edge, and `side` picks the cell. */
static void find_slopes(const oj_sampler *s, const axis_taps *a, int side, oj_tap *slopes) {
    for (int k = 0; k < a->count; k++) {
        double distance = a->position.v - (double)(a->first + k);
        bool cubic = s->mode == OJ_SAMPLE_CUBIC;
        double slope = cubic ? oj_keys_slope(distance, KEYS_A) : (k == side + 1) - (k == side);
        slopes[k] = (oj_tap){.weight = slope,
                             .drift = cubic ? OJ_KEYS_CURVATURE * a->position.r : 0,
                             .noise = (cubic ? oj_keys_noise(distance) : 0) + 9 * oj_now.u * fabs(slope)};
    }
}

/* The gradient of one coordinate: scale * sum over channels of upstream * dy/dposition. */
static oj_ball coordinate_gradient(oj_ref *ref, const oj_sampler *s, const sample *at, plane_ranges *ranges,
                                   int64_t item, int64_t place, int axis, int side) {
    oj_tap slopes[MOST_TAPS];
    oj_ball pixels[MOST_PIXELS];
    oj_sum sum = {0};
    double scale = at->along[axis].scale;
    if (at->kind == SHARP) find_slopes(s, &at->along[axis], side, slopes);
    for (int64_t c = 0; c < s->channels; c++) {
        int64_t plane = item * s->channels + c;
        oj_ball upstream = oj_get(ref->upstream, plane * s->samples + place), slope = oj_exact(0);
        if (!isfinite(upstream.v)) return oj_unspecified();
        if (at->kind == EMPTY) continue;
        if (at->kind == VAGUE) {
            slope.r = slope_gain(s) * plane_range(ref, s, ranges, item, c).r;
        } else {
            read_pixels(ref, s, at, plane, pixels);
            slope = mix_pixels(s, at, pixels, axis, slopes);
        }
        /* The radius is several u of the terms, which a kernel may scale before they cancel. */
        if (slope.r * (1 + fabs(upstream.v)) * (1 + fabs(scale)) > 4 * oj_now.u * oj_now.huge)
            return oj_unspecified();
        oj_sum_add(&sum, oj_weigh(upstream, slope));
    }
    return oj_weigh(oj_exact(scale), oj_sum_total(&sum));
}

static void backward_grid(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    sample at;
    for (int64_t i = begin; i < end; i++) {
        int64_t item = i / s.samples, place = i % s.samples;
        locate(ref, &s, i, &at);
        for (int axis = 0; axis < s.axes; axis++) {
            int64_t to = i * s.axes + axis;
            if (at.kind == UNDEFINED || s.mode == OJ_SAMPLE_NEAREST) {
                oj_put(ref, OJ_GRAD(GRID), to, at.kind == UNDEFINED ? oj_unspecified() : oj_exact(0));
                continue;
            }
            oj_ball gradient = coordinate_gradient(ref, &s, &at, &ranges, item, place, axis, 0);
            const axis_taps *a = &at.along[axis];
            if (at.kind == SHARP && s.mode == OJ_SAMPLE_LINEAR && a->count == 3 && a->scale != 0)
                oj_put_between(ref, OJ_GRAD(GRID), to, gradient,
                               coordinate_gradient(ref, &s, &at, &ranges, item, place, axis, 1));
            else
                oj_put(ref, OJ_GRAD(GRID), to, gradient);
        }
    }
}

/* The weight of each of a sample's pixels. The taps' noise has the rounding of these products. */
static void find_weights(const oj_sampler *s, const sample *at, oj_ball *weights) {
    int count = 1;
    weights[0] = oj_exact(1);
    for (int axis = 0; axis < s->axes; axis++) {
        const axis_taps *a = &at->along[axis];
        for (int k = a->count - 1; k >= 0; k--)
            for (int i = 0; i < count; i++) {
                oj_ball w = oj_tap_weight(&a->taps[k]), before = weights[i];
                weights[k * count + i] =
                    (oj_ball){before.v * w.v, fabs(before.v) * w.r + (fabs(w.v) + w.r) * before.r};
            }
        count *= a->count;
    }
}

/* The gradient of x is scattered for this many channels at once, which share the work of locating. */
enum { GROUP = 4 };

static int64_t each_group(const oj_problem *p) {
    oj_sampler s = oj_sampler_of(p);
    return s.batch * oj_ceil_div(s.channels, GROUP);
}

/* `sums` is [pixels, width], for the planes from `plane` on. */
static void scatter_group(oj_ref *ref, const oj_sampler *s, int64_t plane, int64_t width, oj_sum *sums) {
    int64_t item = plane / s->channels;
    double anywhere[GROUP] = {0}; /* what samples without a known place may add to any pixel */
    sample at;
    oj_ball weights[MOST_PIXELS];
    for (int64_t place = 0; place < s->samples; place++) {
        locate(ref, s, item * s->samples + place, &at);
        if (at.kind == SHARP) find_weights(s, &at, weights);
        for (int64_t c = 0; c < width && at.kind != EMPTY; c++) {
            oj_ball upstream = oj_get(ref->upstream, (plane + c) * s->samples + place);
            if (at.kind != SHARP)
                anywhere[c] += at.kind == VAGUE ? weight_gain(s) * fabs(upstream.v) : INFINITY;
            for (int i = 0; i < at.count && at.kind == SHARP; i++)
                if (at.offsets[i] != OUTSIDE)
                    oj_sum_add(&sums[at.offsets[i] * width + c], oj_weigh(weights[i], upstream));
        }
    }
    for (int64_t i = 0; i < s->pixels; i++)
        for (int64_t c = 0; c < width; c++) {
            oj_ball total = oj_sum_total(&sums[i * width + c]);
            if (anywhere[c] != 0)
                total = isfinite(anywhere[c]) ? oj_add(total, (oj_ball){0, 1.01 * anywhere[c]})
                                              : oj_unspecified();
            oj_put(ref, OJ_GRAD(X), (plane + c) * s->pixels + i, total);
        }
}

static void backward_x(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    int64_t groups = oj_ceil_div(s.channels, GROUP);
    oj_sum *sums = OJ_NEW(ref->scratch, oj_sum, s.pixels * oj_min(s.channels, GROUP));
    for (int64_t group = begin; group < end; group++) {
        int64_t channel = group % groups * GROUP, width = oj_min(s.channels - channel, GROUP);
        if (group > begin) memset(sums, 0, (size_t)(s.pixels * width) * sizeof *sums);
        scatter_group(ref, &s, group / groups * s.channels + channel, width, sums);
    }
}

const oj_reference oj_references_grid_sample[] = {
    {"grid_sample",
     {{OJ_BIT(0), each_sample, forward},
      {OJ_BIT(OJ_GRAD(X)), each_group, backward_x},
      {OJ_BIT(OJ_GRAD(GRID)), each_sample, backward_grid}}},
    {0},
};
