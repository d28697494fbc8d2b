/* The terms of each element of a reduction's result. */
#ifndef OJ_PLANTED_HOST_TERMS_H
#define OJ_PLANTED_HOST_TERMS_H

#include "ops/axes.h"
#include "planted/host/host.h"

typedef struct oj_terms {
    const float *x;
    const oj_desc *all;
    oj_desc kept;
    int64_t results, terms;
} oj_terms;

static inline oj_terms oj_terms_of(const oj_args *args) {
    return (oj_terms){args->in[0], &args->p->in[0], oj_reduced_shape(args->p), oj_result_count(args),
                      oj_reduced_count(args->p)};
}

static inline float oj_term(const oj_terms *r, int64_t result, int64_t k) {
    return r->x[oj_batch_copy(&r->kept, r->all, result, k)];
}

#endif
