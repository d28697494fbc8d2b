/* The three directions of ops/conv.h, as matrix products. A line is one place, in all channels or filters of
 * a group. */
#include "ops/conv.h"
#include "reference/submatrix.h"
#include "reference/transform.h"

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS, NOWHERE = -1 };

/* A product of the tensor `factors`, read an element at a time, and the tensor in `rows`. */
typedef struct operands {
    oj_conv conv;
    oj_stack stack;
    const oj_balls *factors;
    oj_rows rows, bias;
    bool has_bias;
    int result;
    oj_transform transform;
} operands;

static operands *new_operands(oj_ref *ref, int result, oj_stack stack, oj_transformed factors,
                              oj_transformed rows, oj_lines lines, int64_t terms) {
    const oj_rounding *how = ref->how;
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    *o = (operands){.conv = oj_conv_of(ref->p),
                    .stack = stack,
                    .factors = factors.tensor,
                    .rows = oj_rows_of(how, ref->scratch, rows.tensor, lines),
                    .has_bias = result == 0 && ref->p->in[BIAS].present,
                    .result = result,
                    .transform = oj_transform_of(ref, factors, rows, terms)};
    if (o->has_bias)
        o->bias = oj_rows_of(how, ref->scratch, &ref->in[BIAS], (oj_lines){o->conv.groups, lines.length, 1});
    return o;
}

static oj_transformed image_of(const oj_ref *ref, const oj_conv *c) {
    return (oj_transformed){c->transposed ? ref->upstream : &ref->in[X], c->pixels};
}

static oj_transformed response_of(const oj_ref *ref, const oj_conv *c) {
    return (oj_transformed){c->transposed ? &ref->in[X] : ref->upstream, c->positions};
}

