/* The ball rules on many balls at once, in SIMD registers. They give the scalar rules' bits, but only for
 * ordinary balls: a result that is near an overflow, a pole or a kink, or not finite, is left open. Whatever
 * follows from an open ball is open too, and the caller takes the scalar rule for those. */
#ifndef OJ_REFERENCE_VECTORS_H
#define OJ_REFERENCE_VECTORS_H

#include "reference/rows.h"

/* For a static function whose loops run on vectors. Clang does not take the two together. */
#ifdef __clang__
#define OJ_ON_VECTORS OJ_FOR_EACH_INSTRUCTION_SET
#else
#define OJ_ON_VECTORS OJ_FOR_EACH_INSTRUCTION_SET OJ_INNER_LOOP
#endif

enum { OJ_VECTOR_LENGTH = OJ_TILE_LENGTH, OJ_MOST_VECTORS = 64 };

/* Where the vectors of one formula lie. Each operation takes a new one, and changes no other. */
typedef struct oj_vectors {
    const oj_rounding *how;
    oj_arena *arena;
    int64_t length;
    int used;
    oj_planes next; /* optional: where the next new vector is to lie */
    double *memory[OJ_MOST_VECTORS];
} oj_vectors;

/* Whether a tensor of so many elements is worth it, in an arithmetic that these operations know. */
static inline bool oj_suits_vectors(const oj_rounding *how, int64_t count) {
    return oj_compute_dtype(how->storage) == OJ_F32 && !how->integers && count >= 32;
}

/* Forgets all vectors, for new ones of this length. */
static inline void oj_vectors_restart(oj_vectors *w, int64_t length) {
    w->length = length;
    w->used = 0;
}

static inline bool oj_is_open(const oj_planes *a, int64_t k) {
    return isnan(a->r[k]);
}

bool oj_any_is_open(oj_planes a, int64_t count);

void oj_copy_balls(oj_planes to, oj_planes from, int64_t count);

/* oj_put for neighbouring balls of a wanted result. */
void oj_put_run(oj_ref *ref, int result, oj_tile run);

/* The values of `count` elements of stored data, `step` apart. */
void oj_load_all(double *to, const void *data, oj_dtype dtype, int64_t first, int64_t step, int64_t count);

/* Not initialized. */
oj_planes oj_vector_new(oj_vectors *w);

/* Elements from `first` on, as oj_read gives them. */
oj_planes oj_vector_read(oj_vectors *w, const oj_balls *x, int64_t first);

/* False where that is not known. */
bool oj_vector_is_exact(oj_planes a);

oj_planes oj_vector_of(oj_vectors *w, oj_ball a);

/* `a`, where it reaches no further than `most`. */
oj_planes oj_vector_within(oj_vectors *w, oj_planes a, double most);

/* `a`, where b is ordinary too. */
oj_planes oj_vector_beside(oj_vectors *w, oj_planes a, oj_planes b);

/* `above` where x is surely above 0, and 0 where it is surely below. With `or_at`, it may touch 0. */
oj_planes oj_vector_rectified(oj_vectors *w, oj_planes x, oj_planes above, bool or_at);

/* `where`, for a condition that is certain. */
oj_planes oj_vector_chosen(oj_vectors *w, oj_planes condition, oj_planes a, oj_planes b);

/* As the scalar rules of these names. */
oj_planes oj_vector_flushable(oj_vectors *w, oj_planes a);
oj_planes oj_vector_neg(oj_vectors *w, oj_planes a);
oj_planes oj_vector_add(oj_vectors *w, oj_planes a, oj_planes b);
oj_planes oj_vector_sub(oj_vectors *w, oj_planes a, oj_planes b);
oj_planes oj_vector_mul(oj_vectors *w, oj_planes a, oj_planes b);
oj_planes oj_vector_square(oj_vectors *w, oj_planes a);
oj_planes oj_vector_div(oj_vectors *w, oj_planes a, oj_planes b);
oj_planes oj_vector_last_sum(oj_vectors *w, oj_planes a, oj_planes b);
oj_planes oj_vector_last_product(oj_vectors *w, oj_planes a, oj_planes b);
oj_planes oj_vector_stored_as(oj_vectors *w, oj_dtype storage, oj_planes a, bool scaled);

static inline oj_planes oj_vector_stored(oj_vectors *w, oj_planes a) {
    return oj_vector_stored_as(w, w->how->storage, a, false);
}

static inline oj_planes oj_vector_stage(oj_vectors *w, oj_planes a) {
    return w->how->declared & OJ_ROUNDS_STAGES ? oj_vector_stored(w, a) : a;
}

#endif
