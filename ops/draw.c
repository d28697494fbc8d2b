#include "ops/draw.h"

#include "base/random.h"

int64_t oj_draw_int(oj_draw *draw, int64_t low, int64_t high) {
    if (high <= low) return low;
    return low + (int64_t)oj_random_below(oj_random(draw->key, draw->counter++), (uint64_t)(high - low) + 1);
}

bool oj_draw_chance(oj_draw *draw, double probability) {
    return oj_random_unit(oj_random(draw->key, draw->counter++)) < probability;
}

double oj_draw_among(oj_draw *draw, int count, const double *values) {
    return values[oj_draw_int(draw, 0, count - 1)];
}

/* A size near one at which kernels change their tiling or launch, at most `limit`. */
static int64_t edge_size(oj_draw *draw, int64_t limit) {
    static const int64_t edges[] = {4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 65536, 524288};
    int fitting = 0;
    while (fitting < OJ_LENGTH(edges) && edges[fitting] < limit) fitting++;
    if (fitting == 0) return limit;
    int64_t edge = edges[oj_draw_chance(draw, 0.5) ? fitting - 1 : oj_draw_int(draw, 0, fitting - 1)];
    return edge + oj_draw_int(draw, -1, 1);
}

static int64_t draw_size(oj_draw *draw, int axes_left) {
    int64_t limit = oj_max(draw->budget, 1), kind = oj_draw_int(draw, 0, 99);
    if (kind < 2) return 0;
    if (kind < 14) return 1;
    if (kind < 40) return oj_draw_int(draw, 1, oj_min(limit, 7));
    if (kind < 70) return edge_size(draw, limit);
    int64_t fair_share = (int64_t)pow((double)limit, 1.0 / axes_left);
    return oj_draw_int(draw, fair_share / 2 + 1, oj_min(limit, fair_share * 3 / 2 + 1));
}

static int64_t beside_long_axis(oj_draw *draw) {
    return oj_draw_chance(draw, 0.7) ? 1 : oj_draw_int(draw, 1, draw->budget);
}

void oj_draw_sizes(oj_draw *draw, int count, int64_t *sizes) {
    bool lopsided = draw->long_axis && draw->long_axis <= draw->budget;
    for (int i = 0; i < count; i++) {
        int64_t size = !lopsided ? draw_size(draw, count - i) : i ? beside_long_axis(draw) : draw->long_axis;
        int64_t place = oj_draw_int(draw, 0, i);
        draw->budget /= oj_max(size, 1);
        if (place != i) sizes[i] = sizes[place];
        sizes[place] = size;
    }
}

int64_t oj_draw_axis(oj_draw *draw, int rank) {
    int64_t axes = oj_max(rank, 1);
    return oj_draw_int(draw, -axes, axes - 1);
}

void oj_draw_per_axis(oj_problem *p, oj_draw *draw, int attr, int axes, int64_t low, int64_t high) {
    int64_t values[OJ_MAX_ATTR_VALUES];
    int count = oj_draw_chance(draw, 0.4) ? 1 : axes;
    for (int i = 0; i < count; i++) values[i] = oj_draw_int(draw, low, high);
    oj_set_ints(p, attr, count, values);
}

static oj_dtype same_dtype(const oj_problem *p, oj_draw *draw) {
    for (int i = 0; i < p->op->input_count; i++)
        if (p->in[i].present && (p->op->inputs[i].flags & OJ_SAME_DTYPE)) return p->in[i].dtype;
    oj_dtype last = p->op->inputs[0].flags & OJ_MOVED ? OJ_E2M1X2 : OJ_I8;
    return oj_draw_chance(draw, 0.15) ? (oj_dtype)oj_draw_int(draw, OJ_I32, last) : p->dtype;
}

void oj_draw_input(oj_problem *p, oj_draw *draw, int input, int rank, const int64_t *shape) {
    unsigned flags = p->op->inputs[input].flags;
    if ((flags & OJ_OPTIONAL) && oj_draw_chance(draw, 0.3)) return;
    oj_dtype dtype = oj_usual_dtype(&p->op->inputs[input], p->dtype);
    if (flags & OJ_SAME_DTYPE) dtype = same_dtype(p, draw);
    /* The parameters of one call are all wide or all narrow. */
    if ((flags & OJ_PARAMETER) && oj_random(draw->key, UINT32_MAX) % 2) dtype = oj_compute_dtype(dtype);
    p->in[input] = oj_desc_make(dtype, rank, shape);
}

const oj_desc *oj_draw_tensor(oj_problem *p, oj_draw *draw, int lowest, int highest) {
    int64_t shape[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, lowest, highest);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, 0, rank, shape);
    return &p->in[0];
}

static bool within(const oj_problem *p, int64_t budget) {
    for (int i = 0; i < p->op->input_count; i++)
        if (oj_count(&p->in[i]) > 8 * budget) return false;
    return oj_count(&p->out[0]) <= 8 * budget && oj_flops(p) <= 128.0 * (double)budget;
}

bool oj_draw_problem(oj_problem *p, oj_arena *arena, const oj_op *op, oj_dtype dtype, int64_t budget,
                     oj_draw *draw, oj_error *error) {
    bool found = false;
    for (int attempt = 0; attempt < 1000 && !found; attempt++) {
        oj_arena scratch = {0};
        oj_problem drawn = oj_problem_new(&scratch, op, dtype);
        for (int i = 0; op->attrs[i].name; i++) {
            int choices = oj_choice_count(&op->attrs[i]);
            if (choices > 0) oj_set_int(&drawn, i, oj_draw_int(draw, 0, choices - 1));
        }
        draw->budget = budget;
        op->draw(&drawn, draw);
        found = oj_infer(&drawn, &scratch, error) &&
                (within(&drawn, budget) || oj_fail(error, "it is too large"));
        if (found) *p = oj_problem_copy(arena, &drawn);
        if (found && p->graph) oj_infer(p, arena, error);
        oj_arena_free(&scratch);
    }
    if (found) error->text[0] = '\0'; /* of the draws that were thrown away */
    return found;
}
