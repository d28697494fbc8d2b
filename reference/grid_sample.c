/* grid_sample: y = sum over taps of (the product of each axis's weight) * x.
 *
 * A coordinate is a ball. Its taps are all the pixels that any position in the ball would touch, so
 * a ball that holds a cell's edge or a tie has one tap more than a kernel uses. */
#include "base/parallel.h"
#include "reference/grid_sample_cells.h"
#include "reference/vector_sums.h"
#include "reference/vectors.h"

enum { MOST_TAPS = 5, MOST_PIXELS = 27 };

/* The gradient of x is scattered for this many channels at once, which share the work of locating. */
enum { GROUP = 4 };

/* So many are put plane by plane, since the judge reads a result fastest in its order. */
enum { PIXELS_AT_ONCE = 256 };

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

static void unnormalize(const oj_rounding *how, const oj_sampler *s, oj_ball g, double size, axis_taps *a) {
    if (fabs(g.v) > 1e30) g.v = copysign(1e30, g.v); /* as far outside, and clear of overflow */
    a->scale = oj_scale_of_axis(s, size);
    a->position = oj_position_of(how, g, size, a->scale);
}

/* Brings the position back to the image. Returns false if it touches nothing but zero padding. */
static bool pad_position(const oj_sampler *s, double size, axis_taps *a) {
    oj_ball *p = &a->position;
    if (s->padding == OJ_BEYOND_REFLECTION) p->v = oj_reflect(s, p->v, size, &a->scale);
    double margin = oj_margin_of(s);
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
    a->taps[0] = (oj_tap){oj_padded_pixel(s, nominal, size), 1};
    a->taps[1] = (oj_tap){oj_padded_pixel(s, other, size), 1};
}

