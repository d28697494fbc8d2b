#include "kernels/elementwise.h"

static unsigned true_where(int kind) {
    switch (kind) {
    case OJ_EQ: return OJ_EQUAL;
    case OJ_NE: return OJ_LESS | OJ_GREATER | OJ_UNORDERED;
    case OJ_LT: return OJ_LESS;
    case OJ_LE: return OJ_LESS | OJ_EQUAL;
    case OJ_GT: return OJ_GREATER;
    case OJ_GE: return OJ_GREATER | OJ_EQUAL;
    case OJ_ISNAN: return OJ_UNORDERED;
    default: return 0;
    }
}

static int64_t bound_or(const oj_problem *p, int attr, int64_t unset) {
    return p->attrs[attr].is_set ? (int64_t)oj_float(p, attr) : unset;
}

oj_elementwise oj_elementwise_of(const oj_args *args) {
    const oj_problem *p = args->p;
    oj_elementwise job = {.kind = p->op->tag, .y = args->out[0], .true_where = true_where(p->op->tag)};
    const oj_desc *descs[OJ_SWEEP_OPERANDS];
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) {
        int input = k < p->op->input_count ? k : 0;
        descs[k] = &p->in[input];
        job.operands[k] = args->in[input];
    }
    job.sweep = oj_plan_sweep(p->out, p->out, descs);
    job.all_bits = p->out[0].dtype == OJ_BOOL ? 1 : -1;
    if (job.kind == OJ_ADD || job.kind == OJ_SUB)
        job.factor = (int64_t)((uint64_t)(int64_t)oj_float(p, OJ_ADD_ALPHA) * (job.kind == OJ_ADD ? 1 : -1));
    if (job.kind == OJ_CLAMP) {
        job.low = bound_or(p, OJ_CLAMP_MIN, INT64_MIN);
        job.high = bound_or(p, OJ_CLAMP_MAX, INT64_MAX);
    }
    return job;
}

oj_elementwise oj_chosen_upstream(const oj_args *args, int input) {
    const oj_problem *p = args->p;
    oj_elementwise job = {.kind = OJ_WHERE, .operands = {args->in[OJ_WHERE_CONDITION]}};
    job.sweep =
        oj_plan_sweep(p->out, p->out, (const oj_desc *[]){&p->in[OJ_WHERE_CONDITION], p->out, p->out});
    job.operands[input] = args->grad_y;
    job.y = oj_count(&p->in[input]) == oj_count(p->out) ? args->grad[input] : args->workspace;
    return job;
}

oj_sweep oj_sum_to_input(const oj_problem *p, int input) {
    return oj_plan_sweep(p->out, &p->in[input], (const oj_desc *[]){p->out, NULL, NULL});
}

static size_t chosen_bytes(const oj_args *args) {
    size_t bytes = 0;
    oj_carve(NULL, &bytes, oj_staged_bytes(args, args->p->out));
    return bytes;
}

void *oj_after_chosen_upstream(const oj_args *args) {
    return args->workspace ? (char *)args->workspace + chosen_bytes(args) : NULL;
}

void oj_plan_chosen_upstream(const oj_args *args, oj_support *support,
                             size_t (*bytes_for)(const oj_sweep *sum)) {
    for (int i = OJ_WHERE_A; i <= OJ_WHERE_B && args->call->phase == OJ_BACKWARD; i++) {
        oj_sweep sum = oj_sum_to_input(args->p, i);
        size_t bytes = sum.reduced.count == 1 ? 0 : chosen_bytes(args) + bytes_for(&sum);
        if (bytes > support->workspace_bytes) support->workspace_bytes = bytes;
    }
}
