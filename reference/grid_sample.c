/* grid_sample: y = sum over taps of (the product of each axis's weight) * x.
 *
 * A coordinate is a ball. Its taps are all the pixels that any position in the ball would touch, so
 * a ball that holds a cell's edge or a tie has one tap more than a kernel uses. */
#include "ops/grid_sample.h"
#include "base/parallel.h"
#include "reference/reference.h"
#include "reference/taps.h"

enum { X = OJ_SAMPLER_X, GRID = OJ_SAMPLER_GRID, MOST_TAPS = 5, MOST_PIXELS = 27, OUTSIDE = -1 };

/* The gradient of x is scattered for this many channels at once, which share the work of locating. */
enum { GROUP = 4 };

/* So many are put plane by plane, since the judge reads a result fastest in its order. */
enum { SAMPLES_AT_ONCE = 64, PIXELS_AT_ONCE = 256 };

static const double KEYS_A = -0.75;

/* A term of a slope is a product of up to five factors, and half of a flat sum of eight rounds it too. */
enum { SLOPE_NOISE_U = 9 };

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
static bool is_exact(const oj_rounding *how, double g, double size) {
    double magnitude = fabs(g), reach = 2 * (magnitude + 2) * size;
    if (how->storage == OJ_F64) return reach < 0x1p52 && (reach + magnitude) - reach == magnitude;
    double narrow = (float)reach;
    return reach < 0x1p22 && (float)(narrow + magnitude) - narrow == magnitude;
}

static void unnormalize(const oj_rounding *how, const oj_sampler *s, oj_ball coordinate, double size,
                        axis_taps *a) {
    double g = coordinate.v;
    if (fabs(g) > 1e30) g = copysign(1e30, g); /* as far outside, and clear of overflow */
    a->scale = (s->align_corners ? size - 1 : size) / 2;
    bool exact = coordinate.r == 0 && is_exact(how, g, size);
    double radius = coordinate.r + 4 * how->u * (fabs(g) + coordinate.r + 1);
    a->position = oj_around(g * a->scale + (size - 1) / 2, exact ? 0 : radius * a->scale);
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
    a->count = other == nominal ? 1 : 2;
    a->taps[0] = (oj_tap){padded_index(s, nominal, size), 1};
    a->taps[1] = (oj_tap){padded_index(s, other, size), 1};
}

static void find_taps(const oj_rounding *how, const oj_sampler *s, int64_t size, axis_taps *a) {
    oj_ball p = a->position;
    int support = s->mode == OJ_SAMPLE_CUBIC ? 2 : 1;
    a->first = -floor_of(p.r - p.v) - support;
    a->count = (int)(floor_of(p.v + p.r) + support - a->first) + 1;
    for (int k = 0; k < a->count; k++) {
        int64_t index = padded_index(s, a->first + k, size);
        double distance = p.v - (double)(a->first + k);
        a->taps[k] = s->mode == OJ_SAMPLE_CUBIC ? oj_cubic_tap(how, index, distance, p.r, KEYS_A)
                                                : oj_linear_tap(how, index, distance, p.r);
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
        oj_ball g = oj_read(&ref->in[GRID], i * s->axes + axis);
        double size = (double)s->size[axis];
        finite &= oj_is_finite(g);
        unnormalize(ref->how, s, finite ? g : oj_exact(0), size, &at->along[axis]);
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
            find_taps(ref->how, s, s->size[axis], &at->along[axis]);
        add_axis(at, &at->along[axis], s->stride[axis]);
    }
}

/* Goes through the samples [begin, end). It locates each one turn early and starts fetching its
 * pixels, in up to GROUP planes of some array, since they lie anywhere and mostly outside the cache. */
typedef struct walk {
    int64_t begin, end;
    const char *planes;
    int64_t count, pixel_bytes, plane_bytes;
    sample turns[2];
} walk;

static const sample *step(const oj_ref *ref, const oj_sampler *s, walk *w, int64_t i) {
    sample *now = &w->turns[i % 2], *next = &w->turns[(i + 1) % 2];
    if (i == w->begin) locate(ref, s, i, now);
    if (i + 1 == w->end) return now;
    locate(ref, s, i + 1, next);
    for (int k = 0; k < next->count; k++)
        for (int64_t c = 0; c < w->count && next->offsets[k] != OUTSIDE; c++)
            __builtin_prefetch(w->planes + c * w->plane_bytes + next->offsets[k] * w->pixel_bytes);
    return now;
}

