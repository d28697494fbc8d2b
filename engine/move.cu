/* The movements of reference/move.c. */
#include "engine/family.cuh"

extern "C" {
#include "reference/view.h"
}

namespace {

constexpr int X = OJ_MOVE_X;

struct position {
    int64_t index[OJ_MAX_RANK];

    __device__ position(const oj_desc &desc, int64_t i) { oj_unravel(&desc, i, index); }
};

/* Each element of the view is one of `whole`, unless it lies under the view `cover`. */
void put_view(oj_ref *ref, int result, const oj_view v, const oj_balls whole, const oj_view cover = {}) {
    oj_put_all(ref, result, [=] __device__(int64_t i) {
        const position at(v.shape, i);
        bool covered = cover.shape.present && oj_in_view(&cover, at.index) != OJ_NOT_SHOWN;
        return covered ? oj_exact(0) : oj_read(&whole, oj_in_whole(&v, at.index));
    });
}

void views(oj_ref *ref) {
    const oj_view v = oj_view_of(ref->p, X);
    put_view(ref, 0, v, ref->in[X]);
    const oj_balls upstream = ref->upstream[0];
    const oj_rounding how = *ref->how;
    if (ref->p->op->tag == OJ_REPEAT)
        oj_put_all<64>(ref, OJ_GRAD(X), [=] __device__(int64_t i) {
            return oj_sum_of_copies(&how, &v, &upstream, position(v.whole, i).index);
        });
    else
        oj_put_all(ref, OJ_GRAD(X), [=] __device__(int64_t i) {
            int64_t shown = oj_in_view(&v, position(v.whole, i).index);
            return shown == OJ_NOT_SHOWN ? oj_exact(0) : oj_read(&upstream, shown);
        });
}

struct part {
    oj_view view;
    oj_balls balls;
};

/* A later input lies over an earlier one. */
void parts(oj_ref *ref) {
    const oj_problem *p = ref->p;
    part all[OJ_MAX_INPUTS];
    int count = 0;
    for (int input = 0; input < p->op->input_count; input++) {
        if (!p->in[input].present) continue;
        all[count] = {oj_view_of(p, input), ref->in[input]};
        bool lies_under = p->op->tag == OJ_SLICE_SCATTER && input == X;
        put_view(ref, OJ_GRAD(input), all[count++].view, ref->upstream[0],
                 lies_under ? oj_view_of(p, OJ_MOVE_SRC) : oj_view{});
    }
    if (!oj_wants(ref, 0)) return;
    oj_scratch scratch;
    part *listed = scratch.room<part>(count);
    oj_engine_upload(listed, all, count * sizeof(part));
    const oj_desc y = p->out[0];
    oj_put_all(ref, 0, [=] __device__(int64_t i) {
        const position at(y, i);
        const part *from = listed + count;
        int64_t element = OJ_NOT_SHOWN;
        while (element == OJ_NOT_SHOWN) element = oj_in_view(&(--from)->view, at.index);
        return oj_read(&from->balls, element);
    });
}

void put_triangle(oj_ref *ref, int result, const oj_balls from) {
    const oj_desc *x = &ref->p->in[X];
    const int64_t height = x->shape[x->rank - 2], width = x->shape[x->rank - 1];
    const int64_t diagonal = oj_int(ref->p, OJ_MOVE_ATTR);
    const int tag = ref->p->op->tag;
    oj_put_all(ref, result, [=] __device__(int64_t i) {
        return oj_is_in_triangle(tag, diagonal, i % width - i / width % height) ? oj_read(&from, i)
                                                                                : oj_exact(0);
    });
}

void triangle(oj_ref *ref) {
    put_triangle(ref, 0, ref->in[X]);
    put_triangle(ref, OJ_GRAD(X), ref->upstream[0]);
}

} // namespace

extern "C" const oj_engine_reference oj_engine_move[] = {
    {"reshape", views},
    {"stop_gradient", views},
    {"permute", views},
    {"slice", views},
    {"flip", views},
    {"roll", views},
    {"expand", views},
    {"repeat", views},
    {"slice_scatter", parts},
    {"cat", parts},
    {"tril", triangle},
    {"triu", triangle},
    {},
};
