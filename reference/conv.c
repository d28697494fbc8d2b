#include "reference/conv.h"

#include "reference/submatrix.h"

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS };

typedef oj_point point;

static oj_stack stack_of(const oj_problem *p, oj_conv_direction direction) {
    oj_conv c = oj_conv_of(p);
    return direction == OJ_TO_RESPONSE ? (oj_stack){c.batch * c.groups, c.positions, c.filters}
           : direction == OJ_TO_IMAGE  ? (oj_stack){c.batch * c.groups, c.pixels, c.channels}
                                       : (oj_stack){c.groups, c.channels * c.taps, c.filters};
}

oj_conv_product oj_conv_product_of(const oj_ref *ref, oj_conv_direction direction) {
    const oj_conv c = oj_conv_of(ref->p);
    const oj_transformed image = {c.transposed ? ref->upstream : &ref->in[X], c.pixels},
                         response = {c.transposed ? &ref->in[X] : ref->upstream, c.positions},
                         weight = {&ref->in[WEIGHT], c.taps};
    const oj_stack stack = stack_of(ref->p, direction);
    const int64_t groups = c.groups, channels = c.channels, filters = c.filters;
    const bool has_bias = ref->p->in[BIAS].present;
    if (direction == OJ_TO_RESPONSE)
        return (oj_conv_product){
            c.transposed ? OJ_GRAD(X) : 0,
            stack,
            channels * c.taps,
            image,
            weight,
            {groups, filters, channels * c.taps},
            {channels, c.positions, groups, channels, 1, filters * channels, channels, 1},
            has_bias && !c.transposed};
    if (direction == OJ_TO_IMAGE)
        return (oj_conv_product){c.transposed ? 0 : OJ_GRAD(X),
                                 stack,
                                 filters * c.taps,
                                 response,
                                 weight,
                                 {groups * filters, channels, c.taps},
                                 {filters, c.pixels, groups, filters, 1, filters * channels, 1, channels},
                                 has_bias && c.transposed};
    return (oj_conv_product){
        OJ_GRAD(WEIGHT),
        stack,
        c.batch * c.positions,
        image,
        response,
        {c.batch * groups, filters, c.positions},
        {c.batch, c.taps, groups, channels, groups * channels, filters, 1, groups * filters}};
}

typedef struct operands {
    oj_conv conv;
    oj_conv_product product;
    oj_rows rows, bias;
    oj_transform transform;
} operands;

static operands *new_operands(oj_ref *ref, oj_conv_direction direction) {
    const oj_conv_product it = oj_conv_product_of(ref, direction);
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    *o = (operands){oj_conv_of(ref->p), it, oj_rows_of(ref->how, ref->scratch, it.rows.tensor, it.lines),
                    .transform = oj_transform_of(ref, it.factors, it.rows, it.depth)};
    if (it.has_bias)
        o->bias =
            oj_rows_of(ref->how, ref->scratch, &ref->in[BIAS], (oj_lines){o->conv.groups, it.stack.width, 1});
    return o;
}

static point point_at(int64_t i, int64_t height, int64_t width) {
    return (point){i / width / height, i / width % height, i % width};
}

/* What the factors of a part's lines are found from. An `item` is one group of one image. */
typedef struct source {
    const operands *o;
    int64_t item, first_line;
    int64_t *of_tap; /* the place in a plane */
    const point
        *copy; /* to the image: if not null, the place of the padded image that stands for the line's */
} source;

static source source_for(oj_ref *ref, oj_arena *arena, const oj_submatrix *part) {
    const operands *o = ref->shared;
    return (source){o, part->matrix, part->first_line, OJ_NEW(arena, int64_t, o->conv.taps)};
}

static oj_summands terms_of(const oj_submatrix *part, const source *s, oj_places_fn places, int64_t depth,
                            int64_t matrix) {
    return (oj_summands){part->lines,
                         depth,
                         NULL,
                         s,
                         oj_columns_of(&s->o->rows, part->first_column, part->width),
                         matrix * depth,
                         places,
                         s->o->product.factors.tensor};
}

