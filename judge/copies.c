#include "judge/copies.h"

#include "base/gpu.h"
#include "ops/attention.h"
#include "ops/rules.h"
#include "reference/chain_blocks.h"
#include "reference/chain_plan.h"

#include <string.h>

/* A tensor is read so many elements at a time. Most are known after their first piece. */
enum { PIECE = 1 << 18 };

/* The mean of more errors than this is within what every tensor is allowed. */
enum { MOST_VALUES = 256 };

/* A prescaled q or k of two values has one error in every score, as a wrong scale has. That makes results
 * lean by up to 1.5 deviations, which is 6 standard errors of the mean of 16. */
enum { ERRORS_FOR_EACH_SCALED = 8 };

/* The sizes of the axes along which a tensor repeats. */
typedef struct repetition {
    int count;
    int64_t sizes[OJ_MAX_RANK];
    bool is_constant;
} repetition;

/* Up to PIECE elements from `first` on, on the host. It has no data if they cannot be had. */
static oj_array piece_of(const oj_array *x, int64_t first, oj_arena *arena) {
    oj_array piece = {x->desc, (char *)x->data + (size_t)first * oj_dtypes[x->desc.dtype].bytes, x->on_gpu};
    piece.desc.rank = 1;
    piece.desc.shape[0] = oj_min(oj_count(&x->desc) - first, PIECE);
    oj_error ignored;
    if (oj_is_packed(x->desc.dtype) || !oj_array_move(&piece, false, arena, &ignored)) piece.data = NULL;
    return piece;
}

/* Whether each element from `first` on equals the next of its line, as far as a piece goes. */
static bool piece_repeats(const oj_array *x, oj_lines lines, int64_t first) {
    oj_arena arena = {0};
    const oj_array these = piece_of(x, first, &arena), next = piece_of(x, first + lines.inner, &arena);
    const int64_t block = lines.length * lines.inner, count = oj_count(&next.desc);
    const size_t bytes = oj_dtypes[x->desc.dtype].bytes;
    bool same = these.data && next.data;
    for (int64_t start = -(first % block); same && start < count; start += block) {
        const int64_t begin = oj_max(start, 0), end = oj_min(start + block - lines.inner, count);
        const size_t offset = (size_t)begin * bytes;
        same = end <= begin || memcmp((char *)these.data + offset, (char *)next.data + offset,
                                      (size_t)(end - begin) * bytes) == 0;
    }
    oj_arena_free(&arena);
    return same;
}

static bool repeats(const oj_array *x, oj_lines lines) {
    for (int64_t first = 0; first < oj_count(&x->desc) - lines.inner; first += PIECE)
        if (!piece_repeats(x, lines, first)) return false;
    return true;
}

static repetition repetition_of(const oj_array *x) {
    repetition r = {0};
    int64_t copies = 1;
    for (int axis = 0; axis < x->desc.rank; axis++)
        if (x->desc.shape[axis] > 1 && repeats(x, oj_lines_along(&x->desc, axis)))
            copies *= r.sizes[r.count++] = x->desc.shape[axis];
    r.is_constant = copies == oj_count(&x->desc);
    return r;
}

static bool has_axis_of(const repetition *r, int64_t size) {
    for (int k = 0; k < r->count; k++)
        if (r->sizes[k] == size) return true;
    return false;
}

static bool has_products(const oj_problem *p) {
    for (int s = 0; p->graph && s < p->graph->step_count; s++)
        if (has_products(&p->graph->steps[s].problem)) return true;
    return !p->graph && (oj_step_traits(p) & OJ_MULTIPLIES);
}

static bool any_has_axis_of(const oj_desc *all, int count, int64_t size) {
    for (const oj_desc *x = all; x < all + count; x++)
        for (int axis = 0; x->present && axis < x->rank; axis++)
            if (x->shape[axis] == size) return true;
    return false;
}

/* Whether some step reduces an axis of that size, which a later one or a gradient may bring back. */
static bool reduces_axis_of(const oj_problem *p, int64_t size) {
    for (int s = 0; p->graph && s < p->graph->step_count; s++)
        if (reduces_axis_of(&p->graph->steps[s].problem, size)) return true;
    return !p->graph && !(oj_step_traits(p) & OJ_MOVES_FORWARD) &&
           any_has_axis_of(p->in, p->op->input_count, size) &&
           !any_has_axis_of(p->out, p->op->output_count, size);
}

/* Input k or, after those, an upstream gradient. Null unless the phase's terms are made of it. */
static const oj_array *operand_of(const oj_oracle *oracle, oj_phase phase, int k) {
    const oj_op *op = oracle->p->op;
    const bool is_input = k < op->input_count;
    const oj_array *x = is_input ? &oracle->in[k] : &oracle->upstream[k - op->input_count];
    const unsigned flags = is_input ? op->inputs[k].flags : OJ_KEPT;
    const bool is_read = phase == OJ_FORWARD ? is_input : flags & OJ_KEPT;
    return is_read && !(flags & OJ_OPTIONAL) && x->data && oj_is_real(x->desc.dtype) && oj_count(&x->desc) > 0
               ? x
               : NULL;
}

