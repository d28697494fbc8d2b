#include "kernels/statistic.h"

#include "ops/statistic.h"

/* All but X and GRAD_X have the shape of y. */
typedef enum tensor { X, GRAD_X, Y, GRAD_Y, A, B, TENSORS } tensor;

typedef struct schedule {
    const oj_problem *p;
    void *tensors[TENSORS];
    oj_statistic_passes all;
} schedule;

static oj_statistic_pass *add(schedule *s, tensor result, oj_statistic_term term, double parameter,
                              const tensor *operands) {
    const oj_desc *x = &s->p->in[OJ_REDUCE_X], y = oj_reduced_shape(s->p), *shapes[OJ_SWEEP_OPERANDS];
    oj_statistic_pass *pass = &s->all.passes[s->all.count++];
    *pass = (oj_statistic_pass){.term = term, .parameter = parameter, .result = s->tensors[result]};
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) {
        tensor operand = operands[k] == X ? operands[0] : operands[k];
        shapes[k] = operand == X ? x : &y;
        pass->operands[k] = s->tensors[operand];
    }
    pass->sweep = oj_plan_sweep(shapes[0], result == GRAD_X ? x : &y, shapes);
    return pass;
}

#define PASS(result, term, parameter, ...) \
    add(s, result, OJ_TERM_##term, parameter, (const tensor[OJ_SWEEP_OPERANDS]){__VA_ARGS__})

static void var(schedule *s, bool forward) {
    const double freedom = oj_degrees_of_freedom(s->p);
    PASS(B, SCALED, 1, X);
    PASS(A, SCALED, 1 / (double)oj_reduced_count(s->p), B);
    if (forward) {
        PASS(B, SQUARED_GAP, 0, X, A);
        PASS(Y, SCALED, 1 / freedom, B);
    } else {
        PASS(GRAD_X, GAP_TIMES, 2 / freedom, X, A, GRAD_Y);
    }
}

static void logsumexp(schedule *s, bool forward) {
    if (forward) {
        PASS(A, SCALED, 1, X)->largest = true;
        PASS(B, SHIFTED_EXP, 0, X, A);
        PASS(Y, SHIFTED_LOG, 0, B, A);
    } else {
        PASS(GRAD_X, EXP_TIMES, 0, X, Y, GRAD_Y);
    }
}

/* The smallest size is the largest of the negated ones. Tied elements share evenly. */
static void extreme_size(schedule *s, bool forward, double sign) {
    if (forward) {
        PASS(A, SCALED_SIZE, sign, X)->largest = true;
        PASS(Y, SCALED_SIZE, 1, A);
    } else {
        PASS(A, IS_SIZE, 0, X, Y);
        PASS(B, QUOTIENT, 1, GRAD_Y, A);
        PASS(GRAD_X, SIZE_SHARE, 0, X, Y, B);
    }
}

static void norm(schedule *s, bool forward, double ord) {
    if (forward) {
        PASS(A, POWER, ord, X);
        PASS(Y, POWER, ord == 0 ? 1 : 1 / ord, A);
    } else if (ord == 0) {
        PASS(GRAD_X, SCALED, 0, X);
    } else {
        PASS(A, QUOTIENT, ord - 1, GRAD_Y, Y);
        PASS(GRAD_X, SLOPE, ord - 1, X, A);
    }
}

oj_statistic_passes oj_statistic_passes_of(const oj_args *args) {
    const oj_problem *p = args->p;
    const bool forward = args->call->phase == OJ_FORWARD;
    schedule s = {
        p, {(void *)args->in[OJ_REDUCE_X], args->grad[OJ_REDUCE_X], args->out[0], (void *)args->grad_y}};
    s.tensors[A] = oj_carve(args->workspace, &s.all.bytes, oj_staged_bytes(args, &p->out[0]));
    s.tensors[B] = oj_carve(args->workspace, &s.all.bytes, oj_staged_bytes(args, &p->out[0]));
    if (p->op->tag == OJ_VAR)
        var(&s, forward);
    else if (p->op->tag == OJ_LOGSUMEXP)
        logsumexp(&s, forward);
    else if (isinf(oj_float(p, OJ_NORM_ORD)))
        extreme_size(&s, forward, copysign(1, oj_float(p, OJ_NORM_ORD)));
    else
        norm(&s, forward, oj_float(p, OJ_NORM_ORD));
    return s.all;
}
