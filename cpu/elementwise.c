#include "cpu/elementwise.h"

#include "cpu/threads.h"

enum { PIECE = 8192 };

static oj_stretch stretch_at(const oj_nest *nest, int64_t first, int64_t end) {
    const oj_loop *inner = nest->loops;
    oj_stretch s = {first, oj_min(end - first, inner->size - first % inner->size)};
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) s.moves[k] = inner->strides[k] != 0;
    for (const oj_loop *loop = inner; loop < inner + nest->depth; first /= loop++->size)
        for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) s.at[k] += first % loop->size * loop->strides[k];
    return s;
}

void oj_each_stretch(const oj_elementwise *job, void (*compute)(const oj_elementwise *job, oj_stretch s)) {
    const oj_nest *nest = &job->sweep.kept;
    OJ_PARALLEL_FOR(3 * nest->count)
    for (int64_t piece = 0; piece < nest->count; piece += PIECE)
        for (int64_t first = piece, end = oj_min(piece + PIECE, nest->count); first < end;) {
            oj_stretch s = stretch_at(nest, first, end);
            compute(job, s);
            first += s.count;
        }
}

static void integer_terms(const oj_elementwise *job, oj_stretch s) {
    const int64_t *a = job->operands[0], *b = job->operands[1], *c = job->operands[2];
    int64_t *y = (int64_t *)job->y + s.first;
    for (int64_t i = 0; i < s.count; i++)
        y[i] = oj_integer_term(job, a[s.at[0] + i * s.moves[0]], b[s.at[1] + i * s.moves[1]],
                               c[s.at[2] + i * s.moves[2]]);
}

oj_status oj_cpu_integers(const oj_args *args) {
    oj_elementwise job = oj_elementwise_of(args);
    oj_each_stretch(&job, integer_terms);
    return OJ_OK;
}
