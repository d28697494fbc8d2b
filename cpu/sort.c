/* Lines are sorted as integer keys with their positions, stably: a few keys by counting, for each, those
 * that come before it, a vector at a time; more by radix. topk sorts only candidates. Whenever they fill
 * their buffer it keeps the best k, and from then on skips each vector that has nothing to beat the k-th. */
#include "ops/sort.h"
#include "cpu/family.h"

#include <assert.h>

enum { DIGIT_BITS = 8, DIGIT_VALUES = 1 << DIGIT_BITS, DIGITS = OJ_REAL_BITS / DIGIT_BITS };
enum { MOST_COUNTED = 16 * V_LANES, LEAST_CANDIDATES = 32 };

#define LAST_KEY OJ_BY_TYPE(INT32_MAX, INT64_MAX)

typedef struct list {
    real_bits *keys;
    int32_t *positions;
} list;

/* What one thread works in. */
typedef struct sorter {
    list entries, spare;
    int64_t capacity; /* the lists have room for two vectors more */
    real *line;       /* a contiguous copy, for an axis that is not the last */
    bool integers;    /* the lines' words are i64, and their own keys */
} sorter;

/* Integers in the order of the values. Both zeros get one key, and so do all NaNs. */
OJ_INLINE vmask keys_of(const sorter *s, vreal values, bool descending) {
    if (s->integers) return (vmask)values ^ -(real_bits)descending;
    vmask bits = (vmask)values, negative = bits < 0, nan = v_is_nan(values);
    vmask keys = ((bits & LAST_KEY) ^ negative) - negative;
    return ((keys & ~nan) | (nan & LAST_KEY)) ^ -(real_bits)descending;
}

OJ_INLINE vmask load_keys(const real_bits *from) {
    vmask keys;
    memcpy(&keys, from, sizeof keys);
    return keys;
}

static void sort_by_counting(list to, list from, int64_t count) {
    memset(from.keys + count, 0, V_BYTES);
    for (int64_t i = 0; i < count; i += V_LANES) {
        const int64_t end = oj_min(i + V_LANES, count);
        vmask own = load_keys(from.keys + i), ranks = (vmask){0} + (real_bits)i;
        for (int64_t k = 0; k < i; k++) ranks += from.keys[k] > own;
        for (int64_t k = i; k < end; k++)
            ranks -= (from.keys[k] < own) | ((from.keys[k] == own) & ~v_first(k - i + 1));
        for (int64_t k = end; k < count; k++) ranks -= from.keys[k] < own;
        for (int64_t k = i; k < end; k++) {
            to.keys[ranks[k - i]] = from.keys[k];
            to.positions[ranks[k - i]] = from.positions[k];
        }
    }
}

static void swap_lists(sorter *s) {
    list sorted = s->spare;
    s->spare = s->entries;
    s->entries = sorted;
}

OJ_INLINE unsigned digit_of(real_bits key, int digit) {
    return (unsigned)((key ^ ~LAST_KEY) >> digit * DIGIT_BITS) % DIGIT_VALUES;
}

static void sort_by_radix(sorter *s, int64_t count) {
    int32_t starts[DIGITS][DIGIT_VALUES] = {{0}};
    for (int64_t i = 0; i < count; i++) {
        const real_bits key = s->entries.keys[i];
#pragma GCC unroll 8
        for (int digit = 0; digit < DIGITS; digit++) starts[digit][digit_of(key, digit)]++;
    }
    for (int digit = 0; digit < DIGITS; digit++) {
        const list from = s->entries, to = s->spare;
        int32_t *next = starts[digit];
        if (next[digit_of(from.keys[0], digit)] == count) continue;
        for (int32_t value = 0, before = 0; value < DIGIT_VALUES; value++) {
            before += next[value];
            next[value] = before - next[value];
        }
        for (int64_t i = 0; i < count; i++) {
            const real_bits key = from.keys[i];
            const int32_t place = next[digit_of(key, digit)]++;
            to.keys[place] = key;
            to.positions[place] = from.positions[i];
        }
        swap_lists(s);
    }
}

static void OJ_TYPED(sort_entries)(sorter *s, int64_t count) {
    if (count > MOST_COUNTED) {
        sort_by_radix(s, count);
    } else {
        sort_by_counting(s->spare, s->entries, count);
        swap_lists(s);
    }
}

/* Leaves the line's first k elements at the start of `entries`. */
static void OJ_TYPED(sort_line)(sorter *s, const real *line, int64_t length, int64_t k, bool descending) {
    int64_t i = 0;
    for (; i < s->capacity; i += V_LANES) {
        vmask keys = keys_of(s, v_load_part(line + i, length - i), descending);
        memcpy(s->entries.keys + i, &keys, sizeof keys);
        vi_store(s->entries.positions + i, vi_iota() + (int32_t)i);
    }
    OJ_TYPED(sort_entries)(s, oj_min(i, length));
    while (i < length) {
        const real_bits threshold = s->entries.keys[k - 1];
        int64_t count = k;
        for (; i < length && count < s->capacity; i += V_LANES) {
            vmask keys = keys_of(s, v_load_part(line + i, length - i), descending);
            unsigned lanes = v_mask_bits(keys < threshold);
            if (length - i < V_LANES) lanes &= (1U << (length - i)) - 1;
            for (; lanes; lanes &= lanes - 1, count++) {
                s->entries.keys[count] = keys[__builtin_ctz(lanes)];
                s->entries.positions[count] = (int32_t)i + __builtin_ctz(lanes);
            }
        }
        OJ_TYPED(sort_entries)(s, count);
    }
}

