/* Comparisons of floating values, and the choice between them. elementwise.c has the integers. */
#include "cpu/elementwise.h"
#include "cpu/sweep.h"

typedef int8_t vbytes __attribute__((vector_size(V_LANES)));

OJ_INLINE oj_run run_of(const oj_elementwise *job, const oj_stretch *s, int k) {
    static const real zero = 0;
    return job->operands[k] ? (oj_run){(const real *)job->operands[k] + s->at[k], s->moves[k]}
                            : (oj_run){&zero};
}

OJ_INLINE vmask holds(const oj_elementwise *job, vreal a, vreal b) {
    if (job->kind == OJ_ISINF) return v_abs(a) > OJ_REAL_MAX;
    vmask stand = ((a < b) & OJ_LESS) | ((a == b) & OJ_EQUAL) | ((a > b) & OJ_GREATER) |
                  ((v_is_nan(a) | v_is_nan(b)) & OJ_UNORDERED);
    return (stand & (real_bits)job->true_where) != 0;
}

OJ_INLINE void store_bools(char *to, vmask mask, int64_t lanes) {
    vbytes bytes = __builtin_convertvector(mask & 1, vbytes);
    memcpy(to, &bytes, (size_t)lanes);
}

OJ_INLINE vmask load_bools(const int8_t *from, bool moves, int64_t i, int64_t lanes) {
    vbytes bytes = (vbytes){0} + *from;
    if (moves) memcpy(&bytes, from + i, (size_t)lanes);
    return __builtin_convertvector(bytes, vmask) != 0;
}

static void OJ_TYPED(compare)(const oj_elementwise *job, oj_stretch s) {
    const oj_run a = run_of(job, &s, 0), b = run_of(job, &s, 1);
    char *y = (char *)job->y + s.first;
    V_EACH_VECTOR(i, n, s.count,
                  store_bools(y + i, holds(job, oj_run_load(a, i, n), oj_run_load(b, i, n)), n));
}

static void OJ_TYPED(choose)(const oj_elementwise *job, oj_stretch s) {
    const int8_t *condition = (const int8_t *)job->operands[OJ_WHERE_CONDITION] + s.at[OJ_WHERE_CONDITION];
    const oj_run a = run_of(job, &s, OJ_WHERE_A), b = run_of(job, &s, OJ_WHERE_B);
    real *y = (real *)job->y + s.first;
    V_EACH_VECTOR(i, n, s.count,
                  v_store_part(y + i,
                               v_select(load_bools(condition, s.moves[OJ_WHERE_CONDITION], i, n),
                                        oj_run_load(a, i, n), oj_run_load(b, i, n)),
                               n));
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    oj_elementwise job = oj_elementwise_of(args);
    oj_each_stretch(&job, job.kind == OJ_WHERE ? OJ_TYPED(choose) : OJ_TYPED(compare));
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_plan_chosen_upstream(args, support, oj_sweep_workspace);
    return OJ_OK;
}

static oj_status OJ_TYPED(where_backward)(const oj_args *args) {
    for (int i = OJ_WHERE_A; i <= OJ_WHERE_B; i++) {
        if (!(args->wanted & OJ_BIT(i)) || oj_count(&args->p->in[i]) == 0) continue;
        oj_elementwise job = oj_chosen_upstream(args, i);
        oj_each_stretch(&job, OJ_TYPED(choose));
        oj_sweep_job sum = {oj_sum_to_input(args->p, i), {job.y}, .cost = 1};
        if (job.y != args->grad[i]) oj_run_sweep(&sum, args->grad[i], oj_after_chosen_upstream(args));
    }
    return OJ_OK;
}

#define KERNEL(op) \
    { op, OJ_TYPED(forward), .integers = oj_cpu_integers }

OJ_CPU_KERNELS(logic) = {
    OJ_EACH_LOGIC(KERNEL),
    {"where", OJ_TYPED(forward), OJ_TYPED(where_backward), plan, .integers = oj_cpu_integers},
    {0},
};
