/* The plainest of some of the fuzzer's draws serves as an example, so that none has to be written. */
#include "harness/manual/manual.h"

#include "ops/draw.h"

enum { DRAWS = 400, BUDGET = 400, MOST_FOR_FIXED_SIZES = 1 << 25 };

static int oddities_of_tensor(const oj_desc *desc) {
    int oddities = !desc->present || desc->rank < 2 ? 1 : desc->rank > 4 ? 2 : 0;
    for (int axis = 0; axis < desc->rank; axis++)
        oddities += desc->shape[axis] == 0 ? 100 : desc->shape[axis] == 1 || desc->shape[axis] > 16 ? 2 : 0;
    return oddities;
}

static int oddities_of(const oj_problem *p) {
    int oddities = oddities_of_tensor(&p->out[0]);
    for (int i = 0; p->op->inputs[i].name; i++)
        oddities += oddities_of_tensor(&p->in[i]) + (p->in[i].present && p->in[i].dtype != p->dtype);
    for (int i = 0; p->op->attrs[i].name; i++)
        oddities += p->attrs[i].ints[0] != p->op->defaults[i].ints[0] ||
                    p->attrs[i].floats[0] != p->op->defaults[i].floats[0];
    return oddities;
}

bool oj_example_case(oj_arena *arena, const oj_op *op, oj_case *example) {
    oj_problem best = {0}, p;
    oj_draw draw = {0};
    oj_error ignored;
    for (int64_t budget = BUDGET; budget <= MOST_FOR_FIXED_SIZES && !best.op && op->draw; budget *= 16)
        for (int i = 0; i < DRAWS && oj_draw_problem(&p, arena, op, OJ_F32, budget, &draw, &ignored); i++)
            if (!best.op || oddities_of(&p) < oddities_of(&best)) best = p;
    if (best.op) *example = oj_case_of_problem(arena, oj_format(arena, "%s/example", op->name), &best, NULL);
    return best.op != NULL;
}
