/* One pass over the elements of some results. */
#ifndef OJ_JUDGE_TALLY_H
#define OJ_JUDGE_TALLY_H

#include "judge/cuts.h"
#include "judge/weigh.h"

typedef enum oj_strictness {
    OJ_TYPICAL,  /* also tests many elements at once, and finds the coherence */
    OJ_COHERENT, /* the same radii, with the coherence that the judgements have; they keep those tests */
    OJ_WORST_CASE,
} oj_strictness;

/* Sets what the elements say in the judgements of the answers' results. */
bool oj_judge_elements(oj_oracle *oracle, const oj_answers *answers, oj_strictness strictness,
                       oj_judgement *judgements, oj_error *error);

/* ---- In the CUDA engine (base/gpu.h) ---- */

enum { OJ_GPU_PARTS = 256 };

/* What one result's tiles add to. All that it points to lies on the GPU, and starts as zeros. */
typedef struct oj_gpu_tally {
    oj_gauge gauge;
    oj_judgement *parts; /* OJ_GPU_PARTS of them */
    int64_t row_length;
    oj_row_moments *rows; /* optional, as are the cuts */
    oj_cuts *cuts;
} oj_gpu_tally;

OJ_ENGINE_EXPORT void oj_engine_tally(const oj_gpu_tally *tally, const oj_gpu_tile *tile);

#endif
