/* What a chain does to its tensors most often, on the host's vectors. */
#ifndef OJ_REFERENCE_VECTOR_SWEEPS_H
#define OJ_REFERENCE_VECTOR_SWEEPS_H

#include "reference/sweeps.h"

/* Each does the sweep for k in [begin, end), or else nothing, and says which. */
bool oj_hold_on_vectors(const oj_hold_job *job, int64_t begin, int64_t end);
bool oj_add_term_on_vectors(const oj_add_term_job *job, int64_t begin, int64_t end);
bool oj_tighten_on_vectors(const oj_tighten_job *job, int64_t begin, int64_t end);

/* clang-format off */
#define OJ_SWEEP_ON_VECTORS(job, begin, end)                                                  \
    _Generic(job,                                                                             \
             const oj_hold_job *: oj_hold_on_vectors((const void *)(job), begin, end),         \
             const oj_add_term_job *: oj_add_term_on_vectors((const void *)(job), begin, end), \
             const oj_tighten_job *: oj_tighten_on_vectors((const void *)(job), begin, end),   \
             default: false)
/* clang-format on */

/* oj_planes_set and oj_store_exactly for each ball of a tile. */
void oj_scatter_tile(const oj_planes *to, const oj_tile *tile);
bool oj_store_all_exactly(const oj_array *stored, const oj_tile *tile);

/* The same of oj_receive, if that would change no ball. Else it does nothing, and is false. */
bool oj_receive_unchanged(const oj_receipt *receipt, const oj_tile *tile);

oj_coherence_sums oj_cohere_on_vectors(const oj_planes *planes, int64_t first, int64_t end);

#endif