static oj_transformed weight_of(const oj_ref *ref, const oj_conv *c) {
    return (oj_transformed){&ref->in[WEIGHT], c->taps};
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

/* What the factors of a part's lines are found from. An `item` is one group of one image. */
typedef struct source {
    const oj_rounding *how;
    const operands *o;
    int64_t item, first_line;
    int64_t *places; /* by tap */
    const point
        *copy; /* to the image: if not null, the place of the padded image that stands for the line's */
} source;

static source source_for(oj_ref *ref, oj_arena *arena, const oj_submatrix *part) {
    const operands *o = ref->shared;
    return (source){ref->how, o, part->matrix, part->first_line, OJ_NEW(arena, int64_t, o->conv.taps)};
}

static oj_summands terms_of(const oj_submatrix *part, const source *s, oj_factors_fn factors, int64_t depth,
                            int64_t matrix) {
    return (oj_summands){
        part->lines,   depth, factors, s, oj_columns_of(&s->o->rows, part->first_column, part->width),
        matrix * depth};
}

/* Factor k is in plane k / taps of the item's `planes`, each of `size`, at the place of tap k % taps. */
static void gather(const source *s, int64_t planes, int64_t size, int64_t begin, int64_t end,
                   oj_ball *factors) {
    const oj_balls tensor = *s->o->factors;
    int64_t taps = s->o->conv.taps, plane = (s->item * planes + begin / taps) * size;
    for (int64_t k = begin, tap = begin % taps; k < end; k++) {
        factors[k - begin] =
            s->places[tap] == NOWHERE ? oj_absent() : oj_get(s->how, &tensor, plane + s->places[tap]);
        if (++tap < taps) continue;
        tap = 0;
        plane += size;
    }
}

/* The planes that the first sum of a part's matrix adds up, and the way to those of the others. */
typedef struct pairing {
    int64_t count;
    oj_plane_run factors, rows;
    int64_t lines_of_a_plane, planes_of_a_column;
} pairing;

static void add_transform_errors(const operands *o, const oj_submatrix *part, pairing p, oj_arena *arena) {
    double *shares = NULL;
    for (int64_t line = 0, at = part->first_line; line < part->lines; line++, at++) {
        if (o->transform.data && (line == 0 || at % p.lines_of_a_plane == 0)) {
            oj_plane_run factors = {p.factors.first + at / p.lines_of_a_plane, p.factors.step};
            shares = OJ_NEW(arena, double, part->width);
            for (int64_t j = 0; j < part->width; j++) {
                oj_plane_run rows = {p.rows.first + (part->first_column + j) * p.planes_of_a_column,
                                     p.rows.step};
                shares[j] = oj_transform_share(&o->transform, factors, rows, p.count);
            }
        }
        part->sums[line].slack += o->transform.radius;
        part->sums[line].slack_shares = shares;
    }
}

static void put(oj_ref *ref, const oj_submatrix *part, pairing planes) {
    const operands *o = ref->shared;
    if (o->has_bias) oj_submatrix_add_bias(part, &o->bias, part->matrix % o->conv.groups);
    oj_arena scratch = {0};
    add_transform_errors(o, part, planes, &scratch);
    oj_submatrix_put(part, ref, o->result, o->stack, true);
    oj_arena_free(&scratch);
}

/* ---- To the response ---- */

static oj_stack response_stack(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    return (oj_stack){c.batch * c.groups, c.positions, c.filters};
}

static int64_t response_slices(const oj_problem *p) {
    return oj_submatrix_count(response_stack(p));
}

static const void *prepare_response(oj_ref *ref) {
    oj_conv c = oj_conv_of(ref->p);
    return new_operands(ref, c.transposed ? OJ_GRAD(X) : 0, response_stack(ref->p), image_of(ref, &c),
                        weight_of(ref, &c), (oj_lines){c.groups, c.filters, c.channels * c.taps},
                        c.channels * c.taps);
}

static void window_of(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const source *s = context;
    const oj_conv *c = &s->o->conv;
    point at = point_at(s->first_line + line, c->h.response, c->w.response);
    for (int64_t k = begin; k < oj_min(end, begin + c->taps); k++)
        s->places[k % c->taps] = pixel_under(c, at, point_at(k % c->taps, c->h.taps, c->w.taps));
    gather(s, c->channels, c->pixels, begin, end, factors);
}

static void response_part(oj_ref *ref, const oj_submatrix *part) {
    oj_arena scratch = {0};
    source s = source_for(ref, &scratch, part);
    const oj_conv *c = &s.o->conv;
    oj_summands terms = terms_of(part, &s, window_of, c->channels * c->taps, s.item % c->groups);
    oj_add_summands(ref, part->sums, &terms);
    int64_t first_filter = s.item % c->groups * c->filters * c->channels;
    put(ref, part,
        (pairing){c->channels, {s.item * c->channels, 1}, {first_filter, 1}, c->positions, c->channels});
    oj_arena_free(&scratch);
}

static void eval_response(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, response_stack(ref->p), begin, end, response_part);
}

/* ---- To the image ---- */

static oj_stack image_stack(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    return (oj_stack){c.batch * c.groups, c.pixels, c.channels};
}

static int64_t image_slices(const oj_problem *p) {
    return oj_submatrix_count(image_stack(p));
}

static const void *prepare_image(oj_ref *ref) {
    oj_conv c = oj_conv_of(ref->p);
    return new_operands(ref, c.transposed ? 0 : OJ_GRAD(X), image_stack(ref->p), response_of(ref, &c),
                        weight_of(ref, &c), (oj_lines){c.groups * c.filters, c.channels, c.taps},
                        c.filters * c.taps);
}