/* Factor k is in plane k / taps of the item's `planes`, each of `size`, at the place of tap k % taps. */
static void gather(const source *s, int64_t planes, int64_t size, int64_t begin, int64_t end,
                   int64_t *restrict places) {
    int64_t taps = s->o->conv.taps, plane = (s->item * planes + begin / taps) * size;
    for (int64_t k = begin, tap = begin % taps; k < end; k++) {
        places[k - begin] = s->of_tap[tap] == OJ_NOWHERE ? OJ_NOWHERE : plane + s->of_tap[tap];
        if (++tap < taps) continue;
        tap = 0;
        plane += size;
    }
}

static void add_transform_errors(const operands *o, const oj_submatrix *part, oj_arena *arena) {
    const oj_plane_pairing *p = &o->product.pairing;
    double *shares = NULL;
    for (int64_t line = 0, at = part->first_line; line < part->lines; line++, at++) {
        if (o->transform.data && (line == 0 || at % p->band_height == 0)) {
            shares = OJ_NEW(arena, double, part->width);
            for (int64_t j = 0; j < part->width; j++)
                shares[j] = oj_share_of_band(&o->transform, p, part->matrix, at / p->band_height,
                                             part->first_column + j);
        }
        part->sums[line].slack += o->transform.radius;
        part->sums[line].slack_shares = shares;
    }
}

static void put(oj_ref *ref, const oj_submatrix *part) {
    const operands *o = ref->shared;
    if (o->product.has_bias) oj_submatrix_add_bias(part, &o->bias, part->matrix % o->conv.groups);
    oj_arena scratch = {0};
    add_transform_errors(o, part, &scratch);
    oj_submatrix_put(part, ref, o->product.result, o->product.stack, true);
    oj_arena_free(&scratch);
}

/* ---- To the response ---- */

static int64_t response_slices(const oj_problem *p) {
    return oj_submatrix_count(stack_of(p, OJ_TO_RESPONSE));
}

static const void *prepare_response(oj_ref *ref) {
    return new_operands(ref, OJ_TO_RESPONSE);
}

static void window_of(const void *context, int64_t line, int64_t begin, int64_t end,
                      int64_t *restrict places) {
    const source *s = context;
    const oj_conv *c = &s->o->conv;
    point at = point_at(s->first_line + line, c->h.response, c->w.response);
    for (int64_t k = begin; k < oj_min(end, begin + c->taps); k++)
        s->of_tap[k % c->taps] = oj_pixel_under(c, at, point_at(k % c->taps, c->h.taps, c->w.taps));
    gather(s, c->channels, c->pixels, begin, end, places);
}

static void response_part(oj_ref *ref, const oj_submatrix *part) {
    oj_arena scratch = {0};
    source s = source_for(ref, &scratch, part);
    const oj_conv *c = &s.o->conv;
    oj_summands terms = terms_of(part, &s, window_of, c->channels * c->taps, s.item % c->groups);
    oj_add_summands(ref, part->sums, &terms);
    put(ref, part);
    oj_arena_free(&scratch);
}

static void eval_response(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, stack_of(ref->p, OJ_TO_RESPONSE), begin, end, response_part);
}

/* ---- To the image ---- */

static int64_t image_slices(const oj_problem *p) {
    return oj_submatrix_count(stack_of(p, OJ_TO_IMAGE));
}

static const void *prepare_image(oj_ref *ref) {
    return new_operands(ref, OJ_TO_IMAGE);
}

static int64_t *room_for_copies(oj_arena *arena, oj_conv_mode mode, const oj_conv_axis *axis) {
    return OJ_NEW(arena, int64_t, mode == OJ_CONV_ZEROS ? 1 : 1 + axis->padding + axis->padding_end);
}

/* Lists the places of the padded axis at which element i is seen, and returns their number. */
static int64_t list_copies(oj_conv_mode mode, const oj_conv_axis *axis, int64_t i, int64_t *places) {
    int64_t count = 0, last = axis->image - 1;
    places[count++] = i;
    for (int64_t out = 1; mode != OJ_CONV_ZEROS && out <= oj_max(axis->padding, axis->padding_end); out++) {
        if (out <= axis->padding && oj_source_of(mode, axis, -out) == i) places[count++] = -out;
        if (out <= axis->padding_end && oj_source_of(mode, axis, last + out) == i)
            places[count++] = last + out;
    }
    return count;
}

