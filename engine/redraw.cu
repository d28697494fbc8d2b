/* The inputs of the values probe. */
#include "engine/launch.cuh"

extern "C" {
#include "harness/check/redraw_rules.h"
#include "harness/check/wild.h"
}

void oj_engine_measure(const oj_array *given, oj_measures *parts, int64_t count) {
    const oj_array array = *given;
    oj_scratch scratch;
    oj_measures *own = scratch.room<oj_measures>(count);
    oj_each<64>(count, [=] __device__(int64_t part) { own[part] = oj_measure_part(&array, part); });
    oj_engine_download(parts, own, count * sizeof *own);
}

bool oj_engine_all_have(const oj_array *given, const oj_redraw *planned, oj_property property,
                        int64_t count) {
    constexpr int64_t FIRST_LOOK = 256; /* which nearly always settles it */
    const oj_array array = *given;
    const oj_redraw plan = *planned;
    oj_scratch scratch;
    int lacks = 0, *found = scratch.zeros<int>(1);
    for (int64_t first = 0, end = oj_min(count, FIRST_LOOK); first < count && !lacks;
         first = end, end = count) {
        oj_each<64>(end - first, [=] __device__(int64_t k) {
            if (!oj_has_property(&array, &plan, property, first + k)) *found = 1;
        });
        oj_engine_download(&lacks, found, sizeof lacks);
    }
    return !lacks;
}

void oj_engine_draw(const oj_drawing *given, int64_t count) {
    const oj_drawing drawing = *given;
    oj_each<128>(count, [=] __device__(int64_t i) { oj_draw_item(&drawing, i); });
}

void oj_engine_count_wild(int64_t *count, const oj_gpu_tile *tile, oj_dtype dtype) {
    const oj_planes planes = tile->planes;
    oj_each(tile->count, [=] __device__(int64_t k) {
        if (oj_is_wild(oj_planes_at(&planes, k), dtype)) atomicAdd((unsigned long long *)count, 1ULL);
    });
}
