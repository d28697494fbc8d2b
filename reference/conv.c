/* The three directions of ops/conv.h. Each slice is one place, in all channels or filters of a group. */
#include "ops/conv.h"
#include "reference/row_sums.h"

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS, NOWHERE = -1 };

/* How much Winograd's F(4x4, 3x3) magnifies its own roundings, and a rounding of the transformed
 * factors for tensor cores. Fourier's transform loses less. docs/calibration.md has the measurements. */
static const double TRANSFORM_GAIN = 256, FACTOR_GAIN = 64;

/* A product of the tensor `factors`, read an element at a time, and the tensor in `rows`. */
typedef struct operands {
    oj_conv conv;
    const oj_balls *factors;
    oj_rows rows, bias;
    bool has_bias;
    int result;
    double slack; /* for `transform` */
} operands;

typedef struct magnitudes {
    double largest, mean;
} magnitudes;

static magnitudes magnitudes_of(const oj_balls *array) {
    double largest = 0, sum = 0;
    int64_t count = oj_count(&array->desc);
    for (int64_t i = 0; i < count; i++) {
        oj_ball element = oj_read(array, i);
        largest = fmax(largest, fabs(element.v) + element.r);
        sum += element.v;
    }
    return (magnitudes){largest, fabs(sum) / (double)oj_max(count, 1)};
}

/* A transform mixes the elements of a tile or of a plane, so each result has a share in the errors of
 * all. Those of the tensors' means add up over the terms, and the rest add like noise. */
static double transform_slack(const oj_rounding *how, const oj_balls *a, const oj_balls *b, int64_t terms) {
    if (!(how->declared & OJ_TRANSFORM)) return 0;
    magnitudes of_a = magnitudes_of(a), of_b = magnitudes_of(b);
    double n = (double)terms, scale = sqrt(n) * of_a.largest * of_b.largest + n * of_a.mean * of_b.mean;
    double factor_u = how->factor_u > 0 ? 0x1p-11 : 0;
    if (oj_is_half(how->storage) && (how->declared & OJ_TRUNCATES)) factor_u = oj_ulp(how->storage, 1) / 2;
    if (!(TRANSFORM_GAIN * scale <= how->huge)) return INFINITY;
    return (TRANSFORM_GAIN * how->u + FACTOR_GAIN * factor_u) * scale;
}

static operands *new_operands(oj_ref *ref, int result, const oj_balls *factors, const oj_balls *rows,
                              oj_lines lines, int64_t terms) {
    const oj_rounding *how = ref->how;
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    *o = (operands){.conv = oj_conv_of(ref->p),
                    .factors = factors,
                    .rows = oj_rows_of(how, ref->scratch, rows, lines),
                    .has_bias = result == 0 && ref->p->in[BIAS].present,
                    .result = result,
                    .slack = transform_slack(how, factors, rows, terms)};
    if (o->has_bias)
        o->bias = oj_rows_of(how, ref->scratch, &ref->in[BIAS], (oj_lines){o->conv.groups, lines.length, 1});
    return o;
}

static const oj_balls *image_of(const oj_ref *ref, const oj_conv *c) {
    return c->transposed ? ref->upstream : &ref->in[X];
}

static const oj_balls *response_of(const oj_ref *ref, const oj_conv *c) {
    return c->transposed ? &ref->in[X] : ref->upstream;
}

/* The element of an axis that is seen at i, which may lie in the padding. */
static int64_t source_of(oj_conv_mode mode, const oj_conv_axis *axis, int64_t i) {
    int64_t last = axis->image - 1;
    if (i >= 0 && i <= last) return i;
    switch (mode) {
    case OJ_CONV_REFLECT: return i < 0 ? -i : 2 * last - i;
    case OJ_CONV_REPLICATE: return i < 0 ? 0 : last;
    case OJ_CONV_CIRCULAR: return i < 0 ? i + axis->image : i - axis->image;
    default: return NOWHERE;
    }
}

typedef struct point {
    int64_t z, y, x;
} point;

static point point_at(int64_t i, int64_t height, int64_t width) {
    return (point){i / width / height, i / width % height, i % width};
}

static int64_t index_of(point p, int64_t height, int64_t width) {
    return p.z == NOWHERE || p.y == NOWHERE || p.x == NOWHERE ? NOWHERE : (p.z * height + p.y) * width + p.x;
}