/* What all windows give to one place of the padded image. */
static void windows_over(const void *context, int64_t line, int64_t begin, int64_t end,
                         int64_t *restrict places) {
    const source *s = context;
    const oj_conv *c = &s->o->conv;
    point at = s->copy ? *s->copy : point_at(s->first_line + line, c->h.image, c->w.image);
    for (int64_t k = begin; k < oj_min(end, begin + c->taps); k++)
        s->of_tap[k % c->taps] = oj_position_over(c, at, point_at(k % c->taps, c->h.taps, c->w.taps));
    gather(s, c->filters, c->positions, begin, end, places);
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
    put(ref, part);
    oj_arena_free(&scratch);
}

static void eval_image(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, stack_of(ref->p, OJ_TO_IMAGE), begin, end, image_part);
}

/* ---- To the filter ---- */

static int64_t filter_slices(const oj_problem *p) {
    return oj_submatrix_count(stack_of(p, OJ_TO_FILTER));
}

static const void *prepare_filter(oj_ref *ref) {
    return new_operands(ref, OJ_TO_FILTER);
}

/* The pixels of a channel that one tap sees. */
static void seen_by_tap(const void *context, int64_t line, int64_t begin, int64_t end,
                        int64_t *restrict places) {
    const source *s = context;
    const oj_conv c = s->o->conv;
    int64_t plane = (s->item * c.channels + (s->first_line + line) / c.taps) * c.pixels;
    point tap = point_at((s->first_line + line) % c.taps, c.h.taps, c.w.taps);
    for (int64_t k = begin; k < end;) {
        const point at = point_at(k, c.h.response, c.w.response);
        const point start = {oj_source_under(c.mode, &c.d, at.z, tap.z),
                             oj_source_under(c.mode, &c.h, at.y, tap.y)};
        const int64_t row = oj_index_of(start, c.h.image, c.w.image);
        for (int64_t x = at.x; x < c.w.response && k < end; x++, k++) {
            int64_t column = oj_source_under(c.mode, &c.w, x, tap.x);
            places[k - begin] = (row | column) < 0 ? OJ_NOWHERE : plane + row + column;
        }
    }
}

static void filter_part(oj_ref *ref, const oj_submatrix *part) {
    source s = {ref->shared, part->matrix, part->first_line};
    const oj_conv *c = &s.o->conv;
    for (; s.item < c->batch * c->groups; s.item += c->groups) {
        oj_summands terms = terms_of(part, &s, seen_by_tap, c->positions, s.item);
        oj_add_summands(ref, part->sums, &terms);
    }
    put(ref, part);
}

static void eval_filter(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, stack_of(ref->p, OJ_TO_FILTER), begin, end, filter_part);
}

static int64_t bias_slices(const oj_problem *p) {
    return oj_count(&p->in[BIAS]);
}

static void eval_bias(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_bias_gradient(ref, OJ_GRAD(BIAS), oj_conv_bias_lines(ref->p), begin, end);
}

static int64_t slice_of(const oj_ref *ref, int64_t element) {
    return oj_submatrix_with(((const operands *)ref->shared)->product.stack, true, element);
}

#define PASS(result, to) \
    { OJ_BIT(result), to##_slices, eval_##to, prepare_##to, .slice_of = slice_of }
#define BIAS_PASS \
    { OJ_BIT(OJ_GRAD(BIAS)), bias_slices, eval_bias }
#define PASSES(to_response, to_image) \
    { PASS(to_response, response), PASS(to_image, image), PASS(OJ_GRAD(WEIGHT), filter), BIAS_PASS }

const oj_reference oj_references_conv[] = {
    {"conv1d", PASSES(0, OJ_GRAD(X))},
    {"conv2d", PASSES(0, OJ_GRAD(X))},
    {"conv3d", PASSES(0, OJ_GRAD(X))},
    {"conv_transpose1d", PASSES(OJ_GRAD(X), 0)},
    {"conv_transpose2d", PASSES(OJ_GRAD(X), 0)},
    {"conv_transpose3d", PASSES(OJ_GRAD(X), 0)},
    {0},
};
