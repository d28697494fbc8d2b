#include "reference/vectors.h"

#include "reference/approximation.h"
#include "reference/arithmetic.h"
#include "reference/vector_loop.h"

/* Planes begin on cache lines, and not all on the same few of a page. */
enum { LINE = 64, PLANE = OJ_VECTOR_LENGTH + LINE / sizeof(double) };

/* The errors of exact balls. Nothing writes to it. */
static _Alignas(LINE) double none[OJ_VECTOR_LENGTH];

oj_planes oj_vector_new(oj_vectors *w) {
    const oj_planes given = w->next;
    w->next.v = NULL;
    if (given.v) return given;
    double **memory = &w->memory[w->used++];
    if (!*memory) {
        char *bytes = oj_alloc_uninitialized(w->arena, PLANE * sizeof(oj_ball) + LINE);
        *memory = (double *)(void *)(bytes + -(uintptr_t)bytes % LINE);
    }
    return oj_planes_over(*memory, PLANE);
}

static oj_planes new_exact(oj_vectors *w) {
    return (oj_planes){oj_vector_new(w).v, none, none, none};
}

/* ---- In and out ---- */

OJ_ON_VECTORS static double sum_of(const double *plane, int64_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < count; k++) sum += plane[k];
    return sum;
}

bool oj_any_is_open(oj_planes a, int64_t count) {
    return a.r != none && isnan(sum_of(a.r, count));
}

void oj_copy_balls(oj_planes to, oj_planes from, int64_t count) {
    const size_t bytes = (size_t)count * sizeof(double);
    memcpy(to.v, from.v, bytes);
    memcpy(to.r, from.r, bytes);
    memcpy(to.s2, from.s2, bytes);
    memcpy(to.e, from.e, bytes);
}

void oj_put_run(oj_ref *ref, int result, oj_tile run) {
    oj_outlet *outlet = &ref->outlets[result];
    outlet->put += run.count;
    if (outlet->kept)
        oj_copy_balls(oj_planes_from(&outlet->tile.planes, run.first), run.planes, run.count);
    else
        ref->sink->tile(ref->sink->context, ref->thread, result, &run);
}

OJ_ALWAYS_INLINE void load_neighbours(double *to, const void *data, oj_dtype dtype, int64_t first,
                                      int64_t count) {
    /* A formula reads many tensors in short pieces, which the processor does not see as streams. */
    const int64_t size = dtype == OJ_F32 ? 4 : 2;
    for (int64_t byte = 0; byte < count * size; byte += LINE)
        __builtin_prefetch((const char *)data + (first + 2 * count) * size + byte);
#pragma omp simd
    for (int64_t k = 0; k < count; k++) to[k] = oj_load(data, dtype, first + k);
}

OJ_ON_VECTORS static void load(double *to, const void *data, oj_dtype dtype, int64_t first, int64_t step,
                               int64_t count) {
    if (step == 1 && dtype == OJ_F32)
        load_neighbours(to, data, OJ_F32, first, count);
    else if (step == 1 && dtype == OJ_BF16)
        load_neighbours(to, data, OJ_BF16, first, count);
    else
        for (int64_t k = 0; k < count; k++) to[k] = oj_load(data, dtype, first + k * step);
}

void oj_load_all(double *to, const void *data, oj_dtype dtype, int64_t first, int64_t step, int64_t count) {
    load(to, data, dtype, first, step, count);
}

bool oj_vector_is_exact(oj_planes a) {
    return a.r == none;
}

oj_planes oj_vector_read(oj_vectors *w, const oj_balls *x, int64_t first) {
    if (!x->data) return x->planes.v ? oj_planes_from(&x->planes, first) : oj_vector_of(w, oj_exact(0));
    if (x->desc.dtype != OJ_I64) {
        const oj_planes y = new_exact(w);
        oj_load_all(y.v, x->data, x->desc.dtype, first, 1, w->length);
        return y;
    }
    const oj_planes y = oj_vector_new(w);
    for (int64_t k = 0; k < w->length; k++) oj_planes_set(&y, k, oj_read(x, first + k));
    return y;
}

OJ_ON_VECTORS static void fill(double *plane, int64_t count, double value) {
#pragma omp simd
    for (int64_t k = 0; k < count; k++) plane[k] = value;
}

static double *plane_of(double *room, int64_t count, double value) {
    if (oj_double_bits(value) == 0) return none;
    fill(room, count, value);
    return room;
}

oj_planes oj_vector_of(oj_vectors *w, oj_ball a) {
    const oj_planes y = oj_vector_new(w);
    return (oj_planes){plane_of(y.v, w->length, a.v), plane_of(y.r, w->length, a.r),
                       plane_of(y.s2, w->length, a.s2), plane_of(y.e, w->length, a.e)};
}

/* ---- One rule over a vector ---- */

#define OF_TWO(name, rule)                                                \
    OJ_FOR_ALL(name, rule)                                                \
    oj_planes oj_vector_##name(oj_vectors *w, oj_planes a, oj_planes b) { \
        return name##_all(w, a, b);                                       \
    }

OJ_ALWAYS_INLINE oj_ball quotient(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_open_if(fabs(b.v) <= b.r, oj_finite_quotient(how, a, b));
}

OF_TWO(add, oj_add)
OF_TWO(sub, oj_sub)
OF_TWO(mul, oj_mul)
OF_TWO(div, quotient)
OJ_FOR_ALL(last_sum, oj_last_sum)
OJ_FOR_ALL(last_product, oj_last_product)

