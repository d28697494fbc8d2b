/* The loops of kernels/place.c. A task owns a band of columns in a group of rows, so that it needs no
 * atomics and a sum has one order. Integers are moved as the f64 words that hold them. */
#include "cpu/family.h"
#include "kernels/meeting.h"

enum { BAND = 1024 };

/* Offsets and strides of `count` items. */
typedef struct run {
    int64_t to, to_step, from, from_step, count;
} run;

static void OJ_TYPED(visit_run)(const oj_visit *v, run r, bool integers) {
    real *to = (real *)v->to + r.to;
    const real *from = v->from;
    if (v->action == OJ_LIST_ITEM) {
        for (int64_t i = 0; i < r.count; i++, r.to += r.to_step, r.from += r.from_step) {
            ((int64_t *)v->from)[r.from] = ((int64_t *)v->to)[r.to];
            ((int64_t *)v->to)[r.to] = r.from + 1;
        }
    } else if (v->action == OJ_CLEAR_ITEM) {
        for (int64_t i = 0; i < r.count; i++) to[i * r.to_step] = 0;
    } else if (v->action == OJ_COPY_ITEM && r.to_step == 1 && r.from_step == 1) {
        memcpy(to, from + r.from, (size_t)r.count * sizeof(real));
    } else if (v->action == OJ_COPY_ITEM) {
        for (int64_t i = 0; i < r.count; i++)
            memcpy(&to[i * r.to_step], &from[r.from + i * r.from_step], sizeof(real));
    } else if (integers) {
        for (int64_t i = 0; i < r.count; i++)
            ((uint64_t *)v->to)[r.to + i * r.to_step] +=
                (uint64_t)(int64_t)v->alpha * ((const uint64_t *)v->from)[r.from + i * r.from_step];
    } else {
        const real alpha = (real)v->alpha;
        for (int64_t i = 0; i < r.count; i++) to[i * r.to_step] += alpha * from[r.from + i * r.from_step];
    }
    for (int64_t i = 0; v->cleared && i < r.count; i++) ((real *)v->cleared)[r.from + i * r.from_step] = 0;
}

static oj_status OJ_TYPED(visit)(const oj_args *args, const oj_visit *v) {
    const oj_item_walk *w = &v->walk;
    const int64_t group = v->to_items && !v->cleared ? 1 : w->group, bands = oj_ceil_div(w->run.size, BAND);
    OJ_PARALLEL_FOR(v->clashes ? 0 : w->rows * (2 * w->run.size + 16))
    for (int64_t task = 0; task < w->rows / group * bands; task++) {
        const int64_t first = task / bands * group, column = task % bands * BAND,
                      count = oj_min(BAND, w->run.size - column);
        for (int64_t row = first; row < first + group; row++) {
            const oj_item at = oj_locate_row(w, row);
            const int64_t x = at.x + column * w->run.x, item = at.item + column * w->run.item;
            OJ_TYPED(visit_run)
            (v,
             v->to_items ? (run){item, w->run.item, x, w->run.x, count}
                         : (run){x, w->run.x, item, w->run.item, count},
             args->dtype == OJ_I64);
        }
    }
    return OJ_OK;
}

static oj_status meet(const oj_args *args, const oj_meetings *m) {
    OJ_PARALLEL_FOR(4 * oj_flops(args->p))
    for (int64_t place = 0; place < m->places; place++) oj_meet(m, place);
    return OJ_OK;
}

static oj_status OJ_TYPED(place)(const oj_args *args) {
    return oj_place(args, &(oj_placer){oj_cpu_zero, OJ_TYPED(visit), meet});
}

#define KERNEL(op) \
    { op, OJ_TYPED(place), OJ_TYPED(place), oj_place_plan, .integers = OJ_TYPED(place) }

OJ_CPU_KERNELS(place) = {KERNEL("index_select"),
                         KERNEL("index"),
                         KERNEL("index_put"),
                         KERNEL("index_add"),
                         KERNEL("scatter"),
                         KERNEL("scatter_reduce"),
                         {0}};
