/* roll, tril, arange and index_add. */
#include "ops/arange.h"
#include "ops/move.h"
#include "ops/place.h"
#include "planted/host/host.h"

static oj_status roll(const oj_args *args) {
    oj_roll rolled = oj_roll_of(args->p);
    bool spills = oj_has_bug(args, "roll-spills-into-next-row");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        int64_t target = 0, stride = 1;
        for (int axis = rolled.shape.rank - 1; axis >= 0; stride *= rolled.shape.shape[axis--]) {
            int64_t size = rolled.shape.shape[axis], position = i / stride % size + rolled.shifts[axis];
            target += (spills ? position : position % size) * stride;
        }
        ((float *)args->out[0])[target % count] = ((const float *)args->in[OJ_MOVE_X])[i];
    }
    return OJ_OK;
}

static oj_status tril(const oj_args *args) {
    const oj_desc *x = &args->p->in[OJ_MOVE_X];
    int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
    int64_t diagonal = oj_int(args->p, OJ_MOVE_ATTR);
    if (oj_has_bug(args, "tril-32-bit-diagonal")) diagonal = (int32_t)diagonal;
    bool multiplies = oj_has_bug(args, "tril-multiplies");
    for (int64_t i = 0, count = oj_count(x); i < count; i++) {
        bool kept = i % columns - i / columns % rows <= diagonal;
        float value = ((const float *)args->in[OJ_MOVE_X])[i];
        ((float *)args->out[0])[i] = multiplies ? value * kept : kept ? value : 0;
    }
    return OJ_OK;
}

static oj_status arange(const oj_args *args) {
    double start = oj_float(args->p, OJ_ARANGE_START), step = oj_float(args->p, OJ_ARANGE_STEP);
    bool adds = oj_has_bug(args, "arange-adds-steps");
    float *y = args->out[0];
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++)
        y[i] = adds && i > 0 ? y[i - 1] + (float)step : (float)(start + (double)i * step);
    return OJ_OK;
}

static oj_status index_add(const oj_args *args) {
    oj_placing placing = oj_placing_of(args->p);
    oj_lines lines = oj_lines_along(&args->p->in[OJ_PLACE_X], placing.dim);
    const float *x = args->in[OJ_PLACE_X], *source = args->in[placing.source];
    const int64_t *index = args->in[placing.first_index];
    int64_t items = oj_count(&args->p->in[placing.first_index]);
    bool loses_updates = oj_has_bug(args, "index-add-loses-repeats");
    float *y = args->out[0];
    memcpy(y, x, oj_staged_bytes(args, &args->p->out[0]));
    for (int64_t i = 0; i < lines.outer * items * lines.inner; i++) {
        int64_t outer = i / lines.inner / items, item = i / lines.inner % items;
        int64_t place = (outer * lines.length + index[item]) * lines.inner + i % lines.inner;
        y[place] = (float)((loses_updates ? x : y)[place] + placing.alpha * source[i]);
    }
    return OJ_OK;
}

const oj_kernel oj_planted_movement[] = {
    {"roll", roll, NULL, oj_takes_floats, OJ_BUGS("roll-spills-into-next-row")},
    {"tril", tril, NULL, oj_takes_floats, OJ_BUGS("tril-32-bit-diagonal", "tril-multiplies")},
    {"arange", arange, NULL, oj_takes_floats, OJ_BUGS("arange-adds-steps")},
    {"index_add", index_add, NULL, oj_takes_floats, OJ_BUGS("index-add-loses-repeats")},
    {0},
};
