/* reference/pool.c. A thread takes a window, or for the gradient, the windows that hold an element. Without
 * indices, ties connect the gradients of a whole plane, which are left to the host. */
#include "engine/calls.cuh"
#include "engine/groups.cuh"

extern "C" {
#include "reference/pool_rules.h"
}

namespace {

constexpr int Y = OJ_POOL_Y, INDICES = OJ_POOL_INDICES, GRAD_X = OJ_GRAD(OJ_POOL_X);

/* Of the elements in a window, and of the windows that hold an element. */
constexpr double MOST_IN_A_THREAD = 1 << 18;

using span = oj_span_of_window;

/* The windows from `begin` on and below `end` are all that may hold a position. */
struct range {
    int64_t begin, end;
};

struct axis {
    oj_divisor size, windows;
    const span *spans;    /* by window */
    const range *holders; /* by position */
};

struct pooling {
    oj_rounding how;
    oj_balls x, upstream;
    axis layers, rows, columns;
    oj_divisor area, count; /* elements in a plane of x, and of y */

    /* Calls `[&](int64_t e) { ... }` for each position in the plane of element i of y, and returns what a
     * mean divides by. */
    template <class F> __device__ double each_element(int64_t i, F visit) const {
        const int64_t row = columns.windows.quotient(i), layer = rows.windows.quotient(row);
        const span a = layers.spans[layers.windows.rest(layer)],
                   b = rows.spans[row - layer * rows.windows.by],
                   c = columns.spans[i - row * columns.windows.by];
        for (int64_t l = a.begin; l < a.end; l += a.step)
            for (int64_t r = b.begin; r < b.end; r += b.step)
#pragma unroll 1
                for (int64_t k = c.begin; k < c.end; k += c.step)
                    visit((l * rows.size.by + r) * columns.size.by + k);
        return (double)a.terms * (double)b.terms * (double)c.terms;
    }

    /* Calls `[&](int64_t o, double terms) { ... }` for each element of y whose window spans element i of x.
     */
    template <class F> __device__ void each_window(int64_t i, F visit) const {
        const int64_t row = columns.size.quotient(i), layer = rows.size.quotient(row),
                      plane = layers.size.quotient(layer);
        const range a = layers.holders[layer - plane * layers.size.by],
                    b = rows.holders[row - layer * rows.size.by],
                    c = columns.holders[i - row * columns.size.by];
        for (int64_t l = a.begin; l < a.end; l++)
            for (int64_t r = b.begin; r < b.end; r++)
#pragma unroll 1
                for (int64_t k = c.begin; k < c.end; k++)
                    visit(plane * count.by + (l * rows.windows.by + r) * columns.windows.by + k,
                          (double)layers.spans[l].terms * (double)rows.spans[r].terms *
                              (double)columns.spans[k].terms);
    }

