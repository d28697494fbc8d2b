/* Runs an oj_sweep. A family supplies the terms, a run along the innermost axis at a time. */
#ifndef OJ_CPU_SWEEP_H
#define OJ_CPU_SWEEP_H

#include "cpu/family.h"
#include "cpu/stream.h"
#include "kernels/sweep.h"

#define oj_run_sweep OJ_TYPED(oj_run_sweep)
#define oj_sweep_workspace OJ_TYPED(oj_sweep_workspace)

/* An operand along a run: consecutive elements, or one that is repeated. */
typedef struct oj_run {
    const real *data;
    bool moves;
} oj_run;

/* Lanes past the end hold 1: a 0 would send libmvec down its scalar path. */
OJ_INLINE vreal oj_run_load(oj_run run, int64_t i, int64_t lanes) {
    if (!run.moves) return v_set(*run.data);
    v_look_ahead(run.data + i);
    return v_load_or(run.data + i, lanes, 1);
}

/* Where the terms of a run go. */
typedef struct oj_terms {
    real *data;
    int64_t count;
    bool streams;
    real parameter; /* the job's */
} oj_terms;

typedef struct oj_sweep_job {
    oj_sweep sweep;
    const real *operands[OJ_SWEEP_OPERANDS];
    /* Null: the terms are the first operand. */
    void (*terms)(int kind, oj_terms to, const oj_run *operands);
    int kind;
    int cost;       /* of a term, in elements read or written */
    bool largest;   /* combines by the maximum, which a NaN wins, not by the sum */
    real divisor;   /* of each result; 0 for none */
    real *copy;     /* optional: gets the first operand, which must have the space's shape */
    real parameter; /* a number that the terms depend on */
} oj_sweep_job;

size_t oj_sweep_workspace(const oj_sweep *sweep);
void oj_run_sweep(const oj_sweep_job *job, real *result, void *workspace);

#endif