/* Of exact operands these two are exact, whatever their values. */
OJ_ON_VECTORS static oj_planes exact_sum(oj_planes y, const double *a, const double *b, int64_t count) {
    double *v = y.v;
#pragma omp simd
    for (int64_t k = 0; k < count; k++) v[k] = a[k] + b[k];
    return y;
}

OJ_ON_VECTORS static oj_planes exact_product(oj_planes y, const double *a, const double *b, int64_t count) {
    double *v = y.v;
#pragma omp simd
    for (int64_t k = 0; k < count; k++) v[k] = a[k] * b[k];
    return y;
}

oj_planes oj_vector_last_sum(oj_vectors *w, oj_planes a, oj_planes b) {
    return a.r == none && b.r == none ? exact_sum(new_exact(w), a.v, b.v, w->length) : last_sum_all(w, a, b);
}

oj_planes oj_vector_last_product(oj_vectors *w, oj_planes a, oj_planes b) {
    return a.r == none && b.r == none ? exact_product(new_exact(w), a.v, b.v, w->length)
                                      : last_product_all(w, a, b);
}

OJ_AS_RULE(negative, oj_neg(a))
OJ_AS_RULE(square, oj_square(how, a))
OJ_AS_RULE(flushed, oj_flushable(how, a))
OJ_AS_RULE(stored, oj_stored(how, a))
OJ_AS_RULE(stored_scaled, oj_stored_scaled(how, a))

OJ_FOR_ALL(negative, negative)
OJ_FOR_ALL(square, square)
OJ_FOR_ALL(flushed, flushed)

oj_planes oj_vector_neg(oj_vectors *w, oj_planes a) {
    return negative_all(w, a, a);
}

oj_planes oj_vector_square(oj_vectors *w, oj_planes a) {
    return square_all(w, a, a);
}

OJ_ON_VECTORS static bool has_subnormal(const double *v, int64_t count, double tiny) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < count; k++) sum += fabs(v[k]) < tiny ? fabs(v[k]) : 0;
    return sum > 0;
}

oj_planes oj_vector_flushable(oj_vectors *w, oj_planes a) {
    return has_subnormal(a.v, w->length, w->how->tiny) ? flushed_all(w, a, a) : a;
}

OJ_ALWAYS_INLINE oj_planes stored_in(oj_vectors *w, oj_dtype storage, oj_planes a, bool scaled) {
    const double most = oj_dtypes[storage].highest;
    return scaled ? oj_apply_in(w, storage, most, stored_scaled, a, a)
                  : oj_apply_in(w, storage, most, stored, a, a);
}

OJ_ON_VECTORS static oj_planes stored_all(oj_vectors *w, oj_dtype storage, oj_planes a, bool scaled) {
    return storage == OJ_F32   ? stored_in(w, OJ_F32, a, scaled)
           : storage == OJ_F16 ? stored_in(w, OJ_F16, a, scaled)
                               : stored_in(w, OJ_BF16, a, scaled);
}

oj_planes oj_vector_stored_as(oj_vectors *w, oj_dtype storage, oj_planes a, bool scaled) {
    return stored_all(w, storage, a, scaled);
}

/* ---- Selections ---- */

OJ_ON_VECTORS static void open_beyond(double *to, const double *v, const double *r, int64_t count,
                                      double most) {
#pragma omp simd
    for (int64_t k = 0; k < count; k++) to[k] = fabs(v[k]) + r[k] <= most ? r[k] : NAN;
}

oj_planes oj_vector_within(oj_vectors *w, oj_planes a, double most) {
    double *r = oj_vector_new(w).r;
    open_beyond(r, a.v, a.r, w->length, most);
    return (oj_planes){a.v, r, a.s2, a.e};
}

OJ_ALWAYS_INLINE oj_ball the_first(const oj_rounding *how, oj_ball a, oj_ball other) {
    (void)how;
    (void)other;
    return a;
}

OF_TWO(beside, the_first)

OJ_ALWAYS_INLINE oj_ball beside_zero(const oj_rounding *how, oj_ball x, oj_ball above) {
    (void)how;
    return oj_open_if(fabs(x.v) <= x.r, oj_select(x.v > 0, above, oj_exact(0)));
}

OJ_ALWAYS_INLINE oj_ball up_to_zero(const oj_rounding *how, oj_ball x, oj_ball above) {
    (void)how;
    return oj_open_if(fabs(x.v) < x.r, oj_select(x.v > 0, above, oj_exact(0)));
}

OJ_FOR_ALL(beside_zero, beside_zero)
OJ_FOR_ALL(up_to_zero, up_to_zero)

oj_planes oj_vector_rectified(oj_vectors *w, oj_planes x, oj_planes above, bool or_at) {
    return or_at ? up_to_zero_all(w, x, above) : beside_zero_all(w, x, above);
}

OJ_ALWAYS_INLINE void choose_at(const oj_planes *condition, const oj_planes *a, const oj_planes *b,
                                const oj_planes *to, int64_t k) {
    oj_planes_set(to, k,
                  oj_open_if(condition->r[k] != 0,
                             oj_select(condition->v[k] >= 0.5, oj_planes_at(a, k), oj_planes_at(b, k))));
}

OJ_ON_VECTORS static oj_planes chosen_all(oj_vectors *w, oj_planes condition, oj_planes a, oj_planes b) {
    const oj_planes room = oj_vector_new(w), y = {room.v, room.r, room.s2, room.e};
    const int64_t length = w->length;
#pragma omp simd
    for (int64_t k = 0; k < length; k++) choose_at(&condition, &a, &b, &y, k);
    return y;
}

oj_planes oj_vector_chosen(oj_vectors *w, oj_planes condition, oj_planes a, oj_planes b) {
    return chosen_all(w, condition, a, b);
}