static void find_taps(const oj_rounding *how, const oj_sampler *s, int64_t size, axis_taps *a) {
    oj_ball p = a->position;
    int support = s->mode == OJ_SAMPLE_CUBIC ? 2 : 1;
    a->first = -floor_of(p.r - p.v) - support;
    a->count = (int)(floor_of(p.v + p.r) + support - a->first) + 1;
    for (int k = 0; k < a->count; k++) {
        int64_t index = oj_padded_pixel(s, a->first + k, size);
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
        sharp &= at->along[axis].position.r < OJ_SHARP_RADIUS;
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

/* Neighbouring samples. Those that `cells` leaves open are located as they are asked for. */
typedef struct block {
    oj_cells cells;
    uint64_t located; /* a bit for each */
    sample samples[OJ_MOST_CELLS];
} block;

static void start_block(block *b, const oj_ref *ref, const oj_sampler *s, int64_t begin, int64_t end) {
    oj_cells_find(&b->cells, ref, s, begin, end);
    b->located = 0;
}

static const sample *sample_of(block *b, int64_t k) {
    const oj_cells *c = &b->cells;
    if (!(b->located >> k & 1)) locate(c->ref, c->s, c->item * c->s->samples + c->place + k, &b->samples[k]);
    b->located |= UINT64_C(1) << k;
    return &b->samples[k];
}

/* A bit for each sample whose ball is open. */
static uint64_t open_among(const oj_cell_balls *balls, int64_t count) {
    uint64_t open = 0;
    for (int64_t k = 0; k < count; k++) open |= (uint64_t)isnan(balls->r[k]) << k;
    return open;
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
    block b;
    const oj_cells *cells = &b.cells;
    for (; begin < end; begin += cells->count) {
        start_block(&b, ref, &s, begin, end);
        for (int64_t c = 0; c < s.channels; c++) {
            const int64_t first = (cells->item * s.channels + c) * s.samples + cells->place;
            oj_cell_balls y;
            if (cells->any) oj_cells_mix(cells, c, &y);
            if (cells->any && !open_among(&y, cells->count)) {
                oj_put_run(ref, 0, (oj_tile){first, 1, cells->count, {y.v, y.r, y.s2, y.e}});
                continue;
            }
            for (int64_t k = 0; k < cells->count; k++)
                if (cells->any && !isnan(y.r[k]))
                    oj_put(ref, 0, first + k, oj_cell_ball(&y, k));
                else
                    put_sample(ref, &s, sample_of(&b, k), &ranges, cells->item, c, cells->place + k, pixels);
        }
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
                                         OJ_SLOPE_NOISE_U * how->u * fabs(slope)};
    }
}

/* With two by two pixels, the slope along one axis is a mix of two differences along the other. */
static inline oj_ball slope_of(const oj_rounding *how, const oj_sampler *s, const sample *at,
                               const derivative *d, const oj_ball *pixels) {
    if (at->count != 4) return mix_axes(how, s, at, d->taps, pixels);
    oj_ball ends[] = {oj_pixel_difference(how, pixels[0], pixels[1 + d->axis]),
                      oj_pixel_difference(how, pixels[2 - d->axis], pixels[3])};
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
    double terms = isinf(slope.v) ? INFINITY : oj_terms_of_slope(how, slope);
    bool in_range =
        (unweighted > terms ? unweighted : terms) * (1 + fabs(upstream.v)) * (1 + fabs(d->scale)) <=
        how->huge;
    oj_sum_add(how, &d->sum, in_range ? oj_weighed_slope(how, upstream, slope) : oj_unspecified());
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

/* Sums over the channels, by axis. Returns a bit for each sample that is open. */
static uint64_t add_slopes(const oj_cells *cells, oj_sum (*sums)[2]) {
    const oj_rounding how = oj_as_f32_sums(cells->ref->how);
    uint64_t open = 0;
    memset(sums, 0, (size_t)cells->count * sizeof *sums);
    for (int64_t c = 0; c < cells->s->channels; c++) {
        oj_cell_balls terms[2];
        oj_cells_slopes(cells, c, terms);
        open |= open_among(terms, cells->count);
        for (int64_t k = 0; k < cells->count; k++)
            for (int axis = 0; axis < 2; axis++)
                oj_sum_add(&how, &sums[k][axis], oj_cell_ball(&terms[axis], k));
    }
    return open;
}

static void put_open_derivatives(oj_ref *ref, block *b, int64_t k, plane_ranges *ranges) {
    const oj_cells *cells = &b->cells;
    const sample *at = sample_of(b, k);
    if (at->kind == UNDEFINED || at->kind == EMPTY || cells->s->mode == OJ_SAMPLE_NEAREST)
        put_no_derivatives(ref, cells->s, at, cells->item, cells->place + k);
    else
        put_derivatives(ref, cells->s, at, ranges, cells->item, cells->place + k);
}

OJ_INNER_LOOP static void backward_grid(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    block b;
    oj_sum sums[OJ_MOST_CELLS][2];
    oj_ball room[2 * OJ_MOST_CELLS];
    const oj_planes totals = oj_planes_over(room, OJ_LENGTH(room));
    for (; begin < end; begin += b.cells.count) {
        start_block(&b, ref, &s, begin, end);
        const uint64_t open = b.cells.any ? add_slopes(&b.cells, sums) : UINT64_MAX;
        if (b.cells.any) oj_sum_totals(ref->how, sums[0], 1, 2 * b.cells.count, totals);
        for (int64_t k = 0; k < b.cells.count; k++)
            if (open >> k & 1)
                put_open_derivatives(ref, &b, k, &ranges);
            else
                for (int axis = 0; axis < 2; axis++)
                    oj_put(ref, OJ_GRAD(GRID), 2 * (begin + k) + axis,
                           oj_weigh(ref->how, oj_exact(oj_scale_of_axis(&s, (double)s.size[axis])),
                                    oj_planes_at(&totals, 2 * k + axis)));
    }
}

/* The weight of each of a sample's pixels, and their number. */
static int find_weights(const oj_sampler *s, const sample *at, oj_ball *weights) {
    int count = 1;
    weights[0] = oj_exact(1);
    for (int axis = 0; axis < s->axes; axis++) {
        const axis_taps *a = &at->along[axis];
        for (int k = a->count - 1; k >= 0; k--)
            for (int i = 0; i < count; i++) weights[k * count + i] = oj_times_tap(weights[i], &a->taps[k]);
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

/* The sums of one corner's pixel, or null. */
static oj_sum *sums_at(const gathered *g, const oj_cells *cells, int corner, int64_t k) {
    const int64_t offset = cells->offsets[corner][k];
    return offset >= g->begin && offset < g->end ? &g->sums[(offset - g->begin) * g->width] : NULL;
}

static void scatter_cell(const oj_rounding *how, const oj_cells *cells, int64_t k,
                         oj_cell_balls (*terms)[OJ_CORNERS], const gathered *g) {
    for (int i = 0; i < OJ_CORNERS; i++) {
        oj_sum *sums = sums_at(g, cells, i, k);
        const oj_sum *next = k + 1 < cells->count ? sums_at(g, cells, i, k + 1) : NULL;
        for (int64_t c = 0; c < g->width && next; c++) __builtin_prefetch(&next[c]);
        for (int64_t c = 0; c < g->width && sums; c++)
            oj_sum_add(how, &sums[c], oj_cell_ball(&terms[c][i], k));
    }
}

static void scatter_open(const oj_ref *ref, block *b, int64_t k, int64_t plane, gathered *g) {
    const oj_sampler *s = b->cells.s;
    const sample *at = sample_of(b, k);
    if (at->kind == EMPTY) return;
    oj_ball upstream[GROUP] = {0};
    for (int64_t c = 0; c < g->width; c++)
        upstream[c] = oj_get(ref->how, ref->upstream, (plane + c) * s->samples + b->cells.place + k);
    scatter(ref->how, s, at, upstream, g);
}

OJ_INNER_LOOP static void scatter_all(const oj_ref *ref, const oj_sampler *s, int64_t plane, gathered *g) {
    const oj_rounding in_f32 = oj_as_f32_sums(ref->how);
    block b;
    oj_cell_balls terms[GROUP][OJ_CORNERS];
    const int64_t first = plane / s->channels * s->samples, end = first + s->samples;
    for (int64_t begin = first; begin < end; begin += b.cells.count) {
        start_block(&b, ref, s, begin, end);
        uint64_t open = b.cells.any ? 0 : UINT64_MAX;
        for (int64_t c = 0; c < g->width && b.cells.any; c++) {
            oj_cells_spread(&b.cells, plane % s->channels + c, terms[c]);
            open |= open_among(terms[c], b.cells.count);
        }
        for (int64_t k = 0; k < b.cells.count; k++)
            if (open >> k & 1)
                scatter_open(ref, &b, k, plane, g);
            else
                scatter_cell(&in_f32, &b.cells, k, terms, g);
    }
}

static void put_gathered(oj_ref *ref, const oj_sampler *s, int64_t plane, const gathered *g, int64_t first) {
    oj_ball room[PIXELS_AT_ONCE];
    const oj_planes totals = oj_planes_over(room, PIXELS_AT_ONCE);
    const int64_t count = oj_min(g->end - first, PIXELS_AT_ONCE);
    for (int64_t c = 0; c < g->width; c++) {
        const int64_t from = (first - g->begin) * g->width + c, to = (plane + c) * s->pixels + first;
        oj_sum_totals(ref->how, &g->sums[from], g->width, count, totals);
        if (!g->tied && g->anywhere[c] == 0) {
            oj_put_run(ref, OJ_GRAD(X), (oj_tile){to, 1, count, totals});
            continue;
        }
        for (int64_t i = 0; i < count; i++) {
            oj_ball total = oj_planes_at(&totals, i);
            if (g->anywhere[c] != 0)
                total = isfinite(g->anywhere[c])
                            ? oj_add(ref->how, total, oj_around(0, 1.01 * g->anywhere[c]))
                            : oj_unspecified();
            oj_put_tied(ref, OJ_GRAD(X), to + i, total,
                        g->tied ? g->tied[from + i * g->width] : (oj_tied){0});
        }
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
