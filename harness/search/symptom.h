/* What tells two bugs apart: how each shows, and what a call needs to have for it to show. */
#ifndef OJ_HARNESS_SEARCH_SYMPTOM_H
#define OJ_HARNESS_SEARCH_SYMPTOM_H

#include "harness/search/draft.h"
#include "reports/result.h"

/* Equal for findings of the same kind, phase, tensor and signal, with the same error but for its numbers. */
uint64_t oj_symptom(const oj_finding *finding);

/* Equal for messages that start alike but for their numbers. */
uint64_t oj_gist(const char *message);

/* A set of the ways in which a call is not plain: attributes away from their defaults, optional
 * inputs, special values, layouts, empty or long tensors, and its dtype. */
typedef uint64_t oj_traits;

/* `probe` is the one that had the finding, since some of them change the call. */
oj_traits oj_traits_of(const oj_draft *s, oj_probe probe);
oj_traits oj_without_dtype(oj_traits traits);

static inline bool oj_has_traits(oj_traits traits, oj_traits wanted) {
    return (traits & wanted) == wanted;
}

/* "mode, NaN, half precision", or "". */
const char *oj_traits_text(oj_arena *arena, const oj_op *op, oj_traits traits);

#endif
