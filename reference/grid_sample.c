/* y, which is the sum over a sample's taps of x times each axis's weight, and its gradient by the grid. */
#include "reference/grid_sample.h"

#include "reference/vector_sums.h"
#include "reference/vectors.h"

static inline void read_pixels(const oj_ref *ref, const oj_sampler *s, const oj_sample *at, int64_t plane,
                               oj_ball *pixels) {
    const oj_balls *x = &ref->in[X];
    int64_t start = plane * s->pixels;
    for (int i = 0; i < at->count; i++)
        pixels[i] = at->offsets[i] == OUTSIDE ? oj_exact(0) : oj_read(x, start + at->offsets[i]);
}

static oj_ball mix_axes(const oj_rounding *how, const oj_sampler *s, const oj_sample *at,
                        const oj_tap *const *taps, const oj_ball *pixels) {
    oj_ball mixed[OJ_MOST_PIXELS];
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
static inline oj_ball mix_pixels(const oj_rounding *how, const oj_sampler *s, const oj_sample *at,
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

/* The same as oj_weight_gain, of the weights' derivatives. */
static double slope_gain(const oj_sampler *s) {
    return s->mode == OJ_SAMPLE_CUBIC ? 3 * 1.375 : 2;
}

static int64_t each_sample(const oj_problem *p) {
    oj_sampler s = oj_sampler_of(p);
    return s.batch * s.samples;
}

static inline void put_sample(oj_ref *ref, const oj_sampler *s, const oj_sample *at, plane_ranges *ranges,
                              int64_t item, int64_t channel, int64_t place, oj_ball *pixels) {
    int64_t plane = item * s->channels + channel, to = plane * s->samples + place;
    if (at->kind == SHARP) {
        const oj_tap *taps[] = {at->along[0].taps, at->along[1].taps, at->along[2].taps};
        read_pixels(ref, s, at, plane, pixels);
        if (s->mode == OJ_SAMPLE_NEAREST)
            oj_put_any(ref, 0, to, pixels, at->count);
        else
            oj_put(ref, 0, to, oj_with_clamped_taps(s, at, mix_pixels(ref->how, s, at, taps, pixels)));
    } else if (at->kind == VAGUE) {
        oj_ball range = plane_range(ref, s, ranges, item, channel);
        oj_put(ref, 0, to, oj_around(range.v, oj_weight_gain(s) * range.r));
    } else {
        oj_put(ref, 0, to, at->kind == EMPTY ? oj_exact(0) : oj_unspecified());
    }
}

OJ_INNER_LOOP static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    oj_ball pixels[OJ_MOST_PIXELS] = {0};
    oj_samples b;
    const oj_cells *cells = &b.cells;
    for (; begin < end; begin += cells->count) {
        oj_start_samples(&b, ref, &s, begin, end);
        const bool any = cells->any;
        for (int64_t c = 0; c < s.channels; c++) {
            const int64_t first = (cells->item * s.channels + c) * s.samples + cells->place;
            oj_cell_balls y;
            if (any) oj_cells_mix(cells, c, &y);
            if (any && !oj_open_among(&y, cells->count)) {
                oj_put_run(ref, 0, (oj_tile){first, 1, cells->count, {y.v, y.r, y.s2, y.e}});
                continue;
            }
            for (int64_t k = 0; k < cells->count; k++)
                if (any && !isnan(y.r[k]))
                    oj_put(ref, 0, first + k, oj_cell_ball(&y, k));
                else
                    put_sample(ref, &s, oj_sample_of(&b, k), &ranges, cells->item, c, cells->place + k,
                               pixels);
        }
    }
}

/* The derivative by one coordinate, on one side of a kink: the same mix, with the weights along that
 * axis replaced by their slopes, summed over the channels. */
typedef struct derivative {
    oj_tap slopes[OJ_MOST_TAPS];
    const oj_tap *taps[3];
    int axis;
    double scale;
    oj_sum sum;
} derivative;

/* A tent's slopes are -1 and 1 on the two ends of a cell. With three taps `side` picks the cell. */
static inline void start_derivative(const oj_rounding *how, const oj_sampler *s, const oj_sample *at,
                                    int axis, int side, derivative *d) {
    const oj_axis_taps *a = &at->along[axis];
    for (int other = 0; other < 3; other++)
        d->taps[other] = other == axis ? d->slopes : at->along[other].taps;
    d->axis = axis;
    d->scale = a->scale;
    d->sum = (oj_sum){0};
    for (int k = 0; at->kind == SHARP && k < a->count; k++) {
        double distance = a->position.v - (double)(a->first + k);
        bool cubic = s->mode == OJ_SAMPLE_CUBIC;
        double slope = cubic ? oj_keys_slope(distance, OJ_SAMPLER_KEYS_A) : (k == side + 1) - (k == side);
        d->slopes[k] = (oj_tap){.weight = slope,
                                .drift = cubic ? OJ_KEYS_CURVATURE * a->position.r : 0,
                                .noise = (cubic ? oj_keys_noise(how, distance) : 0) +
                                         OJ_SLOPE_NOISE_U * how->u * fabs(slope)};
    }
}

/* With two by two pixels, the slope along one axis is a mix of two differences along the other. */
static inline oj_ball slope_of(const oj_rounding *how, const oj_sampler *s, const oj_sample *at,
                               const derivative *d, const oj_ball *pixels) {
    if (at->count != 4) return mix_axes(how, s, at, d->taps, pixels);
    oj_ball ends[] = {oj_pixel_difference(how, pixels[0], pixels[1 + d->axis]),
                      oj_pixel_difference(how, pixels[2 - d->axis], pixels[3])};
    return oj_mix(how, d->taps[1 - d->axis], ends, 2);
}

/* The most that a slope along one axis can be before the weights of the other axes scale it down. */
static inline double steepest(const oj_sampler *s, const oj_sample *at, const oj_ball *pixels) {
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

static bool holds_kink(const oj_sampler *s, const oj_sample *at, int axis) {
    return at->kind == SHARP && s->mode == OJ_SAMPLE_LINEAR && at->along[axis].count == 3 &&
           at->along[axis].scale != 0;
}

static void put_derivatives(oj_ref *ref, const oj_sampler *s, const oj_sample *at, plane_ranges *ranges,
                            int64_t item, int64_t place) {
    const oj_rounding *how = ref->how;
    derivative all[6];
    oj_ball pixels[OJ_MOST_PIXELS];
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
static void put_no_derivatives(oj_ref *ref, const oj_sampler *s, const oj_sample *at, int64_t item,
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
        open |= oj_open_among(terms, cells->count);
        for (int64_t k = 0; k < cells->count; k++)
            for (int axis = 0; axis < 2; axis++)
                oj_sum_add(&how, &sums[k][axis], oj_cell_ball(&terms[axis], k));
    }
    return open;
}

static void put_open_derivatives(oj_ref *ref, oj_samples *b, int64_t k, plane_ranges *ranges) {
    const oj_cells *cells = &b->cells;
    const oj_sample *at = oj_sample_of(b, k);
    if (at->kind == UNDEFINED || at->kind == EMPTY || cells->s->mode == OJ_SAMPLE_NEAREST)
        put_no_derivatives(ref, cells->s, at, cells->item, cells->place + k);
    else
        put_derivatives(ref, cells->s, at, ranges, cells->item, cells->place + k);
}

OJ_INNER_LOOP static void backward_grid(oj_ref *ref, int64_t begin, int64_t end) {
    oj_sampler s = oj_sampler_of(ref->p);
    plane_ranges ranges = {0};
    oj_samples b;
    oj_sum sums[OJ_MOST_CELLS][2];
    oj_ball room[2 * OJ_MOST_CELLS];
    const oj_planes totals = oj_planes_over(room, OJ_LENGTH(room));
    for (; begin < end; begin += b.cells.count) {
        oj_start_samples(&b, ref, &s, begin, end);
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

const oj_reference oj_references_grid_sample[] = {
    {"grid_sample",
     {{OJ_BIT(0), each_sample, forward},
      {OJ_BIT(OJ_GRAD(X)), oj_sampled_bands, oj_scatter_samples, oj_prepare_sampled_bands},
      {OJ_BIT(OJ_GRAD(GRID)), each_sample, backward_grid}}},
    {0},
};
