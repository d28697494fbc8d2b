/* gather and scatter_add, each the other's gradient, and embedding. A task owns whole lines along `dim`,
 * or whole rows of the table, so sums need no atomics and have one order. Integers are moved as the
 * f64 words that hold them. */
#include "ops/index.h"
#include "cpu/family.h"
#include "cpu/half.h"
#include "cpu/stream.h"

#include <stdatomic.h>

enum { RUN = 64, PIECE = 16384 };

/* A task goes along `dim` for up to RUN neighbours on the last axis, which share cache lines. */
typedef struct tasks {
    oj_index_walk walk;
    oj_index_axis along, across;
    int64_t runs, count;
    uint64_t limit; /* of an index */
} tasks;

typedef struct task {
    int64_t index, x, src; /* offsets */
    int64_t width;
} task;

static tasks tasks_of(const oj_problem *p) {
    tasks t = {.walk = oj_index_walk_of(p), .across = {.size = 1}};
    t.limit = (uint64_t)p->op->index_range(p, OJ_INDEXED_INDEX).limit;
    t.along = t.walk.axes[t.walk.along];
    t.walk.axes[t.walk.along].size = 1;
    if (t.walk.along < t.walk.rank - 1) t.across = t.walk.axes[--t.walk.rank];
    t.runs = oj_ceil_div(t.across.size, RUN);
    t.count = t.along.size > 0 ? t.runs : 0;
    for (int axis = 0; axis < t.walk.rank; axis++) t.count *= t.walk.axes[axis].size;
    return t;
}

static void advance(task *at, const oj_index_axis *axis, int64_t steps) {
    at->index += steps * axis->index;
    at->x += steps * axis->x;
    at->src += steps * axis->src;
}

static task task_at(const tasks *t, int64_t number) {
    int64_t first = number % t->runs * RUN;
    task at = {.width = oj_min(RUN, t->across.size - first)};
    advance(&at, &t->across, first);
    number /= t->runs;
    for (int axis = t->walk.rank - 1; axis >= 0; axis--) {
        if (axis == t->walk.along) continue;
        advance(&at, &t->walk.axes[axis], number % t->walk.axes[axis].size);
        number /= t->walk.axes[axis].size;
    }
    return at;
}

/* Indices are checked where they are used, since a pass of its own would add half to the memory traffic.
 * A bad one is noted and taken as 0. */
OJ_INLINE int64_t checked(int64_t index, uint64_t limit, bool *valid) {
    if (__builtin_expect((uint64_t)index < limit, 1)) return index;
    *valid = false;
    return 0;
}

static oj_status refuse_indices(const oj_args *args) {
    oj_array values = {args->p->in[OJ_INDEXED_INDEX], (void *)args->in[OJ_INDEXED_INDEX]};
    values.desc.dtype = OJ_I64;
    oj_error error;
    if (oj_check_indices(args->p, OJ_INDEXED_INDEX, &values, &error)) return OJ_OK;
    return oj_refuse(args->call, OJ_INVALID, "%s", error.text);
}

/* to[i] = from[index[i] * scale + i * step]. False, with nothing written, if an index is bad. */
OJ_INLINE bool gather_run(real *to, const real *from, const int64_t *index, int64_t count, uint64_t limit,
                          int64_t scale, int64_t step) {
    uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int64_t i = 0; i < count; i++) signs |= (uint64_t)index[i] | (limit - 1 - (uint64_t)index[i]);
    if (signs >> 63) return false;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) to[i] = from[index[i] * scale + i * step];
    return true;
}

static bool OJ_TYPED(gather_task)(const tasks *t, task at, real *to, const real *x, const int64_t *index,
                                  int64_t begin, int64_t end) {
    const oj_index_axis along = t->along, across = t->across;
    bool valid = true;
    to += at.src;
    x += at.x;
    index += at.index;
    if (across.size == 1 && along.src == 1 && along.x == 1) {
        for (int64_t k = begin; k < end; k += RUN)
            valid &= gather_run(to + k, x, index + k, oj_min(RUN, end - k), t->limit, 1, 0);
    } else if (across.src == 1 && across.x == 1) {
        for (int64_t k = begin; k < end; k++)
            valid &=
                gather_run(to + k * along.src, x, index + k * along.index, at.width, t->limit, along.x, 1);
    } else {
        for (int64_t k = begin; k < end; k++)
            for (int64_t i = 0; i < at.width; i++)
                to[k * along.src + i * across.src] =
                    x[checked(index[k * along.index + i], t->limit, &valid) * along.x + i * across.x];
    }
    return valid;
}

