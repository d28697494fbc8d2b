#include "reference/vectors.h"

#include "reference/approximation.h"
#include "reference/arithmetic.h"

/* Planes begin on cache lines, and not all on the same few of a page. */
enum { LINE = 64, PLANE = OJ_VECTOR_LENGTH + LINE / sizeof(double) };

/* No rule treats a ball that reaches no further in a special way. */
static const double ORDINARY = FLT_MAX / 4;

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

OJ_ALWAYS_INLINE void load_neighbours(double *to, const void *data, oj_dtype dtype, int64_t first,
                                      int64_t count) {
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

typedef oj_ball rule_of_two(const oj_rounding *how, oj_ball a, oj_ball b);

OJ_ALWAYS_INLINE double extent(oj_ball a) {
    return fabs(a.v) + a.r;
}

/* With these known to the compiler, the rules have no calls, and their branches become selections. */
OJ_ALWAYS_INLINE oj_rounding plain(const oj_rounding *how, oj_dtype storage) {
    return (oj_rounding){.storage = storage, .in_range = true, .u = how->u, .tiny = how->tiny};
}

OJ_ALWAYS_INLINE void apply_at(const oj_rounding *how, rule_of_two *rule, const oj_planes *a,
                               const oj_planes *b, double most, const oj_planes *to, int64_t k) {
    const oj_ball first = oj_planes_at(a, k), second = oj_planes_at(b, k);
    oj_ball y = rule(how, first, second);
    y.r = extent(first) + extent(second) + extent(y) <= most ? y.r : NAN;
    oj_planes_set(to, k, y);
}

OJ_ALWAYS_INLINE oj_planes apply_in(oj_vectors *w, oj_dtype storage, double most, rule_of_two *rule,
                                    oj_planes a, oj_planes b) {
    const oj_rounding how = plain(w->how, storage);
    const oj_planes room = oj_vector_new(w), y = {room.v, room.r, room.s2, room.e};
    const int64_t length = w->length;
#pragma omp simd
    for (int64_t k = 0; k < length; k++) apply_at(&how, rule, &a, &b, most, &y, k);
    return y;
}

/* For a rule that is the same in all storage types that are computed in f32. */
OJ_ALWAYS_INLINE oj_planes apply(oj_vectors *w, rule_of_two *rule, oj_planes a, oj_planes b) {
    return apply_in(w, OJ_F32, ORDINARY, rule, a, b);
}

/* Defines NAME_all. */
#define FOR_ALL(name, rule)                                                              \
    OJ_ON_VECTORS static oj_planes name##_all(oj_vectors *w, oj_planes a, oj_planes b) { \
        return apply(w, rule, a, b);                                                     \
    }

#define OF_TWO(name, rule)                                                \
    FOR_ALL(name, rule)                                                   \
    oj_planes oj_vector_##name(oj_vectors *w, oj_planes a, oj_planes b) { \
        return name##_all(w, a, b);                                       \
    }

OJ_ALWAYS_INLINE oj_ball unless(bool is_open, oj_ball a) {
    return (oj_ball){a.v, is_open ? NAN : a.r, a.s2, a.e};
}

OJ_ALWAYS_INLINE oj_ball quotient(const oj_rounding *how, oj_ball a, oj_ball b) {
    return unless(fabs(b.v) <= b.r, oj_finite_quotient(how, a, b));
}

OF_TWO(add, oj_add)
OF_TWO(sub, oj_sub)
OF_TWO(mul, oj_mul)
OF_TWO(div, quotient)
OF_TWO(last_sum, oj_last_sum)
OF_TWO(last_product, oj_last_product)

/* The rules of one operand get it twice. */
#define AS_RULE(name, result)                                                        \
    OJ_ALWAYS_INLINE oj_ball name(const oj_rounding *how, oj_ball a, oj_ball same) { \
        (void)how;                                                                   \
        (void)same;                                                                  \
        return result;                                                               \
    }

OJ_ALWAYS_INLINE oj_ball root_of(const oj_rounding *how, oj_ball a) {
    const double v = sqrt(a.v), low = sqrt(a.v - a.r), high = sqrt(a.v + a.r);
    const oj_ball y = a.r == 0 ? oj_exact(v) : oj_by_secants(a, low, v, high, 0);
    return unless(a.v < a.r, oj_approximated(how, y, OJ_SQRT_U));
}

AS_RULE(negative, oj_neg(a))
AS_RULE(square, oj_square(how, a))
AS_RULE(root, root_of(how, a))
AS_RULE(exact_root, root_of(how, oj_exact(a.v)))
AS_RULE(flushed, oj_flushable(how, a))
AS_RULE(stored, oj_stored(how, a))
AS_RULE(stored_scaled, oj_stored_scaled(how, a))

FOR_ALL(negative, negative)
FOR_ALL(square, square)
FOR_ALL(root, root)
FOR_ALL(exact_root, exact_root)
FOR_ALL(flushed, flushed)

oj_planes oj_vector_neg(oj_vectors *w, oj_planes a) {
    return negative_all(w, a, a);
}

oj_planes oj_vector_square(oj_vectors *w, oj_planes a) {
    return square_all(w, a, a);
}

oj_planes oj_vector_sqrt(oj_vectors *w, oj_planes a) {
    return a.r == none ? exact_root_all(w, a, a) : root_all(w, a, a);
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
    return scaled ? apply_in(w, storage, most, stored_scaled, a, a)
                  : apply_in(w, storage, most, stored, a, a);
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

OJ_ALWAYS_INLINE oj_ball either(bool first, oj_ball a, oj_ball b) {
    return (oj_ball){first ? a.v : b.v, first ? a.r : b.r, first ? a.s2 : b.s2, first ? a.e : b.e};
}

OJ_ALWAYS_INLINE oj_ball beside_zero(const oj_rounding *how, oj_ball x, oj_ball above) {
    (void)how;
    return unless(fabs(x.v) <= x.r, either(x.v > 0, above, oj_exact(0)));
}

OJ_ALWAYS_INLINE oj_ball up_to_zero(const oj_rounding *how, oj_ball x, oj_ball above) {
    (void)how;
    return unless(fabs(x.v) < x.r, either(x.v > 0, above, oj_exact(0)));
}

FOR_ALL(beside_zero, beside_zero)
FOR_ALL(up_to_zero, up_to_zero)

oj_planes oj_vector_rectified(oj_vectors *w, oj_planes x, oj_planes above, bool or_at) {
    return or_at ? up_to_zero_all(w, x, above) : beside_zero_all(w, x, above);
}

OJ_ALWAYS_INLINE void choose_at(const oj_planes *condition, const oj_planes *a, const oj_planes *b,
                                const oj_planes *to, int64_t k) {
    oj_planes_set(
        to, k,
        unless(condition->r[k] != 0, either(condition->v[k] >= 0.5, oj_planes_at(a, k), oj_planes_at(b, k))));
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

oj_planes oj_vector_each(oj_vectors *w, oj_ball (*rule)(const oj_rounding *, oj_ball), oj_planes a) {
    const oj_planes y = oj_vector_new(w);
    for (int64_t k = 0; k < w->length; k++)
        oj_planes_set(&y, k, oj_is_open(&a, k) ? oj_planes_at(&a, k) : rule(w->how, oj_planes_at(&a, k)));
    return y;
}
