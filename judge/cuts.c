#include "judge/cuts.h"

enum { LEAST_CUT = 128, LEAST_PARTS = 40 };

/* A cut has 7 slight losses for 10 large ones. A factor that was rounded to a power of 2 has none: it takes
 * one share from all elements, and leaves each where a cut would. */
enum { CUT_FOR_EACH_SLIGHT = 16 };

void oj_cuts_add(oj_cuts *cuts, const oj_array *got, const oj_tile *tile) {
    oj_dtype dtype = got->desc.dtype;
    if (!oj_is_half(dtype)) return;
    int64_t room = oj_most_uncut(&got->desc) - __atomic_load_n(&cuts->others, __ATOMIC_RELAXED);
    oj_cuts own = {0};
    for (int64_t k = 0, i = tile->first; k < tile->count && own.others <= room; k++, i += tile->step)
        oj_add_to_cuts(&own, dtype, oj_load(got->data, dtype, i), oj_planes_at(&tile->planes, k));
    if (own.others) __atomic_fetch_add(&cuts->others, own.others, __ATOMIC_RELAXED);
    if (own.cut) __atomic_fetch_add(&cuts->cut, own.cut, __ATOMIC_RELAXED);
    if (own.slight) __atomic_fetch_add(&cuts->slight, own.slight, __ATOMIC_RELAXED);
    if (own.cut) __atomic_fetch_or(&cuts->parts, own.parts, __ATOMIC_RELAXED);
}

bool oj_is_cut_off(const oj_cuts *cuts) {
    return cuts->cut >= LEAST_CUT && cuts->cut >= OJ_CUT_FOR_EACH_OTHER * cuts->others &&
           cuts->cut <= CUT_FOR_EACH_SLIGHT * cuts->slight &&
           __builtin_popcountll(cuts->parts) >= LEAST_PARTS;
}