/* Reading needs no owner, so long lines are cut into pieces. */
static oj_status OJ_TYPED(gather)(const oj_args *args, real *to, const real *x) {
    const tasks t = tasks_of(args->p);
    const int64_t pieces = oj_ceil_div(t.along.size, PIECE);
    atomic_bool bad = false;
    OJ_PARALLEL_FOR(5 * oj_count(&args->p->in[OJ_INDEXED_INDEX]))
    for (int64_t i = 0; i < t.count * pieces; i++) {
        int64_t begin = i % pieces * PIECE, end = oj_min(begin + PIECE, t.along.size);
        if (!OJ_TYPED(gather_task)(&t, task_at(&t, i / pieces), to, x, args->in[OJ_INDEXED_INDEX], begin,
                                   end))
            bad = true;
    }
    return bad ? refuse_indices(args) : OJ_OK;
}

static bool OJ_TYPED(scatter_task)(const tasks *t, task at, real *sums, const real *src,
                                   const int64_t *index) {
    const oj_index_axis along = t->along, across = t->across;
    const uint64_t limit = t->limit;
    bool valid = true;
    sums += at.x;
    src += at.src;
    index += at.index;
    if (across.size == 1) {
        for (int64_t k = 0; k < along.size; k++)
            sums[checked(index[k], limit, &valid) * along.x] += src[k * along.src];
        return valid;
    }
    for (int64_t k = 0; k < along.size; k++, index += along.index, src += along.src)
        for (int64_t i = 0; i < at.width; i++)
            sums[checked(index[i], limit, &valid) * along.x + i * across.x] += src[i * across.src];
    return valid;
}

static bool scatter_integers(const tasks *t, task at, uint64_t *sums, const uint64_t *src,
                             const int64_t *index) {
    bool valid = true;
    for (int64_t k = 0; k < t->along.size;
         k++, advance(&at, &(oj_index_axis){0, t->along.index, 0, t->along.src}, 1))
        for (int64_t i = 0; i < at.width; i++)
            sums[at.x + checked(index[at.index + i], t->limit, &valid) * t->along.x + i * t->across.x] +=
                src[at.src + i * t->across.src];
    return valid;
}

static void start_with(real *to, const real *from, int64_t offset, int64_t count) {
    if (from)
        memcpy(to + offset, from + offset, (size_t)count * sizeof(real));
    else
        memset(to + offset, 0, (size_t)count * sizeof(real));
}

/* Fills a tensor that has the shape of an input with a copy, or with zeros if `from` is null. */
static void initialize(const oj_args *args, int input, real *to, const real *from) {
    const int64_t count = oj_count(&args->p->in[input]);
    OJ_PARALLEL_FOR(2 * count)
    for (int64_t i = 0; i < count; i += PIECE) {
        if (from && oj_should_stream((size_t)count * sizeof(real))) {
            oj_stream_bytes((char *)(to + i), (const char *)(from + i),
                            (size_t)oj_min(PIECE, count - i) * sizeof(real));
            v_finish_streams();
        } else {
            start_with(to, from, i, oj_min(PIECE, count - i));
        }
    }
}

/* sums = start, or 0, plus src. Where the tasks are just the rows of x, each starts its own, in the cache. */
static oj_status OJ_TYPED(scatter)(const oj_args *args, real *sums, const real *start, const real *src) {
    const tasks t = tasks_of(args->p);
    const int64_t count = oj_count(&args->p->in[OJ_INDEXED_X]), length = (int64_t)t.limit;
    const int64_t *index = args->in[OJ_INDEXED_INDEX];
    const bool by_rows = t.along.x == 1 && t.count * length == count;
    atomic_bool bad = false;
    if (!by_rows) initialize(args, OJ_INDEXED_X, sums, start);
    OJ_PARALLEL_FOR(6 * oj_count(&args->p->in[OJ_INDEXED_INDEX]) + (by_rows ? 2 * count : 0))
    for (int64_t number = 0; number < t.count; number++) {
        const task at = task_at(&t, number);
        if (by_rows) start_with(sums, start, at.x, length);
        if (args->dtype == OJ_I64 ? !scatter_integers(&t, at, (uint64_t *)sums, (const uint64_t *)src, index)
                                  : !OJ_TYPED(scatter_task)(&t, at, sums, src, index))
            bad = true;
    }
    return bad ? refuse_indices(args) : OJ_OK;
}

static oj_status OJ_TYPED(gather_forward)(const oj_args *args) {
    return OJ_TYPED(gather)(args, args->out[0], args->in[OJ_INDEXED_X]);
}

static oj_status OJ_TYPED(gather_backward)(const oj_args *args) {
    return OJ_TYPED(scatter)(args, args->grad[OJ_INDEXED_X], NULL, args->grad_y);
}

