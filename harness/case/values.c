/* A tensor's values. */
#include "harness/case/case.h"

#include "base/parallel.h"
#include "harness/case/fill.h"

enum { BLOCK = 512, WORK_PER_ELEMENT = 4 };

static void generate(oj_fill fill, uint64_t key, int64_t first, int count, double *out) {
    if (fill.kind ==
        OJ_FILL_UNIFORM) /* NOLINT(bugprone-branch-clone): the usual kind gets a loop of its own */
        for (int i = 0; i < count; i++) out[i] = oj_fill_value(&fill, key, first + i);
    else
        for (int i = 0; i < count; i++) out[i] = oj_fill_value(&fill, key, first + i);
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
    const oj_array *values; /* or else the fill */
    oj_fill fill;
    uint64_t key;
    oj_array out;
} job;

static void fill_range(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const job *j = context;
    double block[BLOCK];
    for (int64_t first = begin; first < end; first += BLOCK) {
        int count = (int)oj_min(BLOCK, end - first);
        if (j->values)
            for (int i = 0; i < count; i++) block[i] = oj_at(j->values, first + i);
        else
            generate(j->fill, j->key, first, count, block);
        store_block(&j->out, first, count, block);
    }
}

static void apply_patches(const oj_array *array, const oj_fill *fill) {
    int64_t count = oj_count(&array->desc);
    for (int k = 0; k < fill->patch_count; k++) {
        const oj_patch *patch = &fill->patches[k];
        int64_t first = patch->first < 0 ? patch->first + count : patch->first;
        int64_t end = oj_min(first + patch->count, count);
        first = oj_max(first, 0);
        if (!array->on_gpu)
            for (int64_t i = first; i < end; i++) oj_store(array->data, array->desc.dtype, i, patch->value);
        else if (first < end)
            OJ_ENGINE(oj_engine_fill)(array, &(oj_fill){OJ_FILL_CONST, patch->value}, 0, first, end);
    }
}

static oj_array run_job(job j, bool on_gpu, oj_arena *arena) {
    const int64_t count = oj_count(&j.out.desc);
    j.out = (oj_array){j.out.desc, oj_room_on(on_gpu, arena, oj_bytes(&j.out.desc)), on_gpu};
    j.fill.scale = oj_fill_scale(&j.fill);
    if (on_gpu)
        OJ_ENGINE(oj_engine_fill)(&j.out, &j.fill, j.key, 0, count);
    else if (count)
        oj_parallel_for(count, (double)count * WORK_PER_ELEMENT, fill_range, &j);
    apply_patches(&j.out, &j.fill);
    return j.out;
}

oj_array oj_filled(oj_arena *arena, const oj_desc *desc, const oj_fill *fill, uint64_t key, oj_home home) {
    const job j = {NULL, *fill, key, {*desc}};
    oj_error ignored;
    /* Each kind of processor makes a NaN of its own from two infinities. */
    bool is_portable = fill->kind == OJ_FILL_CONST || (isfinite(fill->a) && isfinite(fill->b));
    if (home.on_gpu && is_portable && oj_gpu_enter(home.beside, &ignored)) {
        oj_array array = run_job(j, true, arena);
        if (oj_gpu_leave(&ignored)) return array;
    }
    return run_job(j, false, arena);
}

void oj_apply_overlap(oj_array *values, const oj_layout *layout) {
    if (!oj_layout_overlaps(layout, &values->desc)) return;
    oj_arena scratch = {0};
    size_t extent = (size_t)oj_layout_extent(&values->desc, layout->strides);
    void *memory = oj_alloc_uninitialized(&scratch, extent * oj_dtypes[values->desc.dtype].bytes);
    oj_scatter(memory, layout->strides, values);
    oj_gather(values, memory, layout->strides);
    oj_arena_free(&scratch);
}

bool oj_has_ready_values(const oj_tensor_spec *spec) {
    return spec->values && spec->values->desc.dtype == spec->desc.dtype &&
           (spec->is_gathered || !oj_layout_overlaps(&spec->layout, &spec->desc));
}

oj_array oj_tensor_values_at(oj_arena *arena, const oj_case *c, const oj_tensor_spec *spec, uint64_t seed,
                             oj_home home) {
    if (oj_has_ready_values(spec)) return (oj_array){spec->desc, spec->values->data, spec->values->on_gpu};
    uint64_t case_key = oj_random_key(oj_random(oj_random(seed, 0), c->seed), c->name);
    oj_array out = {spec->desc};
    home.on_gpu &= !oj_layout_overlaps(&spec->layout, &spec->desc);
    if (!spec->values)
        out = oj_filled(arena, &spec->desc, &spec->fill, oj_random_key(case_key, spec->name), home);
    else if (spec->values->desc.dtype == spec->desc.dtype)
        out.data = oj_duplicate(arena, spec->values->data, oj_bytes(&spec->desc));
    else
        out = run_job((job){spec->values, .out = out}, false, arena);
    oj_apply_overlap(&out, &spec->layout);
    return out;
}

oj_array oj_tensor_values(oj_arena *arena, const oj_case *c, const oj_tensor_spec *spec, uint64_t seed) {
    return oj_tensor_values_at(arena, c, spec, seed, (oj_home){0});
}