static int64_t source_under(oj_conv_mode mode, const oj_conv_axis *axis, int64_t position, int64_t tap) {
    return source_of(mode, axis, position * axis->stride + tap * axis->dilation - axis->padding);
}

/* The pixel under a tap of the response's position. */
static inline int64_t pixel_under(const oj_conv *c, point position, point tap) {
    point pixel = {source_under(c->mode, &c->d, position.z, tap.z),
                   source_under(c->mode, &c->h, position.y, tap.y),
                   source_under(c->mode, &c->w, position.x, tap.x)};
    return index_of(pixel, c->h.image, c->w.image);
}

/* The response's position along an axis whose tap lies at i, which may be in the padding. */
static int64_t position_over(const oj_conv_axis *axis, int64_t i, int64_t tap) {
    int64_t start = i + axis->padding - tap * axis->dilation, position = start / axis->stride;
    return start >= 0 && start % axis->stride == 0 && position < axis->response ? position : NOWHERE;
}

/* Adds the factor at `place` of the plane that starts at `plane`, times a row. */
static void add_product(const oj_rounding *how, oj_row_sums *sums, const operands *o, int64_t plane,
                        int64_t place, int64_t row) {
    if (place == NOWHERE)
        oj_row_sums_skip(sums, &o->rows, row);
    else
        oj_row_sums_add(sums, oj_get(how, o->factors, plane + place), &o->rows, row);
}

/* ---- To the response. An `item` is one group of one image. ---- */

static int64_t response_slices(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    return c.batch * c.groups * c.positions;
}

static const void *prepare_response(oj_ref *ref) {
    oj_conv c = oj_conv_of(ref->p);
    return new_operands(ref, c.transposed ? OJ_GRAD(X) : 0, image_of(ref, &c), &ref->in[WEIGHT],
                        (oj_lines){c.groups, c.filters, c.channels * c.taps}, c.channels * c.taps);
}

static void eval_response(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_conv *c = &o->conv;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, c->filters);
    int64_t *pixels = OJ_NEW(ref->scratch, int64_t, c->taps);
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t item = slice / c->positions, position = slice % c->positions, group = item % c->groups;
        point at = point_at(position, c->h.response, c->w.response);
        for (int64_t tap = 0; tap < c->taps; tap++)
            pixels[tap] = pixel_under(c, at, point_at(tap, c->h.taps, c->w.taps));
        for (int64_t channel = 0, row = group * c->channels * c->taps; channel < c->channels; channel++)
            for (int64_t tap = 0; tap < c->taps; tap++)
                add_product(ref->how, &sums, o, (item * c->channels + channel) * c->pixels, pixels[tap],
                            row++);
        if (o->has_bias) oj_row_sums_add_bias(&sums, &o->bias, group);
        oj_row_sums_put(&sums, ref, o->result, item * c->filters * c->positions + position, c->positions,
                        o->slack);
    }
}

/* ---- To the image ---- */

static int64_t image_slices(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    return c.batch * c.groups * c.pixels;
}

static const void *prepare_image(oj_ref *ref) {
    oj_conv c = oj_conv_of(ref->p);
    return new_operands(ref, c.transposed ? 0 : OJ_GRAD(X), response_of(ref, &c), &ref->in[WEIGHT],
                        (oj_lines){c.groups * c.filters, c.channels, c.taps}, c.filters * c.taps);
}

static int64_t *room_for_copies(oj_ref *ref, oj_conv_mode mode, const oj_conv_axis *axis) {
    return OJ_NEW(ref->scratch, int64_t, mode == OJ_CONV_ZEROS ? 1 : 1 + axis->padding + axis->padding_end);
}

/* Lists the places of the padded axis at which element i is seen, and returns their number. */
static int64_t list_copies(oj_conv_mode mode, const oj_conv_axis *axis, int64_t i, int64_t *places) {
    int64_t count = 0, last = axis->image - 1;
    places[count++] = i;
    for (int64_t out = 1; mode != OJ_CONV_ZEROS && out <= oj_max(axis->padding, axis->padding_end); out++) {
        if (out <= axis->padding && source_of(mode, axis, -out) == i) places[count++] = -out;
        if (out <= axis->padding_end && source_of(mode, axis, last + out) == i) places[count++] = last + out;
    }
    return count;
}