static void look_at_x(const oj_ref *ref, const oj_sampler *s, int64_t item, walk *w) {
    w->count = ref->in[X].data ? oj_min(s->channels, GROUP) : 0;
    w->pixel_bytes = (int64_t)oj_dtypes[ref->p->dtype].bytes;
    w->plane_bytes = s->pixels * w->pixel_bytes;
    if (w->count > 0) w->planes = (const char *)ref->in[X].data + item * s->channels * w->plane_bytes;
}

/* A linear sample is reflected before it has taps, so one beyond the edge weighs zero. A kernel may clamp
 * its index, not mirror it, and an infinite `term` of the edge's pixel then meets that weight too. */
static inline oj_ball with_clamped_taps(const oj_sampler *s, const sample *at, oj_ball term) {
    if (!isinf(term.v) || s->mode != OJ_SAMPLE_LINEAR || s->padding != OJ_BEYOND_REFLECTION) return term;
    for (int axis = 0; axis < s->axes; axis++) {
        const axis_taps *a = &at->along[axis];
        if (a->first < 0 || a->first + a->count > s->size[axis]) return oj_unspecified();
    }
    return term;
}

static inline void read_pixels(const oj_ref *ref, const oj_sampler *s, const sample *at, int64_t plane,
                               oj_ball *pixels) {
    const oj_balls *x = &ref->in[X];
    int64_t start = plane * s->pixels;
    for (int i = 0; i < at->count; i++)
        pixels[i] = at->offsets[i] == OUTSIDE ? oj_exact(0) : oj_read(x, start + at->offsets[i]);
}

static oj_ball mix_axes(const oj_rounding *how, const oj_sampler *s, const sample *at,
                        const oj_tap *const *taps, const oj_ball *pixels) {
    oj_ball mixed[MOST_PIXELS];
    int left = at->count;
    for (int axis = 0; axis < s->axes; axis++) {
        int count = at->along[axis].count, lines = 0, i = 0;
        do mixed[lines++] = oj_mix(how, taps[axis], pixels + i, count);
        while ((i += count) < left);
        pixels = mixed;
        left = lines;
    }
    return pixels[0];
}

/* Mixes a sample's pixels along one axis after the other. The usual two by two are written out. */
static inline oj_ball mix_pixels(const oj_rounding *how, const oj_sampler *s, const sample *at,
                                 const oj_tap *const *taps, const oj_ball *pixels) {
    if (at->count != 4) return mix_axes(how, s, at, taps, pixels);
    return oj_mix(how, taps[1],
                  (oj_ball[]){oj_mix(how, taps[0], pixels, 2), oj_mix(how, taps[0], pixels + 2, 2)}, 2);
}

/* The range of each plane of one batch item, kept for the next vague sample. */
typedef struct plane_ranges {
    oj_ball *of_channel;
    int64_t item;
} plane_ranges;

