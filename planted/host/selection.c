/* Pooling, sort and gather. */
#include "ops/index.h"
#include "ops/pool.h"
#include "ops/sort.h"
#include "planted/host/host.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LEAST_SCRATCH = 1024 };

/* One element of a window. */
typedef struct tap {
    int64_t plane_start, index;
    bool inside, inside_padding;
} tap;

static int64_t taps_in(const oj_pooling *pool) {
    return pool->layers.kernel * pool->rows.kernel * pool->columns.kernel;
}

static tap tap_of(const oj_pooling *pool, int64_t window, int64_t k) {
    const oj_pooling_axis *axes[] = {&pool->columns, &pool->rows, &pool->layers};
    tap t = {window / oj_pooling_windows(pool) * oj_pooling_area(pool), 0, true, true};
    for (int64_t i = 0, stride = 1; i < 3; i++) {
        const oj_pooling_axis *a = axes[i];
        int64_t position = window % a->windows * a->stride - a->padding + k % a->kernel * a->dilation;
        t.index += position * stride;
        t.inside &= position >= 0 && position < a->size;
        t.inside_padding &= position < a->size + a->padding_end;
        window /= a->windows;
        k /= a->kernel;
        stride *= a->size;
    }
    return t;
}

static oj_status avg_pool(const oj_args *args) {
    oj_pooling pool = oj_pooling_of(args->p);
    const float *x = args->in[0];
    float *y = args->out[0];
    if (oj_has_bug(args, "avg-pool-even-padding")) pool.columns.padding_end = pool.columns.padding;
    bool counts_all = oj_has_bug(args, "avg-pool-counts-overhang");
    for (int64_t window = 0, windows = oj_result_count(args); window < windows; window++) {
        double sum = 0, count = 0;
        for (int64_t k = 0; k < taps_in(&pool); k++) {
            tap t = tap_of(&pool, window, k);
            if (t.inside) sum += x[t.plane_start + t.index];
            count += pool.counts_padding ? t.inside_padding || counts_all : t.inside;
        }
        y[window] = sum / count;
    }
    return OJ_OK;
}

static oj_status max_pool(const oj_args *args) {
    oj_pooling pool = oj_pooling_of(args->p);
    const float *x = args->in[0];
    float *y = args->out[OJ_POOL_Y];
    int64_t *indices = args->out[OJ_POOL_INDICES];
    bool in_layer = oj_has_bug(args, "max-pool-index-in-layer");
    bool takes_first = !oj_has_bug(args, "max-pool-no-index");
    for (int64_t window = 0, windows = oj_result_count(args); window < windows; window++) {
        y[window] = -INFINITY;
        indices[window] = -1;
        for (int64_t k = 0; k < taps_in(&pool); k++) {
            tap t = tap_of(&pool, window, k);
            if (!t.inside) continue;
            float value = x[t.plane_start + t.index];
            if (!(value > y[window] || isnan(value) || (takes_first && indices[window] < 0))) continue;
            y[window] = value;
            indices[window] = in_layer ? t.index % (pool.rows.size * pool.columns.size) : t.index;
        }
    }
    return OJ_OK;
}

typedef struct entry {
    double key;
    int64_t position;
} entry;

/* Memory that is kept from call to call. */
typedef struct scratch {
    entry *entries;
    int64_t capacity;
} scratch;

static void reserve(scratch *s, int64_t count) {
    if (count <= s->capacity) return;
    free(s->entries);
    s->entries = malloc((size_t)count * sizeof *s->entries);
    if (!s->entries) abort();
    s->capacity = count;
}

static void release(scratch *s, bool resets_capacity) {
    free(s->entries);
    s->entries = NULL;
    if (resets_capacity) s->capacity = 0;
}

static int by_key(const void *a, const void *b) {
    const entry *x = a, *y = b;
    if (x->key != y->key) return x->key < y->key ? -1 : 1;
    return x->position < y->position ? -1 : 1;
}