static oj_status OJ_TYPED(scatter_forward)(const oj_args *args) {
    return OJ_TYPED(scatter)(args, args->out[0], args->in[OJ_INDEXED_X], args->in[OJ_INDEXED_SRC]);
}

static oj_status OJ_TYPED(scatter_backward)(const oj_args *args) {
    const oj_desc *in = args->p->in;
    if (args->wanted & OJ_BIT(OJ_INDEXED_X))
        initialize(args, OJ_INDEXED_X, args->grad[OJ_INDEXED_X], args->grad_y);
    if (!(args->wanted & OJ_BIT(OJ_INDEXED_SRC))) return OJ_OK;
    if (oj_count(&in[OJ_INDEXED_INDEX]) < oj_count(&in[OJ_INDEXED_SRC]))
        initialize(args, OJ_INDEXED_SRC, args->grad[OJ_INDEXED_SRC], NULL);
    return OJ_TYPED(gather)(args, args->grad[OJ_INDEXED_SRC], args->grad_y);
}

static oj_status OJ_TYPED(embedding_forward)(const oj_args *args) {
    const int64_t *index = args->in[OJ_EMBEDDING_INDEX], lookups = oj_count(&args->p->in[OJ_EMBEDDING_INDEX]);
    const size_t row_bytes =
        (size_t)args->p->in[OJ_EMBEDDING_WEIGHT].shape[1] * oj_dtypes[args->p->dtype].bytes;
    const char *table = args->in[OJ_EMBEDDING_WEIGHT];
    char *y = args->out[0];
    OJ_PARALLEL_FOR(2 * oj_count(&args->p->out[0]))
    for (int64_t i = 0; i < lookups; i++) memcpy(y + i * row_bytes, table + index[i] * row_bytes, row_bytes);
    return OJ_OK;
}

/* to += row i of the upstream gradient, which is in the storage type. */
static void add_upstream_row(const oj_args *args, real *to, int64_t i, int64_t width) {
#if OJ_REAL_BITS == 32
    if (oj_is_half(args->p->dtype)) {
        for (int64_t first = 0; first < width; first += RUN) {
            float wide[RUN];
            int64_t count = oj_min(RUN, width - first);
            oj_widen_halves(wide, (const uint16_t *)args->grad_y + i * width + first, args->p->dtype, count);
            for (int64_t k = 0; k < count; k++) to[first + k] += wide[k];
        }
        return;
    }
#endif
    const real *from = (const real *)args->grad_y + i * width;
    V_EACH_VECTOR(k, n, width, v_store_part(to + k, v_load_part(to + k, n) + v_load_part(from + k, n), n));
}

/* Each part of the table looks through all indices for its own. */
static oj_status OJ_TYPED(embedding_backward)(const oj_args *args) {
    const oj_problem *p = args->p;
    const int64_t *index = args->in[OJ_EMBEDDING_INDEX], lookups = oj_count(&p->in[OJ_EMBEDDING_INDEX]);
    const int64_t rows = p->in[OJ_EMBEDDING_WEIGHT].shape[0], width = p->in[OJ_EMBEDDING_WEIGHT].shape[1];
    const int64_t padding = oj_padding_row(p),
                  parts = oj_cpu_threads_for((double)((rows + 3 * lookups) * width));
    real *sums = args->grad[OJ_EMBEDDING_WEIGHT];
    OJ_PARALLEL_FOR(parts * OJ_WORK_PER_THREAD)
    for (int64_t part = 0; part < parts; part++) {
        const int64_t begin = rows * part / parts, end = rows * (part + 1) / parts;
        memset(sums + begin * width, 0, (size_t)((end - begin) * width) * sizeof(real));
        for (int64_t i = 0; i < lookups; i++)
            if (index[i] >= begin && index[i] < end && index[i] != padding)
                add_upstream_row(args, sums + index[i] * width, i, width);
    }
    return OJ_OK;
}

OJ_CPU_KERNELS(index) = {
    {"gather", OJ_TYPED(gather_forward), OJ_TYPED(gather_backward), .checks_indices = true,
     .integers = OJ_TYPED(gather_forward)},
    {"scatter_add", OJ_TYPED(scatter_forward), OJ_TYPED(scatter_backward), .checks_indices = true,
     .integers = OJ_TYPED(scatter_forward)},
    {"embedding", OJ_TYPED(embedding_forward), OJ_TYPED(embedding_backward), .staging = OJ_AS_STORED,
     .wide_grads = OJ_BIT(OJ_EMBEDDING_WEIGHT)},
    {0},
};
