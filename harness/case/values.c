/* A tensor's values. Element i of a fill is a function of i and the tensor's key alone, in integer
 * arithmetic and correctly rounded +, -, *, / and sqrt: the same bits on any machine and thread. */
#include "harness/case/case.h"

#include "base/parallel.h"
#include "base/random.h"

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF /* GCC fuses nothing under -std=c11 */
#endif

enum { BLOCK = 512, WORK_PER_ELEMENT = 4 };

/* In [-1, 1), a multiple of 2^-52. */
static inline double signed_unit(uint64_t word) {
    return 2 * oj_random_unit(word) - 1;
}

/* Near 0 the upper 53 bits alone would leave the end of the mantissa empty; the other 11 fill it. */
static inline double uniform(uint64_t word, double low, double high) {
    double middle = low / 2 + high / 2, reach = high / 2 - low / 2;
    double value = (middle + reach * signed_unit(word)) + reach * ((double)(int)(word & 0x7ff) * 0x1p-63);
    return value < low ? low : value > high ? high : value;
}

/* For a normal x > 0: log(m 2^e) = 2 atanh((m - 1) / (m + 1)) + e log 2, with m in [sqrt(1/2), sqrt(2)). */
static double logarithm(double x) {
    const uint64_t root_half = UINT64_C(0x3fe6a09e667f3bcd),
                   shifted = oj_double_bits(x) + (oj_double_bits(1) - root_half);
    double m = oj_bits_double((shifted & ((UINT64_C(1) << 52) - 1)) + root_half);
    double t = (m - 1) / (m + 1), series = 0;
#pragma GCC unroll 10
    for (int k = 19; k >= 1; k -= 2) series = series * (t * t) + 1.0 / k;
    return 2 * t * series + ((int)(shifted >> 52) - 1023) * M_LN2;
}

/* Marsaglia's polar method, on the stream whose key is `word`. */
static double standard_normal(uint64_t word) {
    for (uint64_t counter = 0;; counter += 2) {
        double u = signed_unit(oj_random(word, counter)), v = signed_unit(oj_random(word, counter + 1));
        double s = u * u + v * v;
        if (s > 0 && s < 1) return u * sqrt(-2 * logarithm(s) / s);
    }
}

static void generate(const oj_fill *fill, uint64_t key, uint64_t first, int count, double *out) {
    const double a = fill->a, b = fill->b;
    switch (fill->kind) {
    case OJ_FILL_UNIFORM:
        for (int i = 0; i < count; i++) out[i] = uniform(oj_random(key, first + i), a, b);
        break;
    case OJ_FILL_NORMAL:
        for (int i = 0; i < count; i++) out[i] = a + b * standard_normal(oj_random(key, first + i));
        break;
    case OJ_FILL_INTEGERS:
        for (int i = 0; i < count; i++) {
            uint64_t above =
                oj_random_below(oj_random(key, first + i), (uint64_t)((int64_t)b - (int64_t)a + 1));
            out[i] = (double)((int64_t)a + (int64_t)above) * oj_fill_scale(fill);
        }
        break;
    case OJ_FILL_CONST:
        for (int i = 0; i < count; i++) out[i] = a;
        break;
    case OJ_FILL_RAMP:
        for (int i = 0; i < count; i++) out[i] = a + (double)(int64_t)(first + i) * b;
        break;
    case OJ_FILL_CHOICE:
        for (int i = 0; i < count; i++)
            out[i] = fill->choices[oj_random_below(oj_random(key, first + i), (uint64_t)fill->choice_count)];
        break;
    }
}