static void sort_line(const oj_args *args, const oj_sort *sort, int64_t start, entry *entries) {
    const float *x = (const float *)args->in[0] + start;
    int64_t length = sort->x.length, step = sort->x.inner;
    bool by_bits = oj_has_bug(args, "sort-negative-nan");
    bool reverses = sort->descending && oj_has_bug(args, "sort-reverses-ties");
    for (int64_t i = 0; i < length; i++) {
        double value = x[i * step], beyond = by_bits ? copysign(INFINITY, value) : INFINITY;
        double key = isnan(value) ? beyond : fmax(fmin(value, 1e300), -1e300);
        entries[i] = (entry){sort->descending && !reverses ? -key : key, i};
    }
    qsort(entries, (size_t)length, sizeof *entries, by_key);
    for (int64_t i = 0; i < length; i++) {
        int64_t position = entries[reverses ? length - 1 - i : i].position;
        ((float *)args->out[OJ_SORT_Y])[start + i * step] = x[position * step];
        ((int64_t *)args->out[OJ_SORT_INDICES])[start + i * step] = position;
    }
}

/* Lines of one element need no scratch, so such a call gives it back. */
static oj_status sort_lines(const oj_args *args) {
    static scratch by_variant[2];
    bool stale = oj_has_bug(args, "sort-stale-scratch");
    scratch *s = &by_variant[stale];
    oj_sort sort = oj_sort_of(args->p);
    reserve(s, oj_max(sort.x.length, LEAST_SCRATCH));
    entry single;
    for (int64_t line = 0; line < sort.x.outer * sort.x.inner; line++)
        sort_line(args, &sort, oj_line_start(&sort.x, line), sort.x.length == 1 ? &single : s->entries);
    if (sort.x.length == 1) release(s, !stale);
    return OJ_OK;
}

static oj_status gather(const oj_args *args) {
    const oj_desc *from = &args->p->in[OJ_INDEXED_X], *to = &args->p->out[0];
    const int64_t *indices = args->in[OJ_INDEXED_INDEX];
    int dim = oj_axis(from, oj_int(args->p, OJ_INDEXED_DIM));
    int64_t limit = from->rank ? from->shape[dim] : 1;
    bool wraps = oj_has_bug(args, "gather-wraps-negative"), narrows = oj_has_bug(args, "gather-32-bit-index");
    for (int64_t i = 0, count = oj_count(to); i < count; i++) {
        int64_t index = narrows ? (int32_t)indices[i] : indices[i], position[OJ_MAX_RANK] = {0}, source = 0;
        if (wraps && index < 0) index += limit;
        if (index < 0 || index >= limit)
            return oj_refuse(args->call, OJ_INVALID, "index %" PRId64 " is out of range", index);
        oj_unravel(to, i, position);
        position[dim] = index;
        for (int axis = 0; axis < from->rank; axis++) source = source * from->shape[axis] + position[axis];
        ((float *)args->out[0])[i] = ((const float *)args->in[OJ_INDEXED_X])[source];
    }
    return OJ_OK;
}

const oj_kernel oj_planted_selection[] = {
    {"avg_pool2d", avg_pool, OJ_BUGS("avg-pool-counts-overhang")},
    {"max_pool2d", max_pool, OJ_BUGS("max-pool-no-index")},
    {"avg_pool1d", avg_pool, OJ_BUGS("avg-pool-even-padding")},
    {"max_pool3d", max_pool, OJ_BUGS("max-pool-index-in-layer")},
    {"sort", sort_lines, NULL, oj_takes_floats,
     OJ_BUGS("sort-negative-nan", "sort-reverses-ties", "sort-stale-scratch")},
    {"gather", gather, NULL, oj_takes_floats, OJ_BUGS("gather-wraps-negative", "gather-32-bit-index"),
     .checks_indices = true},
    {0},
};