/* A term repeats only where both its factors do. Outside matrix products, a smaller operand is broadcast to
 * the terms, and an axis along which the result repeats too has not been summed, unless a step reduces it. */
int64_t oj_find_copies(const oj_oracle *oracle, oj_phase phase, const oj_array *got) {
    const int operands = oracle->p->op->input_count + oracle->p->op->output_count;
    const bool multiplies = has_products(oracle->p);
    const repetition kept = multiplies ? (repetition){0} : repetition_of(got);
    int64_t largest = 0, longest = 1;
    for (int k = 0; k < operands && !multiplies; k++) {
        const oj_array *x = operand_of(oracle, phase, k);
        if (x) largest = oj_max(largest, oj_count(&x->desc));
    }
    int factors = 0, regular = 0;
    for (int k = 0; k < operands; k++) {
        const oj_array *x = operand_of(oracle, phase, k);
        if (!x || oj_count(&x->desc) < largest) continue;
        const repetition own = repetition_of(x);
        factors++;
        regular += own.count > 0 || own.is_constant;
        for (int axis = 0; axis < own.count && !own.is_constant; axis++)
            if (!has_axis_of(&kept, own.sizes[axis]) || reduces_axis_of(oracle->p, own.sizes[axis]))
                longest = oj_max(longest, own.sizes[axis]);
    }
    return regular >= oj_min(factors, 2) ? longest - 1 : 0;
}

/* Lists them up to one more than MOST_VALUES. */
static int list_values(const oj_array *x, double seen[MOST_VALUES + 1]) {
    int count = 0;
    for (int64_t first = 0; first < oj_count(&x->desc) && count <= MOST_VALUES; first += PIECE) {
        oj_arena arena = {0};
        const oj_array piece = piece_of(x, first, &arena);
        if (!piece.data) count = MOST_VALUES + 1;
        for (int64_t i = 0, end = oj_count(&piece.desc); i < end && count <= MOST_VALUES; i++) {
            int k = 0;
            for (seen[count] = oj_at(&piece, i); k < count && seen[k] != seen[count];) k++;
            count += k == count;
        }
        oj_arena_free(&arena);
    }
    return count;
}

static int values_of(const oj_array *x) {
    double seen[MOST_VALUES + 1];
    return list_values(x, seen);
}

/* Subnormal steps are so wide that unlike elements round alike, at a stage and at the end, wherever they lie.
 */
static int values_among_subnormals(const oj_array *got) {
    double seen[MOST_VALUES + 1] = {0};
    const int count = oj_is_half(got->desc.dtype) ? list_values(got, seen) : 0;
    for (int k = 0; k < count; k++)
        if (seen[k] != 0 && fabs(seen[k]) < ldexp(1, oj_dtypes[got->desc.dtype].min_exponent)) return count;
    return MOST_VALUES + 1;
}

static bool is_pointwise(const oj_problem *p) {
    for (int s = 0; p->graph && s < p->graph->step_count; s++)
        if (!is_pointwise(&p->graph->steps[s].problem)) return false;
    return p->graph || p->op->input_count == 0 || oj_is_pointwise(p->op);
}

/* Of the input that a graph's tensor was moved from. */
static int values_behind(const oj_oracle *oracle, int tensor) {
    const oj_graph *graph = oracle->p->graph;
    for (const oj_step *step = graph->steps + graph->step_count; step-- > graph->steps;)
        if (step->out[0] == tensor && (oj_step_traits(&step->problem) & OJ_MOVES_FORWARD))
            tensor = step->in[0];
    return tensor >= 0 && tensor < graph->input_count ? values_of(&oracle->in[tensor]) : MOST_VALUES + 1;
}

/* Of the q or k of an attention that has the fewest. */
static int values_in_scores(const oj_oracle *oracle) {
    const oj_graph *graph = oracle->p->graph;
    int fewest = MOST_VALUES + 1;
    for (int i = OJ_ATTENTION_Q; i <= OJ_ATTENTION_K; i++) {
        if (!graph && strcmp(oracle->p->op->name, "attention") == 0)
            fewest = (int)oj_min(fewest, values_of(&oracle->in[i]));
        for (int s = 0; graph && s < graph->step_count; s++)
            if (oj_step_is(&graph->steps[s], "attention"))
                fewest = (int)oj_min(fewest, values_behind(oracle, graph->steps[s].in[i]));
    }
    return fewest;
}

static int values_of_inputs(const oj_oracle *oracle) {
    int values = 1;
    for (int i = 0; i < oracle->p->op->input_count && values <= MOST_VALUES; i++)
        if (oracle->in[i].data) values *= values_of(&oracle->in[i]);
    return values;
}

int oj_count_values(const oj_oracle *oracle, unsigned arithmetic, const oj_array *got) {
    const oj_problem *p = oracle->p;
    int values = 0;
    if (is_pointwise(p) && oj_same_shape(&got->desc, &p->out[0]))
        values = values_of_inputs(oracle);
    else if ((arithmetic & OJ_ROUNDS_STAGES) && oj_is_half(p->dtype))
        values = (int)oj_min((int64_t)ERRORS_FOR_EACH_SCALED * values_in_scores(oracle),
                             values_among_subnormals(got));
    return values <= MOST_VALUES && values < oj_count(&got->desc) ? values : 0;
}