/* oj_store, with a short cut for what stays a normal number: the largest tensors are of these types. */
static void store_halves(uint16_t *to, oj_dtype dtype, int count, const double *values) {
    const oj_dtype_info *info = &oj_dtypes[dtype];
    const int dropped = oj_dtypes[OJ_F64].digits - info->digits;
    const uint64_t lowest = (uint64_t)(info->min_exponent + 1023) << 52,
                   highest = oj_double_bits(info->highest);
    const uint64_t bias = lowest - (UINT64_C(1) << 52), below_half = (UINT64_C(1) << (dropped - 1)) - 1;
    for (int i = 0; i < count; i++) {
        uint64_t bits = oj_double_bits(values[i]), magnitude = bits << 1 >> 1;
        if (magnitude - lowest <= highest - lowest)
            to[i] = (uint16_t)(bits >> 63 << 15 |
                               (magnitude - bias + below_half + (magnitude >> dropped & 1)) >> dropped);
        else if (magnitude == 0)
            to[i] = (uint16_t)(bits >> 48);
        else
            oj_store(to, dtype, i, values[i]);
    }
}

static void store_block(const oj_array *to, int64_t first, int count, const double *values) {
    if (to->desc.dtype == OJ_F64)
        memcpy((double *)to->data + first, values, (size_t)count * sizeof *values);
    else if (to->desc.dtype == OJ_F32)
        for (int i = 0; i < count; i++) ((float *)to->data)[first + i] = (float)values[i];
    else if (oj_is_half(to->desc.dtype))
        store_halves((uint16_t *)to->data + first, to->desc.dtype, count, values);
    else
        for (int i = 0; i < count; i++) oj_store(to->data, to->desc.dtype, first + i, values[i]);
}

typedef struct job {
    const oj_tensor_spec *spec;
    uint64_t key;
    oj_array out;
} job;

static void fill_range(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const job *j = context;
    double block[BLOCK];
    for (int64_t first = begin; first < end; first += BLOCK) {
        int count = (int)oj_min(BLOCK, end - first);
        if (j->spec->values)
            for (int i = 0; i < count; i++) block[i] = oj_at(j->spec->values, first + i);
        else
            generate(&j->spec->fill, j->key, (uint64_t)first, count, block);
        store_block(&j->out, first, count, block);
    }
}

static void apply_patches(const oj_array *array, const oj_fill *fill) {
    int64_t count = oj_count(&array->desc);
    for (int k = 0; k < fill->patch_count; k++) {
        const oj_patch *patch = &fill->patches[k];
        int64_t first = patch->first < 0 ? patch->first + count : patch->first;
        for (int64_t i = oj_max(first, 0); i < oj_min(first + patch->count, count); i++)
            oj_store(array->data, array->desc.dtype, i, patch->value);
    }
}

static bool overlaps(const oj_desc *desc, const oj_layout *layout) {
    return layout->kind == OJ_EXPLICIT && oj_layout_may_overlap(desc, layout->strides);
}

void oj_apply_overlap(oj_array *values, const oj_layout *layout) {
    if (!overlaps(&values->desc, layout)) return;
    oj_arena scratch = {0};
    size_t extent = (size_t)oj_layout_extent(&values->desc, layout->strides);
    void *memory = oj_alloc_uninitialized(&scratch, extent * oj_dtypes[values->desc.dtype].bytes);
    oj_scatter(memory, layout->strides, values);
    oj_gather(values, memory, layout->strides);
    oj_arena_free(&scratch);
}

oj_array oj_tensor_values(oj_arena *arena, const oj_case *c, const oj_tensor_spec *spec, uint64_t seed) {
    bool is_ready = spec->values && spec->values->desc.dtype == spec->desc.dtype;
    if (is_ready && !overlaps(&spec->desc, &spec->layout)) return (oj_array){spec->desc, spec->values->data};
    uint64_t case_key = oj_random_key(oj_random(oj_random(seed, 0), c->seed), c->name);
    job j = {spec, oj_random_key(case_key, spec->name), oj_array_new(arena, &spec->desc)};
    int64_t count = oj_count(&spec->desc);
    if (count == 0) return j.out;
    if (is_ready)
        memcpy(j.out.data, spec->values->data, oj_bytes(&spec->desc));
    else
        oj_parallel_for(count, (double)count * WORK_PER_ELEMENT, fill_range, &j);
    if (!spec->values) apply_patches(&j.out, &spec->fill);
    oj_apply_overlap(&j.out, &spec->layout);
    return j.out;
}