static list carve_list(int64_t capacity, void *workspace, size_t *cursor) {
    size_t room = (size_t)(capacity + 2 * V_LANES);
    list carved = {.keys = oj_carve(workspace, cursor, room * sizeof(real_bits))};
    carved.positions = oj_carve(workspace, cursor, room * sizeof(int32_t));
    return carved;
}

static sorter carve_sorter(const oj_sort *sort, void *workspace, size_t *cursor) {
    int64_t k = sort->y.length, candidates = oj_max(LEAST_CANDIDATES, (k > MOST_COUNTED / 2 ? 4 : 2) * k);
    sorter s = {.capacity = oj_min(sort->x.length, candidates)};
    s.entries = carve_list(s.capacity, workspace, cursor);
    s.spare = carve_list(s.capacity, workspace, cursor);
    s.line = oj_carve(workspace, cursor, sort->x.inner > 1 ? (size_t)sort->x.length * sizeof(real) : 0);
    return s;
}

static void OJ_TYPED(sort_lines)(const oj_args *args, const oj_sort *sort, sorter s, int64_t begin,
                                 int64_t end) {
    const int64_t length = sort->x.length, k = sort->y.length, inner = sort->x.inner;
    for (int64_t number = begin; number < end; number++) {
        const real *line = (const real *)args->in[OJ_SORT_X] + oj_line_start(&sort->x, number);
        if (inner > 1) {
            for (int64_t i = 0; i < length; i++) s.line[i] = line[i * inner];
            line = s.line;
        }
        OJ_TYPED(sort_line)(&s, line, length, k, sort->descending);
        const int64_t start = oj_line_start(&sort->y, number);
        real *y = (real *)args->out[OJ_SORT_Y] + start;
        int64_t *indices = (int64_t *)args->out[OJ_SORT_INDICES] + start;
        for (int64_t rank = 0; rank < k; rank++) {
            y[rank * inner] = line[s.entries.positions[rank]];
            indices[rank * inner] = s.entries.positions[rank];
        }
    }
}

/* The lines are dealt out in parts, each with a sorter of its own. */
static int64_t count_parts(const oj_problem *p, const oj_sort *sort) {
    return oj_min(sort->x.outer * sort->x.inner, oj_cpu_threads_for(2 * oj_flops(p)));
}

static size_t sorter_bytes(const oj_sort *sort) {
    size_t bytes = 0;
    carve_sorter(sort, NULL, &bytes);
    return bytes;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    const oj_sort sort = oj_sort_of(args->p);
    const int64_t lines = sort.x.outer * sort.x.inner, parts = count_parts(args->p, &sort);
    assert(args->workspace);
    OJ_PARALLEL_FOR(parts * OJ_WORK_PER_THREAD)
    for (int64_t part = 0; part < parts; part++) {
        size_t cursor = (size_t)part * sorter_bytes(&sort);
        sorter s = carve_sorter(&sort, args->workspace, &cursor);
        s.integers = args->dtype == OJ_I64;
        OJ_TYPED(sort_lines)(args, &sort, s, lines * part / parts, lines * (part + 1) / parts);
    }
    return OJ_OK;
}

/* A task is up to RUN neighbouring lines, so that it reads and writes whole cache lines. */
static oj_status OJ_TYPED(backward)(const oj_args *args) {
    enum { RUN = 64 };
    const oj_sort sort = oj_sort_of(args->p);
    const int64_t length = sort.x.length, k = sort.y.length, inner = sort.x.inner,
                  runs = oj_ceil_div(inner, RUN);
    OJ_PARALLEL_FOR(sort.x.outer * inner * (length + 4 * k))
    for (int64_t task = 0; task < sort.x.outer * runs; task++) {
        const int64_t outer = task / runs, first = task % runs * RUN, count = oj_min(RUN, inner - first);
        real *grad_x = (real *)args->grad[OJ_SORT_X] + outer * length * inner + first;
        const real *grad_y = (const real *)args->grad_y + outer * k * inner + first;
        const int64_t *indices = (const int64_t *)args->out[OJ_SORT_INDICES] + outer * k * inner + first;
        if (k < length && runs == 1) memset(grad_x, 0, (size_t)(length * inner) * sizeof(real));
        for (int64_t i = 0; k < length && runs > 1 && i < length; i++)
            memset(grad_x + i * inner, 0, (size_t)count * sizeof(real));
        for (int64_t row = 0; row < k * inner; row += inner)
            for (int64_t i = 0; i < count; i++) grad_x[indices[row + i] * inner + i] = grad_y[row + i];
    }
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    const oj_sort sort = oj_sort_of(args->p);
    if (sort.x.length > INT32_MAX / 2)
        return oj_refuse(args->call, OJ_DECLINED, "sorts no line beyond 2^30 elements");
    if (args->call->phase == OJ_FORWARD)
        support->workspace_bytes = (size_t)count_parts(args->p, &sort) * sorter_bytes(&sort);
    return OJ_OK;
}

OJ_CPU_KERNELS(sort) = {{"sort", OJ_TYPED(forward), OJ_TYPED(backward), plan, .integers = OJ_TYPED(forward)},
                        {"topk", OJ_TYPED(forward), OJ_TYPED(backward), plan, .integers = OJ_TYPED(forward)},
                        {0}};
