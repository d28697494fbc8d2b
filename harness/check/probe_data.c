/* The inputs that the exact and layout probes put in place of a case's own. */
#include "base/random.h"
#include "harness/check/probes.h"

/* In a longer sum only 1 and -1 keep the result within what bf16 can count. */
enum { LONGEST_SUM_OF_THREES = 64 };

/* n copies of a term all round the same way, by up to n u / 2 of their sum. The typical radius allows
 * 4 sqrt(n) u, which is as much up to this n. */
enum { MOST_COPIES = 64 };

static oj_oracle *derive(oj_subject *subject) {
    oj_oracle *oracle = OJ_NEW(subject->arena, oj_oracle, 1);
    *oracle = subject->given;
    oracle->kept = NULL;
    oracle->kept_bytes = 0;
    return oracle;
}

/* No zeros, so that every term counts. */
static void make_integers(oj_arena *arena, oj_array *array, uint64_t key, uint64_t largest) {
    if (!array->data || !oj_is_floating(array->desc.dtype)) return;
    *array = oj_array_new(arena, &array->desc);
    size_t bytes = oj_dtypes[array->desc.dtype].bytes;
    uint64_t values[6];
    for (uint64_t k = 0; k < 2 * largest; k++)
        oj_store(&values[k], array->desc.dtype, 0, (double)((k >> 1) + 1) * (k & 1 ? -1 : 1));
    for (int64_t i = 0, count = oj_count(&array->desc); i < count; i++)
        memcpy((char *)array->data + (size_t)i * bytes,
               &values[oj_random_below(oj_random(key, (uint64_t)i), 2 * largest)], bytes);
}

oj_oracle *oj_small_integers(oj_subject *subject, uint64_t seed) {
    const oj_problem *p = subject->given.p;
    bool has_factor = false;
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        has_factor |= p->in[i].present && (p->op->inputs[i].flags & OJ_FACTOR);
    if (subject->small_integers || !has_factor) return subject->small_integers;

    oj_oracle *oracle = subject->small_integers = derive(subject);
    oracle->integers = true;
    uint64_t largest = p->op->fan_in(p) > LONGEST_SUM_OF_THREES ? 1 : 3;
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (p->op->inputs[i].flags & (OJ_FACTOR | OJ_ADDEND))
            make_integers(subject->arena, &oracle->in[i], oj_random(seed, (uint64_t)i), largest);
    make_integers(subject->arena, &oracle->upstream, oj_random(seed, OJ_MAX_INPUTS), largest);
    return oracle;
}

/* Stride 0 on all axes, or on the first that has from 2 to MOST_COPIES elements. */
static bool broadcast_layout(const oj_desc *desc, bool all_axes, oj_layout *layout) {
    oj_desc stored = *desc;
    for (int axis = 0; axis < desc->rank && (all_axes || oj_same_shape(&stored, desc)); axis++)
        if (all_axes || desc->shape[axis] <= MOST_COPIES) stored.shape[axis] = 1;
    if (oj_count(desc) == 0 || oj_same_shape(&stored, desc)) return false;
    *layout = (oj_layout){.kind = OJ_EXPLICIT};
    for (int axis = 0; axis < desc->rank; axis++)
        layout->strides[axis] =
            stored.shape[axis] < desc->shape[axis] ? 0 : oj_span(&stored, axis + 1, desc->rank);
    return true;
}

oj_oracle *oj_broadcast_data(oj_subject *subject, oj_layout *layouts) {
    bool is_new = !subject->broadcast, any = false;
    if (is_new) subject->broadcast = derive(subject);
    for (int i = 0; i <= OJ_MAX_INPUTS; i++) {
        bool upstream = i == OJ_MAX_INPUTS; /* which the backward of a sum hands on with no stride at all */
        oj_array *array = upstream ? &subject->broadcast->upstream : &subject->broadcast->in[i];
        oj_layout *layout = &layouts[upstream ? OJ_SLOT_UPSTREAM : i];
        if (!array->data || !broadcast_layout(&array->desc, upstream, layout)) continue;
        any = true;
        if (!is_new) continue;
        double constant; /* dyadic, so that its sums are exact */
        oj_store(&constant, array->desc.dtype, 0, -0.75);
        const void *values = upstream ? &constant : array->data;
        *array = oj_array_new(subject->arena, &array->desc);
        oj_gather(array, values, layout->strides);
    }
    return any ? subject->broadcast : NULL;
}
