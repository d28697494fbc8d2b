#include "kernels/binary_terms.h"

enum { NONE, A, B, Y, G };

typedef struct formula {
    int kind, operands[OJ_SWEEP_OPERANDS];
} formula;

static const formula gradients[][2] = {
    [OJ_ADD] = {{OJ_COPIED, {G}}, {OJ_SCALED, {G}}},
    [OJ_SUB] = {{OJ_COPIED, {G}}, {OJ_SCALED, {G}}},
    [OJ_MUL] = {{OJ_MUL, {G, B}}, {OJ_MUL, {G, A}}},
    [OJ_DIV] = {{OJ_DIV, {G, B}}, {OJ_BY_DIVISOR, {G, A, B}}},
    [OJ_POW] = {{OJ_BY_BASE, {G, A, B}}, {OJ_BY_EXPONENT, {G, A, Y}}},
    [OJ_MAXIMUM] = {{OJ_IF_LARGER, {G, A, B}}, {OJ_IF_LARGER, {G, B, A}}},
    [OJ_MINIMUM] = {{OJ_IF_LARGER, {G, B, A}}, {OJ_IF_LARGER, {G, A, B}}},
};

static oj_binary_result result_of(const oj_args *args, formula f, const oj_desc *desc, void *data) {
    const oj_problem *p = args->p;
    const oj_desc *descs[] = {NULL, &p->in[OJ_BINARY_A], &p->in[OJ_BINARY_B], p->out, p->out};
    const void *tensors[] = {NULL, args->in[OJ_BINARY_A], args->in[OJ_BINARY_B], args->out[0], args->grad_y};
    oj_binary_result result = {.kind = f.kind, .factor = oj_factor_of_b(p), .data = data};
    if (f.kind == OJ_SCALED && result.factor == 1) result.kind = OJ_COPIED;
    if (f.kind <= OJ_SUB && oj_float(p, OJ_ADD_ALPHA) != 1) result.kind = OJ_SCALED_SUM;
    const oj_desc *operands[OJ_SWEEP_OPERANDS];
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) {
        operands[k] = descs[f.operands[k]];
        result.operands[k] = tensors[f.operands[k]];
    }
    result.sweep = oj_plan_sweep(p->out, desc, operands);
    return result;
}

int oj_binary_results(const oj_args *args, oj_binary_result *results) {
    const oj_problem *p = args->p;
    bool forward = args->call->phase == OJ_FORWARD;
    int count = 0;
    if (forward && oj_count(p->out) > 0)
        results[count++] = result_of(args, (formula){p->op->tag, {A, B}}, p->out, args->out[0]);
    for (int i = OJ_BINARY_A; i <= OJ_BINARY_B && !forward; i++)
        if ((args->wanted & OJ_BIT(i)) && oj_count(&p->in[i]) > 0)
            results[count++] = result_of(args, gradients[p->op->tag][i], &p->in[i], args->grad[i]);
    for (int i = 0; i < 2 && count == 2; i++) {
        if (results[i].kind != OJ_COPIED || results[i].sweep.reduced.count != 1) continue;
        results[1 - i].copy = results[i].data;
        results[0] = results[1 - i];
        count = 1;
    }
    return count;
}