    __device__ oj_peak peak_of(int64_t i) const {
        const int64_t start = count.quotient(i) * area.by;
        oj_peak peak = {};
        each_element(i, [&](int64_t e) { oj_peak_add(&peak, oj_read(&x, start + e)); });
        return peak;
    }
};

/* The window's span, with its padding. Both of its ends rise with its number. */
__device__ range reach_of(const oj_pooling *pool, const oj_pooling_axis *a, int64_t window) {
    if (pool->adaptive) {
        const span s = oj_window_along(pool, a, window);
        return {s.begin, s.end};
    }
    const int64_t start = window * a->stride - a->padding;
    return {start, start + (a->kernel - 1) * a->dilation + 1};
}

axis axis_of(const oj_pooling pool, const oj_pooling_axis a, oj_scratch &scratch) {
    span *spans = scratch.room<span>(a.windows);
    range *holders = scratch.room<range>(a.size);
    oj_each<64>(oj_max(a.size, a.windows), [=] __device__(int64_t k) {
        if (k < a.windows) spans[k] = oj_window_along(&pool, &a, k);
        if (k >= a.size) return;
        int64_t passed[2];
#pragma unroll 1
        for (int by_start = 0; by_start < 2; by_start++) {
            int64_t low = 0, high = a.windows;
            while (low < high) {
                const int64_t middle = (low + high) / 2;
                const range reach = reach_of(&pool, &a, middle);
                if ((by_start ? reach.begin : reach.end) <= k)
                    low = middle + 1;
                else
                    high = middle;
            }
            passed[by_start] = low;
        }
        holders[k] = {passed[0], passed[1]};
    });
    return {a.size, a.windows, spans, holders};
}

void put_means(oj_ref *ref, const pooling p) {
    oj_put_all<128>(ref, Y, [=] __device__(int64_t i) {
        const int64_t start = p.count.quotient(i) * p.area.by;
        oj_sum sum = {};
        int64_t count = 0;
        const double terms = p.each_element(i, [&](int64_t e) {
            oj_sum_add(&p.how, &sum, oj_get(&p.how, &p.x, start + e));
            count++;
        });
        return oj_mean_of_window(&p.how, &sum, count, terms);
    });
}

/* The backend's choice among each window's maxima. If that is none of them, the first. */
const int64_t *choose(oj_ref *ref, const pooling p, const oj_array got, oj_scratch &scratch) {
    const int64_t count = oj_count(&ref->p->out[Y]);
    int64_t *chosen = scratch.room<int64_t>(count);
    oj_each(count, [=] __device__(int64_t i) {
        const int64_t start = p.count.quotient(i) * p.area.by, named = oj_int_at(&got, i);
        const oj_peak peak = p.peak_of(i);
        int64_t choice = -1;
        p.each_element(i, [&](int64_t e) {
            if ((choice < 0 || e == named) && oj_contends(&peak, oj_read(&p.x, start + e))) choice = e;
        });
        chosen[i] = choice;
    });
    return chosen;
}

/* Of the means, without `chosen`. */
void put_gradient(oj_ref *ref, const pooling p, const int64_t *chosen) {
    oj_put_all<128>(ref, GRAD_X, [=] __device__(int64_t i) {
        if (chosen && isnan(oj_value_at(&p.x, i))) return oj_unspecified();
        const int64_t e = p.area.rest(i);
        oj_sum sum = {};
        p.each_window(i, [&](int64_t o, double terms) {
            if (chosen && chosen[o] != e) return;
            const oj_ball g = oj_get(&p.how, &p.upstream, o);
            oj_sum_add(&p.how, &sum, chosen ? g : oj_share_of_window(&p.how, g, terms));
        });
        return oj_sum_total(&p.how, &sum);
    });
}

bool suits(const oj_pooling &pool) {
    double holders = 1, bytes = 0;
    for (const oj_pooling_axis &a : {pool.layers, pool.rows, pool.columns}) {
        holders *=
            pool.adaptive ? (double)a.windows / a.size + 2 : fmin((double)a.kernel * a.dilation, a.windows);
        bytes += (double)a.windows * sizeof(span) + (double)a.size * sizeof(range);
    }
    return pool.planes > 0 && oj_pooling_area(&pool) > 0 && bytes <= oj_gpu_now()->budget / 2 &&
           fmax(holders, (double)oj_largest_window(&pool)) <= MOST_IN_A_THREAD;
}

void pool(oj_ref *ref) {
    const oj_pooling pool = oj_pooling_of(ref->p);
    if (!suits(pool)) return;
    oj_scratch scratch;
    const pooling p = {*ref->how,
                       ref->in[OJ_POOL_X],
                       oj_wants(ref, GRAD_X) ? ref->upstream[0] : oj_balls{},
                       axis_of(pool, pool.layers, scratch),
                       axis_of(pool, pool.rows, scratch),
                       axis_of(pool, pool.columns, scratch),
                       oj_pooling_area(&pool),
                       oj_pooling_windows(&pool)};
    if (!pool.takes_max) {
        put_means(ref, p);
        put_gradient(ref, p, nullptr);
        return;
    }
    oj_put_all(ref, Y, [=] __device__(int64_t i) {
        const oj_peak peak = p.peak_of(i);
        return oj_peak_value(&peak);
    });
    const bool fits = (double)oj_count(&ref->p->out[Y]) * sizeof(int64_t) <= oj_gpu_now()->budget / 2;
    if (!(ref->wanted & ~OJ_BIT(Y)) || !ref->got || !ref->got[INDICES].data || !fits) return;
    const int64_t *chosen = choose(ref, p, ref->got[INDICES], scratch);
    oj_put_all(ref, INDICES, [=] __device__(int64_t i) { return oj_exact((double)chosen[i]); });
    put_gradient(ref, p, chosen);
}

} // namespace

extern "C" const oj_engine_reference oj_engine_pool[] = {
    OJ_POOL_ROWS("max_pool", pool),
    OJ_POOL_ROWS("avg_pool", pool),
    OJ_POOL_ROWS("adaptive_avg_pool", pool),
    OJ_POOL_ROWS("adaptive_max_pool", pool),
    {},
};