static int64_t *room_for_copies(oj_arena *arena, oj_conv_mode mode, const oj_conv_axis *axis) {
    return OJ_NEW(arena, int64_t, mode == OJ_CONV_ZEROS ? 1 : 1 + axis->padding + axis->padding_end);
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

/* What all windows give to one place of the padded image. */
static void windows_over(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const source *s = context;
    const oj_conv *c = &s->o->conv;
    point at = s->copy ? *s->copy : point_at(s->first_line + line, c->h.image, c->w.image);
    for (int64_t k = begin; k < oj_min(end, begin + c->taps); k++) {
        point t = point_at(k % c->taps, c->h.taps, c->w.taps);
        point over = {position_over(&c->d, at.z, t.z), position_over(&c->h, at.y, t.y),
                      position_over(&c->w, at.x, t.x)};
        s->places[k % c->taps] = index_of(over, c->h.response, c->w.response);
    }
    gather(s, c->filters, c->positions, begin, end, factors);
}

/* Adds what the pixels get through their copies in the padding. */
static void add_copies(const oj_submatrix *part, source s, oj_summands terms, oj_arena *arena) {
    const oj_conv *c = &s.o->conv;
    int64_t *zs = room_for_copies(arena, c->mode, &c->d), *ys = room_for_copies(arena, c->mode, &c->h),
            *xs = room_for_copies(arena, c->mode, &c->w);
    point place;
    s.copy = &place;
    terms.context = &s;
    for (int64_t line = 0; line < part->lines; line++) {
        oj_row_sums *sums = &part->sums[line];
        point at = point_at(part->first_line + line, c->h.image, c->w.image);
        int64_t height = list_copies(c->mode, &c->h, at.y, ys), width = list_copies(c->mode, &c->w, at.x, xs);
        int64_t copies = list_copies(c->mode, &c->d, at.z, zs) * height * width;
        if (copies > 1) oj_row_sums_stage(sums);
        for (int64_t copy = 1; copy < copies; copy++) {
            point n = point_at(copy, height, width);
            place = (point){zs[n.z], ys[n.y], xs[n.x]};
            oj_add_line_of_summands(sums, &terms, line);
            oj_row_sums_stage(sums);
            sums->slack += s.o->transform.radius;
        }
    }
}

static void image_part(oj_ref *ref, const oj_submatrix *part) {
    oj_arena scratch = {0};
    source s = source_for(ref, &scratch, part);
    const oj_conv *c = &s.o->conv;
    oj_summands terms = terms_of(part, &s, windows_over, c->filters * c->taps, s.item % c->groups);
    oj_add_summands(ref, part->sums, &terms);
    if (c->mode != OJ_CONV_ZEROS) add_copies(part, s, terms, &scratch);
    int64_t first_filter = s.item % c->groups * c->filters * c->channels;
    put(ref, part,
        (pairing){c->filters, {s.item * c->filters, 1}, {first_filter, c->channels}, c->pixels, 1});
    oj_arena_free(&scratch);
}

static void eval_image(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, image_stack(ref->p), begin, end, image_part);
}

/* ---- To the filter ---- */

static oj_stack filter_stack(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    return (oj_stack){c.groups, c.channels * c.taps, c.filters};
}

static int64_t filter_slices(const oj_problem *p) {
    return oj_submatrix_count(filter_stack(p));
}

static const void *prepare_filter(oj_ref *ref) {
    oj_conv c = oj_conv_of(ref->p);
    oj_lines lines = {c.batch * c.groups, c.filters, c.positions};
    return new_operands(ref, OJ_GRAD(WEIGHT), filter_stack(ref->p), image_of(ref, &c), response_of(ref, &c),
                        lines, c.batch * c.positions);
}

/* The pixels of a channel that one tap sees. */
static void seen_by_tap(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const source *s = context;
    const oj_conv c = s->o->conv;
    const oj_balls image = *s->o->factors;
    int64_t plane = (s->item * c.channels + (s->first_line + line) / c.taps) * c.pixels;
    point tap = point_at((s->first_line + line) % c.taps, c.h.taps, c.w.taps);
    point at = point_at(begin, c.h.response, c.w.response);
    for (int64_t k = begin; k < end; k++) {
        int64_t pixel = pixel_under(&c, at, tap);
        factors[k - begin] = pixel == NOWHERE ? oj_absent() : oj_get(s->how, &image, plane + pixel);
        if (++at.x == c.w.response) at = point_at(k + 1, c.h.response, c.w.response);
    }
}

static void filter_part(oj_ref *ref, const oj_submatrix *part) {
    source s = {ref->how, ref->shared, part->matrix, part->first_line};
    const oj_conv *c = &s.o->conv;
    for (; s.item < c->batch * c->groups; s.item += c->groups) {
        oj_summands terms = terms_of(part, &s, seen_by_tap, c->positions, s.item);
        oj_add_summands(ref, part->sums, &terms);
    }
    oj_plane_run images = {part->matrix * c->channels, c->groups * c->channels},
                 responses = {part->matrix * c->filters, c->groups * c->filters};
    put(ref, part, (pairing){c->batch, images, responses, c->taps, 1});
}

static void eval_filter(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, filter_stack(ref->p), begin, end, filter_part);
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
