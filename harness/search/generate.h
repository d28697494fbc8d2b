/* The fuzzer's calls. Each is a function of its source and its number alone. */
#ifndef OJ_HARNESS_SEARCH_GENERATE_H
#define OJ_HARNESS_SEARCH_GENERATE_H

#include "harness/search/draft.h"
#include "ops/draw.h"

typedef struct oj_call_source {
    const oj_op *op;
    uint64_t seed;
    unsigned dtypes;  /* OJ_BIT of each floating dtype that is wanted; not 0 */
    int64_t elements; /* about the most in a tensor; 0: no limit */
    bool invalid;     /* some calls break one precondition */
} oj_call_source;

/* Fails only where the operator's `draw` hook gives nothing valid. */
bool oj_generate(const oj_call_source *source, int64_t number, oj_arena *arena, oj_draft *s, oj_error *error);

/* "OP/fuzz-LABEL-dtype=f16", so that known failures can name an operator and a dtype. */
const char *oj_fuzz_name(oj_arena *arena, const oj_problem *p, const char *label);

/* The parts of a call that the operator's own hook leaves open. */
void oj_draw_values(oj_arena *arena, oj_draft *s, oj_draw *draw);
void oj_draw_layouts(oj_draft *s, oj_draw *draw);

#endif