static oj_ball plane_range(oj_ref *ref, const oj_sampler *s, plane_ranges *ranges, int64_t item,
                           int64_t channel) {
    const oj_rounding *how = ref->how;
    if (ranges->of_channel && ranges->item == item) return ranges->of_channel[channel];
    if (!ranges->of_channel) ranges->of_channel = OJ_NEW(ref->scratch, oj_ball, s->channels);
    ranges->item = item;
    for (int64_t c = 0; c < s->channels; c++) {
        int64_t start = (item * s->channels + c) * s->pixels;
        oj_ball range = s->padding == OJ_BEYOND_ZEROS ? oj_exact(0) : oj_get(how, &ref->in[X], start);
        for (int64_t i = 0; i < s->pixels; i++) range = oj_hull(range, oj_get(how, &ref->in[X], start + i));
        /* The rounding of the noisiest sample, a bicubic one. */
        range = oj_widen(range, 256 * how->u * (fabs(range.v) + range.r));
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

static inline void put_sample(oj_ref *ref, const oj_sampler *s, const sample *at, plane_ranges *ranges,
                              int64_t item, int64_t channel, int64_t place, oj_ball *pixels) {
    int64_t plane = item * s->channels + channel, to = plane * s->samples + place;
    if (at->kind == SHARP) {
        const oj_tap *taps[] = {at->along[0].taps, at->along[1].taps, at->along[2].taps};
        read_pixels(ref, s, at, plane, pixels);
        if (s->mode == OJ_SAMPLE_NEAREST)
            oj_put_any(ref, 0, to, pixels, at->count);
        else
            oj_put(ref, 0, to, with_clamped_taps(s, at, mix_pixels(ref->how, s, at, taps, pixels)));
    } else if (at->kind == VAGUE) {
        oj_ball range = plane_range(ref, s, ranges, item, channel);
        oj_put(ref, 0, to, oj_around(range.v, weight_gain(s) * range.r));
    } else {
        oj_put(ref, 0, to, at->kind == EMPTY ? oj_exact(0) : oj_unspecified());
    }
}

OJ_INNER_LOOP static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    oj_ball pixels[MOST_PIXELS] = {0};
    sample located[SAMPLES_AT_ONCE];
    for (int64_t count; begin < end; begin += count) {
        int64_t item = begin / s.samples, place = begin % s.samples;
        count = oj_min(oj_min(end - begin, s.samples - place), SAMPLES_AT_ONCE);
        for (int64_t k = 0; k < count; k++) locate(ref, &s, begin + k, &located[k]);
        for (int64_t c = 0; c < s.channels; c++)
            for (int64_t k = 0; k < count; k++)
                put_sample(ref, &s, &located[k], &ranges, item, c, place + k, pixels);
    }
}

/* The derivative by one coordinate, on one side of a kink: the same mix, with the weights along that
 * axis replaced by their slopes, summed over the channels. */
typedef struct derivative {
    oj_tap slopes[MOST_TAPS];
    const oj_tap *taps[3];
    int axis;
    double scale;
    oj_sum sum;
} derivative;

/* A tent's slopes are -1 and 1 on the two ends of a cell. With three taps `side` picks the cell. */
static inline void start_derivative(const oj_rounding *how, const oj_sampler *s, const sample *at, int axis,
                                    int side, derivative *d) {
    const axis_taps *a = &at->along[axis];
    for (int other = 0; other < 3; other++)
        d->taps[other] = other == axis ? d->slopes : at->along[other].taps;
    d->axis = axis;
    d->scale = a->scale;
    d->sum = (oj_sum){0};
    for (int k = 0; at->kind == SHARP && k < a->count; k++) {
        double distance = a->position.v - (double)(a->first + k);
        bool cubic = s->mode == OJ_SAMPLE_CUBIC;
        double slope = cubic ? oj_keys_slope(distance, KEYS_A) : (k == side + 1) - (k == side);
        d->slopes[k] = (oj_tap){.weight = slope,
                                .drift = cubic ? OJ_KEYS_CURVATURE * a->position.r : 0,
                                .noise = (cubic ? oj_keys_noise(how, distance) : 0) +
                                         SLOPE_NOISE_U * how->u * fabs(slope)};
    }
}

static inline oj_ball difference(const oj_rounding *how, oj_ball low, oj_ball high) {
    return oj_widen(oj_exact(high.v - low.v),
                    low.r + high.r + SLOPE_NOISE_U * how->u * (fabs(low.v) + fabs(high.v)));
}

/* With two by two pixels, the slope along one axis is a mix of two differences along the other. */
static inline oj_ball slope_of(const oj_rounding *how, const oj_sampler *s, const sample *at,
                               const derivative *d, const oj_ball *pixels) {
    if (at->count != 4) return mix_axes(how, s, at, d->taps, pixels);
    oj_ball ends[] = {difference(how, pixels[0], pixels[1 + d->axis]),
                      difference(how, pixels[2 - d->axis], pixels[3])};
    return oj_mix(how, d->taps[1 - d->axis], ends, 2);
}

/* The most that a slope along one axis can be before the weights of the other axes scale it down. */
static inline double steepest(const oj_sampler *s, const sample *at, const oj_ball *pixels) {
    double largest = 0;
    for (int i = 0; i < at->count; i++)
        largest = oj_reach(pixels[i]) > largest ? oj_reach(pixels[i]) : largest;
    return slope_gain(s) * largest;
}

static inline void add_channel(const oj_rounding *how, derivative *d, oj_ball upstream, oj_ball slope,
                               double unweighted) {
    /* The radius is several u of the terms. Before they cancel, a kernel may multiply their factors in
     * any order: a partial product can overflow, or underflow and then meet a large pixel. */
    double terms = isinf(slope.v) ? INFINITY : 1 + slope.r * (0.25 / how->u);
    bool in_range =
        (unweighted > terms ? unweighted : terms) * (1 + fabs(upstream.v)) * (1 + fabs(d->scale)) <=
        how->huge;
    oj_sum_add(how, &d->sum,
               in_range ? oj_widen(oj_weigh(how, upstream, slope), terms * how->tiny) : oj_unspecified());
}

static oj_ball total_of(const oj_rounding *how, const derivative *d) {
    return oj_weigh(how, oj_exact(d->scale), oj_sum_total(how, &d->sum));
}

static bool holds_kink(const oj_sampler *s, const sample *at, int axis) {
    return at->kind == SHARP && s->mode == OJ_SAMPLE_LINEAR && at->along[axis].count == 3 &&
           at->along[axis].scale != 0;
}

static void put_derivatives(oj_ref *ref, const oj_sampler *s, const sample *at, plane_ranges *ranges,
                            int64_t item, int64_t place) {
    const oj_rounding *how = ref->how;
    derivative all[6];
    oj_ball pixels[MOST_PIXELS];
    int count = 0;
    for (int axis = 0; axis < s->axes; axis++)
        for (int side = 0; side <= holds_kink(s, at, axis); side++)
            start_derivative(how, s, at, axis, side, &all[count++]);
    for (int64_t c = 0; c < s->channels; c++) {
        int64_t plane = item * s->channels + c;
        oj_ball upstream = oj_get(how, ref->upstream, plane * s->samples + place), any = oj_exact(0);
        if (at->kind == SHARP) read_pixels(ref, s, at, plane, pixels);
        if (at->kind == VAGUE) any = oj_around(0, slope_gain(s) * plane_range(ref, s, ranges, item, c).r);
        double unweighted = at->kind == SHARP ? steepest(s, at, pixels) : 0;
        for (derivative *d = all; d < all + count; d++)
            add_channel(how, d, upstream, at->kind == SHARP ? slope_of(how, s, at, d, pixels) : any,
                        unweighted);
    }
    const derivative *d = all;
    int64_t i = item * s->samples + place;
    for (int axis = 0; axis < s->axes; axis++) {
        oj_ball total = total_of(how, d++);
        if (holds_kink(s, at, axis))
            oj_put_between(ref, OJ_GRAD(GRID), i * s->axes + axis, total, total_of(how, d++));
        else
            oj_put(ref, OJ_GRAD(GRID), i * s->axes + axis, total);
    }
}

/* For a sample that does not change with its coordinates, or has none. */
static void put_no_derivatives(oj_ref *ref, const oj_sampler *s, const sample *at, int64_t item,
                               int64_t place) {
    bool defined = at->kind != UNDEFINED;
    for (int64_t c = 0; c < s->channels; c++)
        defined &= oj_is_finite(oj_read(ref->upstream, (item * s->channels + c) * s->samples + place));
    for (int axis = 0; axis < s->axes; axis++)
        oj_put(ref, OJ_GRAD(GRID), (item * s->samples + place) * s->axes + axis,
               defined ? oj_exact(0) : oj_unspecified());
}

OJ_INNER_LOOP static void backward_grid(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    walk w = {begin, end};
    for (int64_t i = begin; i < end; i++) {
        int64_t item = i / s.samples, place = i % s.samples;
        if (i == begin || place == 0) look_at_x(ref, &s, item, &w);
        const sample *at = step(ref, &s, &w, i);
        if (at->kind == UNDEFINED || at->kind == EMPTY || s.mode == OJ_SAMPLE_NEAREST)
            put_no_derivatives(ref, &s, at, item, place);
        else
            put_derivatives(ref, &s, at, &ranges, item, place);
    }
}

/* The weight of each of a sample's pixels, and their number. The taps' noise covers these products. */
static int find_weights(const oj_sampler *s, const sample *at, oj_ball *weights) {
    int count = 1;
    weights[0] = oj_exact(1);
    for (int axis = 0; axis < s->axes; axis++) {
        const axis_taps *a = &at->along[axis];
        for (int k = a->count - 1; k >= 0; k--)
            for (int i = 0; i < count; i++) {
                oj_ball w = oj_tap_weight(&a->taps[k]), before = weights[i];
                weights[k * count + i] =
                    oj_around(before.v * w.v, fabs(before.v) * w.r + (fabs(w.v) + w.r) * before.r);
            }
        count *= a->count;
    }
    return count;
}

/* A sum takes over 100 bytes, so a large plane is gathered in bands, each of which goes over all samples. */
static int64_t bands_of(const oj_sampler *s) {
    return oj_min(oj_ceil_div(s->pixels, 1 << 19), 16);
}

static int64_t each_band(const oj_problem *p) {
    oj_sampler s = oj_sampler_of(p);
    return s.batch * oj_ceil_div(s.channels, GROUP) * bands_of(&s);
}

/* The gradient of the pixels [begin, end) of `width` planes. The arrays are [pixels, width]. */
typedef struct gathered {
    int64_t begin, end, width;
    oj_sum *sums;
    oj_tied *tied;          /* null, except for nearest */
    double anywhere[GROUP]; /* what samples without a known place may add to any pixel */
} gathered;

static void scatter(const oj_rounding *how, const oj_sampler *s, const sample *at, const oj_ball *upstream,
                    gathered *g) {
    if (at->kind != SHARP) {
        for (int64_t c = 0; c < g->width; c++)
            g->anywhere[c] +=
                at->kind == VAGUE ? weight_gain(s) * (fabs(upstream[c].v) + upstream[c].r) : INFINITY;
        return;
    }
    oj_ball weights[MOST_PIXELS];
    int count = find_weights(s, at, weights);
    for (int i = 0; i < count; i++)
        for (int64_t c = 0; c < g->width && at->offsets[i] >= g->begin && at->offsets[i] < g->end; c++) {
            int64_t to = (at->offsets[i] - g->begin) * g->width + c;
            oj_sum_add(how, &g->sums[to], with_clamped_taps(s, at, oj_weigh(how, weights[i], upstream[c])));
            if (g->tied && count > 1) oj_tied_add(&g->tied[to], upstream[c].v);
        }
}

OJ_INNER_LOOP static void scatter_all(const oj_ref *ref, const oj_sampler *s, int64_t plane, gathered *g) {
    int64_t first = plane / s->channels * s->samples, bytes = sizeof(oj_sum);
    walk w = {
        first, first + s->samples, (const char *)g->sums, bands_of(s) == 1 ? g->width : 0, g->width * bytes,
        bytes};
    oj_ball upstream[GROUP] = {0};
    for (int64_t place = 0; place < s->samples; place++) {
        const sample *at = step(ref, s, &w, first + place);
        if (at->kind == EMPTY) continue;
        for (int64_t c = 0; c < g->width; c++)
            upstream[c] = oj_get(ref->how, ref->upstream, (plane + c) * s->samples + place);
        scatter(ref->how, s, at, upstream, g);
    }
}

static void put_gathered(oj_ref *ref, const oj_sampler *s, int64_t plane, const gathered *g, int64_t first) {
    for (int64_t c = 0; c < g->width; c++)
        for (int64_t i = first; i < oj_min(first + PIXELS_AT_ONCE, g->end); i++) {
            int64_t from = (i - g->begin) * g->width + c;
            oj_ball total = oj_sum_total(ref->how, &g->sums[from]);
            if (g->anywhere[c] != 0)
                total = isfinite(g->anywhere[c])
                            ? oj_add(ref->how, total, oj_around(0, 1.01 * g->anywhere[c]))
                            : oj_unspecified();
            oj_put_tied(ref, OJ_GRAD(X), (plane + c) * s->pixels + i, total,
                        g->tied ? g->tied[from] : (oj_tied){0});
        }
}

/* The arrays of each thread, which serve all its bands. */
static const void *make_room(oj_ref *ref) {
    oj_sampler s = oj_sampler_of(ref->p);
    int64_t threads = oj_min(oj_min(each_band(ref->p), oj_core_count()), OJ_MAX_THREADS);
    size_t most = (size_t)(oj_ceil_div(s.pixels, bands_of(&s)) * oj_min(s.channels, GROUP));
    gathered *room = OJ_NEW(ref->scratch, gathered, threads);
    for (gathered *g = room; g < room + threads; g++) {
        g->sums = oj_alloc_uninitialized(ref->scratch, most * sizeof(oj_sum));
        if (s.mode == OJ_SAMPLE_NEAREST)
            g->tied = oj_alloc_uninitialized(ref->scratch, most * sizeof(oj_tied));
    }
    return room;
}

static void backward_x(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    int64_t groups = oj_ceil_div(s.channels, GROUP), bands = bands_of(&s);
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t band = slice % bands, group = slice / bands;
        int64_t channel = group % groups * GROUP, plane = group / groups * s.channels + channel;
        gathered g = ((const gathered *)ref->shared)[ref->thread];
        g.begin = s.pixels * band / bands;
        g.end = s.pixels * (band + 1) / bands;
        g.width = oj_min(s.channels - channel, GROUP);
        size_t count = (size_t)((g.end - g.begin) * g.width);
        memset(g.sums, 0, count * sizeof(oj_sum));
        if (g.tied) memset(g.tied, 0, count * sizeof(oj_tied));
        scatter_all(ref, &s, plane, &g);
        for (int64_t first = g.begin; first < g.end; first += PIXELS_AT_ONCE)
            put_gathered(ref, &s, plane, &g, first);
    }
}

const oj_reference oj_references_grid_sample[] = {
    {"grid_sample",
     {{OJ_BIT(0), each_sample, forward},
      {OJ_BIT(OJ_GRAD(X)), each_band, backward_x, make_room},
      {OJ_BIT(OJ_GRAD(GRID)), each_sample, backward_grid}}},
    {0},
};
