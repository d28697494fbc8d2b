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
        largest = fmax(largest, fabs(oj_value_at(array, i)));
        sum += oj_value_at(array, i);
    }
    return (magnitudes){largest, fabs(sum) / (double)oj_max(count, 1)};
}

/* A transform mixes the elements of a tile or of a plane, so each result has a share in the errors of
 * all. Those of the tensors' means add up over the terms, and the rest add like noise. */
static double transform_slack(const oj_rounding *how, const oj_balls *a, const oj_balls *b, int64_t terms) {
    if (!(how->declared & OJ_TRANSFORM)) return 0;
    magnitudes of_a = magnitudes_of(a), of_b = magnitudes_of(b);
    double n = (double)terms, scale = sqrt(n) * of_a.largest * of_b.largest + n * of_a.mean * of_b.mean;
    double factor_u = how->product_u > 0 ? 0x1p-11 : 0;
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

/* The pixel under tap (s, t) of the response's position (i, j). */
static int64_t pixel_under(const oj_conv *c, int64_t i, int64_t j, int64_t s, int64_t t) {
    int64_t row = source_of(c->mode, &c->h, i * c->h.stride + s * c->h.dilation - c->h.padding);
    int64_t column = source_of(c->mode, &c->w, j * c->w.stride + t * c->w.dilation - c->w.padding);
    return row == NOWHERE || column == NOWHERE ? NOWHERE : row * c->w.image + column;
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
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t item = slice / c->positions, position = slice % c->positions, group = item % c->groups;
        int64_t i = position / c->w.response, j = position % c->w.response,
                row = group * c->channels * c->taps;
        for (int64_t channel = 0; channel < c->channels; channel++)
            for (int64_t s = 0; s < c->h.taps; s++)
                for (int64_t t = 0; t < c->w.taps; t++)
                    add_product(ref->how, &sums, o, (item * c->channels + channel) * c->pixels,
                                pixel_under(c, i, j, s, t), row++);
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

/* Lists the places of the padded axis at which element i is seen, and returns their number. */
static int64_t list_copies(oj_conv_mode mode, const oj_conv_axis *axis, int64_t i, int64_t *places) {
    int64_t count = 0;
    places[count++] = i;
    for (int64_t out = 1; mode != OJ_CONV_ZEROS && out <= axis->padding; out++) {
        if (source_of(mode, axis, -out) == i) places[count++] = -out;
        if (source_of(mode, axis, axis->image - 1 + out) == i) places[count++] = axis->image - 1 + out;
    }
    return count;
}

/* Adds what all windows give to one place of the padded image. */
static void add_windows(const oj_rounding *how, oj_row_sums *sums, const operands *o, int64_t item,
                        int64_t row, int64_t column) {
    const oj_conv *c = &o->conv;
    int64_t first_filter = item % c->groups * c->filters;
    for (int64_t s = 0; s < c->h.taps; s++)
        for (int64_t t = 0, i = position_over(&c->h, row, s); t < c->w.taps; t++) {
            int64_t j = position_over(&c->w, column, t);
            int64_t position = i == NOWHERE || j == NOWHERE ? NOWHERE : i * c->w.response + j;
            for (int64_t filter = 0; filter < c->filters; filter++)
                add_product(how, sums, o, (item * c->filters + filter) * c->positions, position,
                            (first_filter + filter) * c->taps + s * c->w.taps + t);
        }
}

static void eval_image(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_conv *c = &o->conv;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, c->channels);
    int64_t most_copies = c->mode == OJ_CONV_ZEROS ? 1 : 1 + 2 * oj_max(c->h.padding, c->w.padding);
    int64_t *rows = OJ_NEW(ref->scratch, int64_t, 2 * most_copies), *columns = rows + most_copies;
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t item = slice / c->pixels, pixel = slice % c->pixels;
        int64_t height = list_copies(c->mode, &c->h, pixel / c->w.image, rows);
        int64_t width = list_copies(c->mode, &c->w, pixel % c->w.image, columns);
        for (int64_t i = 0; i < height; i++)
            for (int64_t j = 0; j < width; j++) {
                add_windows(ref->how, &sums, o, item, rows[i], columns[j]);
                if (height * width > 1) oj_row_sums_stage(&sums);
            }
        if (o->has_bias) oj_row_sums_add_bias(&sums, &o->bias, item % c->groups);
        oj_row_sums_put(&sums, ref, o->result, item * c->channels * c->pixels + pixel, c->pixels,
                        o->slack * (double)(height * width));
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
        int64_t group = slice / size, channel = slice % size / c->taps, tap = slice % c->taps;
        int64_t s = tap / c->w.taps, t = tap % c->w.taps;
        for (int64_t item = group; item < c->batch * c->groups; item += c->groups)
            for (int64_t i = 0; i < c->h.response; i++)
                for (int64_t j = 0; j < c->w.response; j++)
                    add_product(ref->how, &sums, o, (item * c->channels + channel) * c->pixels,
                                pixel_under(c, i, j, s, t), item * c->positions + i * c->w.response + j);
        oj_row_sums_put(&sums, ref, o->result, group * c->filters * size + slice % size, size, o->slack);
    }
}

static int64_t bias_slices(const oj_problem *p) {
    return oj_count(&p->in[BIAS]);
}

static void eval_bias(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_bias_gradient(ref, OJ_GRAD(BIAS), oj_lines_along(&ref->p->out[0], -3), begin, end);
}

const oj_reference oj_references_conv[] = {
    {"conv2d",
     {{OJ_BIT(0), response_slices, eval_response, prepare_response},
      {OJ_BIT(OJ_GRAD(X)), image_slices, eval_image, prepare_image},
      {OJ_BIT(OJ_GRAD(WEIGHT)), filter_slices, eval_filter, prepare_filter},
      {OJ_BIT(OJ_GRAD(BIAS)), bias_slices, eval_bias}}},
    {"conv_transpose2d",
     {{OJ_BIT(0), image_slices, eval_image, prepare_image},
      {OJ_BIT(OJ_GRAD(X)), response_slices, eval_response, prepare_response},
      {OJ_BIT(OJ_GRAD(WEIGHT)), filter_slices, eval_filter, prepare_filter},
      {OJ_BIT(OJ_GRAD(BIAS)), bias_slices, eval_bias}}},
    {0},
};
