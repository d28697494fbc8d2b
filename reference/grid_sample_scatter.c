/* The gradient of x: each sample adds to its pixels' sums. */
#include "base/parallel.h"
#include "reference/grid_sample.h"
#include "reference/vector_sums.h"
#include "reference/vectors.h"

/* The gradient of x is scattered for this many channels at once, which share the work of locating. */
enum { GROUP = 4 };

/* So many are put plane by plane, since the judge reads a result fastest in its order. */
enum { PIXELS_AT_ONCE = 256 };

/* The weight of each of a sample's pixels, and their number. */
static int find_weights(const oj_sampler *s, const oj_sample *at, oj_ball *weights) {
    int count = 1;
    weights[0] = oj_exact(1);
    for (int axis = 0; axis < s->axes; axis++) {
        const oj_axis_taps *a = &at->along[axis];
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

int64_t oj_sampled_bands(const oj_problem *p) {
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

static void scatter(const oj_rounding *how, const oj_sampler *s, const oj_sample *at, const oj_ball *upstream,
                    gathered *g) {
    if (at->kind != SHARP) {
        for (int64_t c = 0; c < g->width; c++)
            g->anywhere[c] +=
                at->kind == VAGUE ? oj_weight_gain(s) * (fabs(upstream[c].v) + upstream[c].r) : INFINITY;
        return;
    }
    oj_ball weights[OJ_MOST_PIXELS];
    int count = find_weights(s, at, weights);
    for (int i = 0; i < count; i++)
        for (int64_t c = 0; c < g->width && at->offsets[i] >= g->begin && at->offsets[i] < g->end; c++) {
            int64_t to = (at->offsets[i] - g->begin) * g->width + c;
            oj_sum_add(how, &g->sums[to],
                       oj_with_clamped_taps(s, at, oj_weigh(how, weights[i], upstream[c])));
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

static void scatter_open(const oj_ref *ref, oj_samples *b, int64_t k, int64_t plane, gathered *g) {
    const oj_sampler *s = b->cells.s;
    const oj_sample *at = oj_sample_of(b, k);
    if (at->kind == EMPTY) return;
    oj_ball upstream[GROUP] = {0};
    for (int64_t c = 0; c < g->width; c++)
        upstream[c] = oj_get(ref->how, ref->upstream, (plane + c) * s->samples + b->cells.place + k);
    scatter(ref->how, s, at, upstream, g);
}

OJ_INNER_LOOP static void scatter_all(const oj_ref *ref, const oj_sampler *s, int64_t plane, gathered *g) {
    const oj_rounding in_f32 = oj_as_f32_sums(ref->how);
    oj_samples b;
    oj_cell_balls terms[GROUP][OJ_CORNERS];
    const int64_t first = plane / s->channels * s->samples, end = first + s->samples;
    for (int64_t begin = first; begin < end; begin += b.cells.count) {
        oj_start_samples(&b, ref, s, begin, end);
        uint64_t open = b.cells.any ? 0 : UINT64_MAX;
        for (int64_t c = 0; c < g->width && b.cells.any; c++) {
            oj_cells_spread(&b.cells, plane % s->channels + c, terms[c]);
            open |= oj_open_among(terms[c], b.cells.count);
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
const void *oj_prepare_sampled_bands(oj_ref *ref) {
    oj_sampler s = oj_sampler_of(ref->p);
    int64_t threads = oj_min(oj_min(oj_sampled_bands(ref->p), oj_core_count()), OJ_MAX_THREADS);
    size_t most = (size_t)(oj_ceil_div(s.pixels, bands_of(&s)) * oj_min(s.channels, GROUP));
    gathered *room = OJ_NEW(ref->scratch, gathered, threads);
    for (gathered *g = room; g < room + threads; g++) {
        g->sums = oj_alloc_uninitialized(ref->scratch, most * sizeof(oj_sum));
        if (s.mode == OJ_SAMPLE_NEAREST)
            g->tied = oj_alloc_uninitialized(ref->scratch, most * sizeof(oj_tied));
    }
    return room;
}

void oj_scatter_samples(oj_ref *ref, int64_t begin, int64_t end) {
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
