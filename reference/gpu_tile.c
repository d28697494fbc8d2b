#include "base/parallel.h"
#include "reference/piecewise.h"

/* Of one copy. */
enum { MOST_BALLS = 1 << 22 };

typedef struct copy {
    const oj_sink *sink;
    int result;
    oj_gpu_tile tile;
} copy;

static void pass_range(void *context, int thread, int64_t begin, int64_t end) {
    const copy *c = context;
    const oj_sink *sink = c->sink;
    for (int64_t k = begin; k < end && c->tile.jumps; k++) {
        if (!oj_is_jump_mark(oj_planes_at(&c->tile.planes, k))) continue;
        oj_jump jump = oj_jump_of(&c->tile.jumps[k]);
        sink->jump(sink->context, thread, c->result, c->tile.first + k, &jump);
    }
    sink->tile(sink->context, thread, c->result,
               &(oj_tile){c->tile.first + begin, 1, end - begin, oj_planes_from(&c->tile.planes, begin)});
}

static bool has_jumps(const oj_gpu_tile *tile) {
    for (int64_t k = 0; k < tile->count; k++)
        if (oj_is_jump_mark(oj_planes_at(&tile->planes, k))) return true;
    return false;
}

void oj_pass_to_host(const oj_sink *sink, int result, const oj_gpu_tile *tile) {
    for (int64_t begin = 0; begin < tile->count; begin += MOST_BALLS) {
        oj_arena arena = {0};
        int64_t count = oj_min(tile->count - begin, MOST_BALLS);
        oj_balls part = {oj_desc_make(OJ_F64, 1, &count), NULL, oj_planes_from(&tile->planes, begin), true};
        copy c = {sink, result, {tile->first + begin, count, oj_balls_on(false, &arena, &part).planes}};
        if (tile->jumps && has_jumps(&c.tile))
            c.tile.jumps = oj_copy_on(false, &arena, tile->jumps + begin, (size_t)count * sizeof(oj_sides));
        if (!OJ_ENGINE(oj_engine_has_failed)()) oj_parallel_for(count, 16 * (double)count, pass_range, &c);
        oj_arena_free(&arena);
    }
}
