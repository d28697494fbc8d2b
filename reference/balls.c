#include "reference/balls.h"

#include "base/gpu.h"

oj_planes oj_planes_on(bool on_gpu, oj_arena *arena, int64_t count) {
    return oj_planes_over(oj_room_on(on_gpu, arena, (size_t)count * sizeof(oj_ball)), count);
}

oj_planes oj_planes_new(oj_arena *arena, int64_t count) {
    return oj_planes_on(false, arena, count);
}

oj_balls oj_balls_on(bool on_gpu, oj_arena *arena, const oj_balls *x) {
    if (x->on_gpu == on_gpu) return *x;
    oj_balls copy = {x->desc, .on_gpu = on_gpu};
    if (x->data) copy.data = oj_copy_on(on_gpu, arena, x->data, oj_bytes(&x->desc));
    if (x->data || !x->planes.v) return copy;
    size_t bytes = (size_t)oj_count(&x->desc) * sizeof(double);
    copy.planes = (oj_planes){
        oj_copy_on(on_gpu, arena, x->planes.v, bytes), oj_copy_on(on_gpu, arena, x->planes.r, bytes),
        oj_copy_on(on_gpu, arena, x->planes.s2, bytes), oj_copy_on(on_gpu, arena, x->planes.e, bytes)};
    return copy;
}
