#include "reference/transform.h"

/* The most that Winograd's F(4x4, 3x3) magnifies its own roundings, and a rounding of the transformed
 * factors for tensor cores. Fourier's transform loses less. */
static const double TRANSFORM_GAIN = 256, FACTOR_GAIN = 192;

/* The deviation of the second kind. It is 8 over a tile, 14 in its worst row and 24 at its worst corner. */
static const double NOISE_GAIN = 12;

/* A plane's mean goes through Fourier's transform as one number, whose roundings scale the result. */
static const double MEAN_GAIN = 2;

/* Winograd's transform makes parts of a filter up to 576 times smaller, and so subnormal in f16. */
static const double SMALLEST_F16_FILTER = 0x1p-10;

/* The sums of the transformed products may be subnormal too, and the way back magnifies their roundings. */
static const double F16_UNDERFLOW = 0x1p-20, UNDERFLOW_DEVIATIONS = 16;

/* About the width of a tile. */
enum { NEIGHBOURS = 8 };

typedef struct oj_plane_summary {
    double first, mean, sum;
    double norm;     /* the root of the sum of squares */
    double heaviest; /* the largest root mean square of some neighbours */
} summary;

typedef struct magnitudes {
    double largest, mean;
} magnitudes;

static magnitudes magnitudes_of(const oj_balls *array) {
    double largest = 0, sum = 0;
    int64_t count = oj_count(&array->desc);
    for (int64_t i = 0; i < count; i++) {
        oj_ball element = oj_read(array, i);
        if (fabs(element.v) + element.r > largest) largest = fabs(element.v) + element.r;
        sum += element.v;
    }
    return (magnitudes){largest, fabs(sum) / (double)oj_max(count, 1)};
}

/* An element counts as at least `smallest`. */
static summary summary_of(oj_transformed t, int64_t plane, double smallest) {
    const int64_t start = plane * t.plane_size, end = start + t.plane_size;
    double sum = 0, squares = 0, heaviest = 0;
    for (int64_t first = start; first < end; first += NEIGHBOURS) {
        double near = 0;
        for (int64_t i = first; i < oj_min(first + NEIGHBOURS, end); i++) {
            oj_ball element = oj_read(t.tensor, i);
            sum += element.v;
            near += element.v * element.v + fmin(element.s2, element.r * element.r) + smallest * smallest;
        }
        squares += near;
        heaviest = fmax(heaviest, near / (double)oj_min(NEIGHBOURS, t.plane_size));
    }
    return (summary){oj_value_at(t.tensor, start), sum / (double)t.plane_size, sum, sqrt(squares),
                     sqrt(heaviest)};
}

static const summary *summaries_of(oj_arena *arena, oj_transformed t, double smallest) {
    int64_t count = oj_count(&t.tensor->desc) / t.plane_size;
    summary *planes = OJ_NEW(arena, summary, count);
    for (int64_t plane = 0; plane < count; plane++) planes[plane] = summary_of(t, plane, smallest);
    return planes;
}

/* A transform mixes the elements of a tile or of a plane, so each result has a share in the errors of
 * all. Those of the tensors' means add up over the terms, and the rest add like noise. */
oj_transform oj_transform_of(const oj_ref *ref, oj_transformed data, oj_transformed filters, int64_t terms) {
    const oj_rounding *how = ref->how;
    if (!(how->declared & OJ_TRANSFORM)) return (oj_transform){0};
    magnitudes a = magnitudes_of(data.tensor), b = magnitudes_of(filters.tensor);
    double n = (double)terms, scale = sqrt(n) * a.largest * b.largest + n * a.mean * b.mean;
    if (!(TRANSFORM_GAIN * scale <= how->huge)) return (oj_transform){INFINITY};
    oj_transform t = {.own = TRANSFORM_GAIN * how->u * scale, .unit = how->factor_u > 0 ? 0x1p-11 : 0};
    if (oj_is_half(how->storage) && (how->declared & OJ_TRUNCATES)) t.unit = oj_half_ulp(how->storage, 1);
    double smallest = how->storage == OJ_F16 && b.largest > 0 ? SMALLEST_F16_FILTER : 0;
    t.radius = t.own + FACTOR_GAIN * t.unit * (scale + sqrt(n) * a.largest * smallest);
    if (t.unit == 0 || scale == 0) return t;
    t.underflow = how->storage == OJ_F16 ? F16_UNDERFLOW : 0;
    t.radius += UNDERFLOW_DEVIATIONS * t.underflow;
    t.data = summaries_of(ref->scratch, data, 0);
    t.filters = summaries_of(ref->scratch, filters, smallest);
    return t;
}

static bool is_like(const summary *a, const summary *b, double unit) {
    return fabs(a->first - b->first) + fabs(a->mean - b->mean) + fabs(a->heaviest - b->heaviest) <=
           2 * unit * a->heaviest;
}

/* The rounded factors are noise, which does not follow the result. Planes that repeat have the same noise. */
double oj_transform_share(const oj_transform *t, oj_plane_run data, oj_plane_run filters, int64_t count) {
    double variance = 0, repeated = 0, of_means = 0;
    for (int64_t k = 0; k < count; k++) {
        const summary *a = &t->data[data.first + k * data.step],
                      *b = &t->filters[filters.first + k * filters.step];
        double size = a->heaviest * b->norm;
        variance += size * size;
        of_means += a->mean * b->sum;
        if (k > 0 && (is_like(a, a - data.step, t->unit) || is_like(b, b - filters.step, t->unit)))
            repeated += copysign(size, a->mean * b->mean);
    }
    double deviation =
        t->unit * hypot(NOISE_GAIN * sqrt(variance + repeated * repeated), MEAN_GAIN * of_means);
    return fmin((t->own + hypot(deviation, t->underflow)) / t->radius, 1);
}
