/* One call with its data, and the reference's balls for it. The balls are computed once for each
 * declared arithmetic and serve every backend; those that would take too much memory stream. */
#ifndef OJ_JUDGE_ORACLE_H
#define OJ_JUDGE_ORACLE_H

#include "judge/results.h"
#include "reference/reference.h"

/* The caller fills in all but the last three members. It belongs to one thread. */
typedef struct oj_oracle {
    const oj_problem *p;
    oj_array *in;       /* by input */
    oj_array *upstream; /* by output; `data` is null where there is none */
    oj_set grads;       /* the inputs whose gradients may be judged */
    bool integers;      /* see oj_rounding */
    int64_t copies;     /* see oj_find_copies */
    int values;         /* see oj_count_values */
    /* Where balls are kept for a second use; null if there will be none. */
    oj_arena *arena;
    oj_means means;

    bool on_gpu; /* see judge/place.h */
    struct oj_kept_balls *kept;
    size_t kept_bytes;
} oj_oracle;

/* With lists that have no data yet. */
oj_oracle oj_oracle_new(oj_arena *arena, const oj_problem *p, const oj_set *grads);

/* The same call on lists of its own, whose arrays may be replaced. It shares no balls. */
oj_oracle oj_oracle_derive(oj_arena *arena, const oj_oracle *oracle);

/* What a backend gave for some results, and the arithmetic by which to judge it. */
typedef struct oj_answers {
    const oj_array *got; /* by result, contiguous; the forward ones too when gradients are judged */
    oj_set results;      /* those to judge */
    unsigned arithmetic;
    const double *resolution; /* by result, added to each radius; may be null */
} oj_answers;

/* Shows the visitor's `tile` and `jump` every element of the answers' results. A tile may hold jump marks,
 * which are to be passed over. Fails as oj_evaluate_chain does. It is for work in oj_in_best_place. A visitor
 * without `gpu_tile` gets copies of the tiles. */
bool oj_oracle_visit(oj_oracle *oracle, const oj_answers *answers, bool worst, const oj_sink *visitor,
                     oj_error *error);

/* Computes ahead of time the balls that a backend with this arithmetic will need, if they can be kept. */
bool oj_oracle_prepare(oj_oracle *oracle, unsigned arithmetic, oj_error *error);

/* The results whose balls depend on what a backend gave, and so cannot serve another. */
oj_set oj_oracle_following(const oj_oracle *oracle);

#endif
