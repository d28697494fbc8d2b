#include "ops/cumsum.h"
#include "reference/reference.h"
#include "reference/totals.h"

static int64_t line_count(const oj_problem *p) {
    oj_lines lines = oj_cumsum_lines(p);
    return lines.outer * lines.inner;
}

static void put_sums(oj_ref *ref, int result, const oj_balls *terms, bool reversed, int64_t line) {
    const oj_rounding *how = ref->how;
    oj_lines lines = oj_cumsum_lines(ref->p);
    int64_t start = oj_line_start(&lines, line);
    oj_tally tally = {ref->p->out[0].dtype};
    for (int64_t k = 0; k < lines.length; k++) {
        int64_t i = start + (reversed ? lines.length - 1 - k : k) * lines.inner;
        oj_tally_add(how, &tally, oj_get(how, terms, i));
        oj_put(ref, result, i, oj_tally_total(how, &tally));
    }
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; line++) put_sums(ref, 0, &ref->in[OJ_CUMSUM_X], false, line);
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; line++)
        put_sums(ref, OJ_GRAD(OJ_CUMSUM_X), ref->upstream, true, line);
}

const oj_reference oj_references_cumsum[] = {
    {"cumsum", {{OJ_FORWARD_RESULTS, line_count, forward}, {OJ_BACKWARD_RESULTS, line_count, backward}}},
    {0},
};
