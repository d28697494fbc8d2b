#include "judge/copies.h"

#include "base/gpu.h"
#include "ops/rules.h"
#include "reference/chain_plan.h"

#include <string.h>

/* A larger tensor is not fetched from a GPU. */
enum { MOST_FETCHED_BYTES = 1 << 28 };

typedef struct census {
    int regular;     /* operands that repeat along some axis, or have one element */
    int64_t longest; /* of those axes, in an operand that has several values */
} census;

static bool repeats(const oj_array *x, oj_lines lines) {
    const size_t step = (size_t)lines.inner * oj_dtypes[x->desc.dtype].bytes;
    const char *block = x->data;
    for (int64_t k = 0; k < lines.outer; k++, block += step * (size_t)lines.length)
        if (memcmp(block, block + step, step * (size_t)(lines.length - 1)) != 0) return false;
    return true;
}

static void add_operand(census *c, oj_array x) {
    const int64_t count = oj_count(&x.desc);
    if (!x.data || !oj_is_real(x.desc.dtype) || oj_is_packed(x.desc.dtype) || count == 0) return;
    if (x.on_gpu && oj_bytes(&x.desc) > MOST_FETCHED_BYTES) return;
    oj_arena arena = {0};
    oj_error ignored;
    if (oj_array_move(&x, false, &arena, &ignored)) {
        int64_t longest = 1, copies = 1;
        for (int axis = 0; axis < x.desc.rank; axis++) {
            if (!repeats(&x, oj_lines_along(&x.desc, axis))) continue;
            longest = oj_max(longest, x.desc.shape[axis]);
            copies *= x.desc.shape[axis];
        }
        c->regular += copies > 1 || count == 1;
        if (copies < count) c->longest = oj_max(c->longest, longest);
    }
    oj_arena_free(&arena);
}

static bool has_products(const oj_problem *p) {
    for (int s = 0; p->graph && s < p->graph->step_count; s++)
        if (has_products(&p->graph->steps[s].problem)) return true;
    return !p->graph && (oj_step_traits(p) & OJ_MULTIPLIES);
}

/* A product repeats only where both its factors do. */
int64_t oj_find_copies(const oj_oracle *oracle, oj_phase phase) {
    const oj_op *op = oracle->p->op;
    census c = {.longest = 1};
    for (int i = 0; i < op->input_count; i++) {
        const unsigned flags = op->inputs[i].flags;
        if (!(flags & OJ_OPTIONAL) && (phase == OJ_FORWARD || (flags & OJ_KEPT)))
            add_operand(&c, oracle->in[i]);
    }
    for (int i = 0; i < op->output_count && phase == OJ_BACKWARD; i++) add_operand(&c, oracle->upstream[i]);
    return c.regular >= 2 || !has_products(oracle->p) ? c.longest - 1 : 0;
}
