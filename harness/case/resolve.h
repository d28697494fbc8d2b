/* The parts of oj_resolve. Each fails with a bare message, having set `place` and perhaps `is_malformed`. */
#ifndef OJ_HARNESS_CASE_RESOLVE_H
#define OJ_HARNESS_CASE_RESOLVE_H

#include "harness/case/source.h"

typedef struct oj_resolver {
    const oj_source *source;
    int64_t combination;
    oj_arena *arena;
    oj_case *c;
    oj_error *error;
    oj_dtype dtype;
    int *tensor_of_slot; /* -1 where this combination has no such tensor */
    oj_place place;      /* of what is being resolved */
    bool is_malformed;
} oj_resolver;

static inline const oj_value *oj_value_in(const oj_matrix_key *key, int64_t combination) {
    return &key->values[combination / key->period % key->count];
}

static inline const oj_value *oj_key_value(const oj_resolver *r, const oj_matrix_key *key) {
    return oj_value_in(key, r->combination);
}

/* Null where the case says nothing. */
static inline const oj_value *oj_pick(const oj_resolver *r, oj_selector selector) {
    return selector.key ? oj_key_value(r, selector.key) : selector.fixed;
}

static inline double oj_term_value(const oj_term *term, int64_t combination) {
    return term->size ? oj_value_in(term->size, combination)->terms[0].value : term->value;
}

/* resolve_tensor.c. An input is described before the steps are inferred, and gets its values after. */
bool oj_describe_input(oj_resolver *r, const oj_tensor_source *tensor, oj_tensor_spec *spec);
bool oj_finish_tensor(oj_resolver *r, const oj_tensor_source *tensor, oj_fill fallback, oj_tensor_spec *spec);

/* An upstream gradient or an observed result, which must be like the tensor `like` of the case. */
bool oj_resolve_like(oj_resolver *r, const oj_tensor_source *tensor, const oj_tensor_spec *like,
                     oj_tensor_spec *spec);

/* resolve_backward.c */
bool oj_resolve_backward(oj_resolver *r);

#endif