/* Adds what all windows give to one place of the padded image. */
static void add_windows(const oj_rounding *how, oj_row_sums *sums, const operands *o, int64_t item,
                        point place) {
    const oj_conv *c = &o->conv;
    int64_t first_filter = item % c->groups * c->filters;
    for (int64_t tap = 0; tap < c->taps; tap++) {
        point t = point_at(tap, c->h.taps, c->w.taps);
        point over = {position_over(&c->d, place.z, t.z), position_over(&c->h, place.y, t.y),
                      position_over(&c->w, place.x, t.x)};
        int64_t position = index_of(over, c->h.response, c->w.response);
        for (int64_t filter = 0; filter < c->filters; filter++)
            add_product(how, sums, o, (item * c->filters + filter) * c->positions, position,
                        (first_filter + filter) * c->taps + tap);
    }
}

static void eval_image(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_conv *c = &o->conv;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, c->channels);
    int64_t *zs = room_for_copies(ref, c->mode, &c->d), *ys = room_for_copies(ref, c->mode, &c->h),
            *xs = room_for_copies(ref, c->mode, &c->w);
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t item = slice / c->pixels, pixel = slice % c->pixels;
        point at = point_at(pixel, c->h.image, c->w.image);
        int64_t height = list_copies(c->mode, &c->h, at.y, ys), width = list_copies(c->mode, &c->w, at.x, xs);
        int64_t copies = list_copies(c->mode, &c->d, at.z, zs) * height * width;
        for (int64_t copy = 0; copy < copies; copy++) {
            point n = point_at(copy, height, width);
            add_windows(ref->how, &sums, o, item, (point){zs[n.z], ys[n.y], xs[n.x]});
            if (copies > 1) oj_row_sums_stage(&sums);
        }
        if (o->has_bias) oj_row_sums_add_bias(&sums, &o->bias, item % c->groups);
        oj_row_sums_put(&sums, ref, o->result, item * c->channels * c->pixels + pixel, c->pixels,
                        o->slack * (double)copies);
    }
}

/* ---- To the filter ---- */

static int64_t filter_slices(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    return c.groups * c.channels * c.taps;
}

static const void *prepare_filter(oj_ref *ref) {
    oj_conv c = oj_conv_of(ref->p);
    return new_operands(ref, OJ_GRAD(WEIGHT), image_of(ref, &c), response_of(ref, &c),
                        (oj_lines){c.batch * c.groups, c.filters, c.positions}, c.batch * c.positions);
}

static void eval_filter(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_conv *c = &o->conv;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, c->filters);
    int64_t size = c->channels * c->taps;
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t group = slice / size, channel = slice % size / c->taps;
        point tap = point_at(slice % c->taps, c->h.taps, c->w.taps), at;
        for (int64_t item = group; item < c->batch * c->groups; item += c->groups) {
            int64_t plane = (item * c->channels + channel) * c->pixels, row = item * c->positions;
            for (at.z = 0; at.z < c->d.response; at.z++)
                for (at.y = 0; at.y < c->h.response; at.y++)
                    for (at.x = 0; at.x < c->w.response; at.x++)
                        add_product(ref->how, &sums, o, plane, pixel_under(c, at, tap), row++);
        }
        oj_row_sums_put(&sums, ref, o->result, group * c->filters * size + slice % size, size, o->slack);
    }
}

static int64_t bias_slices(const oj_problem *p) {
    return oj_count(&p->in[BIAS]);
}

static void eval_bias(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_bias_gradient(ref, OJ_GRAD(BIAS), oj_lines_along(&ref->p->out[0], -1 - oj_conv_of(ref->p).axes),
                         begin, end);
}

#define PASSES(to_response, to_image)                                                \
    {                                                                                \
        {OJ_BIT(to_response), response_slices, eval_response, prepare_response},     \
            {OJ_BIT(to_image), image_slices, eval_image, prepare_image},             \
            {OJ_BIT(OJ_GRAD(WEIGHT)), filter_slices, eval_filter, prepare_filter}, { \
            OJ_BIT(OJ_GRAD(BIAS)), bias_slices, eval_bias                            \
        }                                                                            \
    }

const oj_reference oj_references_conv[] = {
    {"conv1d", PASSES(0, OJ_GRAD(X))},
    {"conv2d", PASSES(0, OJ_GRAD(X))},
    {"conv3d", PASSES(0, OJ_GRAD(X))},
    {"conv_transpose1d", PASSES(OJ_GRAD(X), 0)},
    {"conv_transpose2d", PASSES(OJ_GRAD(X), 0)},
    {"conv_transpose3d", PASSES(OJ_GRAD(X), 0)},
    {0},
};
