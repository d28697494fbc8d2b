/* The loops of kernels/place.c, with a thread for each item. Sums are taken with atomics, in f32 for the
 * half types, and of several writes to one place the last to arrive stays. */
#include "cuda/common.cuh"

extern "C" {
#include "kernels/meeting.h"
}

namespace {

template <class T>
__global__ void visit_items(const __grid_constant__ oj_visit v, oj_divider width, T alpha) {
    OJ_GRID_LOOP(i, v.walk.rows * width.divisor) {
        int64_t row = i, column = width.peel(row);
        oj_item at = oj_locate_row(&v.walk, row);
        if (at.x < 0) continue;
        int64_t x = at.x + column * v.walk.run.x, item = at.item + column * v.walk.run.item;
        int64_t to = v.to_items ? item : x, from = v.to_items ? x : item;
        switch (v.action) {
        case OJ_COPY_ITEM: ((T *)v.to)[to] = ((const T *)v.from)[from]; break;
        case OJ_ADD_ITEM: atomicAdd((T *)v.to + to, alpha * ((const T *)v.from)[from]); break;
        case OJ_CLEAR_ITEM: ((T *)v.to)[to] = 0; break;
        default: ((oj_word *)v.from)[from] = atomicExch((oj_word *)v.to + to, (oj_word)from + 1);
        }
    }
}

__global__ void meet_places(const __grid_constant__ oj_meetings m) {
    OJ_GRID_LOOP(place, m.places) oj_meet(&m, place);
}

template <class T> oj_status visit(const oj_args *args, const oj_visit *v) {
    T alpha = args->dtype == OJ_I64 ? (T)(int64_t)v->alpha : (T)v->alpha;
    return oj_launch(args->call, visit_items<T>, oj_grid_for(v->walk.rows * v->walk.run.size), *v,
                     oj_divider(v->walk.run.size), alpha);
}

oj_status meet(const oj_args *args, const oj_meetings *m) {
    return oj_launch(args->call, meet_places, oj_grid_for(m->places), *m);
}

template <class T> oj_status place(const oj_args *args) {
    const oj_placer placer = {oj_cuda_zero, visit<T>, meet};
    OJ_TRY(oj_cuda_check_indices(args));
    return oj_place(args, &placer);
}

oj_status plan(const oj_args *args, oj_support *support) {
    support->uses_atomics = args->call->phase == OJ_BACKWARD || oj_placing_of(args->p).source >= 0;
    return oj_place_plan(args, support);
}

constexpr oj_kernel row(const char *op) {
    return oj_with_integers({op, OJ_WIDENED_TYPES(place), OJ_WIDENED_TYPES(place), plan}, place<oj_word>);
}

} // namespace

extern "C" const oj_kernel oj_cuda_place[] = {row("index_select"),
                                              row("index"),
                                              row("index_put"),
                                              row("index_add"),
                                              row("scatter"),
                                              row("scatter_reduce"),
                                              {}};
