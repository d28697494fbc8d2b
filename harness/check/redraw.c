#include "harness/check/redraw.h"

#include "base/parallel.h"
#include "base/random.h"

/* For a tensor of zeros, such as a new bias, which has no scale of its own. */
static const double SCALE_OF_ZEROS = 0.1;

static const double HIGHEST_HIDDEN = -9984; /* -1e4 in bf16 */

/* A shorter row is sorted by chance too often. */
enum { SHORTEST_SORTED = 6, WORK_PER_ELEMENT = 20 };

/* The elements along one axis. */
typedef struct line {
    int64_t first, step, length;
} line;

static line line_of(const oj_desc *desc, int axis, int64_t number) {
    int64_t step = oj_span(desc, axis + 1, desc->rank), length = desc->shape[axis];
    return (line){number / step * step * length + number % step, step, length};
}

static double square(double value) {
    return value * value;
}

/* Whether term(element) sums to 1 along each line that is not all zeros. */
static bool sums_to_one(const oj_array *array, int axis, double (*term)(double)) {
    double slack = fmax(4 * oj_ulp(array->desc.dtype, 1), 1e-5);
    for (int64_t number = 0; number < oj_count(&array->desc) / array->desc.shape[axis]; number++) {
        line l = line_of(&array->desc, axis, number);
        double total = 0;
        for (int64_t k = 0; k < l.length; k++) total += term(oj_at(array, l.first + k * l.step));
        if (total != 0 && fabs(total - 1) > slack) return false;
    }
    return true;
}

static bool is_normalized(const oj_array *array, int axis, const oj_redraw *plan) {
    if (array->desc.shape[axis] < 2 || (plan->low == 0 && plan->high == 0)) return false;
    if (plan->high <= 0 && sums_to_one(array, axis, exp)) return true;
    return sums_to_one(array, axis, square) || (plan->low >= 0 && sums_to_one(array, axis, fabs));
}

static bool has_sorted_rows(const oj_array *array) {
    int64_t length = array->desc.shape[array->desc.rank - 1];
    bool rises = length >= SHORTEST_SORTED, falls = rises, moves = false;
    for (int64_t i = 1; i < oj_count(&array->desc) && (rises || falls); i++) {
        double step = i % length ? oj_at(array, i) - oj_at(array, i - 1) : 0;
        rises &= step >= 0;
        falls &= step <= 0;
        moves |= step != 0;
    }
    return moves && (rises || falls);
}

static bool is_whole(double value, const oj_redraw *plan) {
    (void)plan;
    return value == trunc(value);
}

static bool is_an_end(double value, const oj_redraw *plan) {
    return value == plan->low || value == plan->high;
}

/* As where -1e9 stands for -inf among the logits. */
static bool is_hidden_or_far_smaller(double value, const oj_redraw *plan) {
    return value == plan->low || fabs(value) < -plan->low / 100;
}

static bool is_power_of_two(double value, const oj_redraw *plan) {
    (void)plan;
    return oj_double_bits(value) << 12 == 0;
}

static bool all(const oj_array *array, bool (*holds)(double, const oj_redraw *), const oj_redraw *plan) {
    for (int64_t i = 0, count = oj_count(&array->desc); i < count; i++)
        if (!holds(oj_at(array, i), plan)) return false;
    return true;
}

/* False where an element is not finite. */
static bool measure(const oj_array *array, oj_redraw *plan) {
    int64_t count = oj_count(&array->desc);
    double low = INFINITY, high = -INFINITY, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = oj_at(array, i);
        if (!isfinite(value)) return false;
        low = value < low ? value : low;
        high = value > high ? value : high;
        squares += value * value;
    }
    double largest = fmax(-low, high);
    plan->low = low;
    plan->high = high;
    plan->scale = largest == 0 ? SCALE_OF_ZEROS : isnormal(squares) ? sqrt(squares / (double)count) : largest;
    return true;
}

oj_redraw oj_plan_redraw(const oj_array *array) {
    oj_redraw plan = {OJ_STAYS};
    int64_t count = array->data && oj_is_floating(array->desc.dtype) ? oj_count(&array->desc) : 0;
    if (!count || !measure(array, &plan)) return plan;
    if (count > 2 && (plan.low == 0) != (plan.high == 0) && all(array, is_an_end, &plan)) return plan;
    if (plan.low <= HIGHEST_HIDDEN && plan.low < plan.high && all(array, is_hidden_or_far_smaller, &plan))
        return plan;
    plan.kind = OJ_ROTATED;
    for (plan.axis = array->desc.rank - 1; plan.axis >= 0; plan.axis--)
        if (is_normalized(array, plan.axis, &plan)) return plan;
    plan.axis = array->desc.rank - 1;
    plan.is_whole = count > 2 && plan.low < plan.high && all(array, is_whole, &plan);
    if (plan.low == plan.high)
        plan.kind = OJ_SCATTERED;
    else if (count <= 2 || !all(array, is_power_of_two, &plan))
        plan.kind = has_sorted_rows(array) ? OJ_ORDERED : OJ_MAPPED;
    return plan;
}

/* Triangular or symmetric, in its last two axes. */
static bool has_diagonal(const oj_array *array) {
    int rank = array->desc.rank;
    int64_t n = rank < 2 ? 0 : array->desc.shape[rank - 1];
    bool upper = n > 1 && array->desc.shape[rank - 2] == n, lower = upper, symmetric = upper;
    for (int64_t i = 0; i < oj_count(&array->desc) && (upper || lower || symmetric); i++) {
        int64_t below = i / n % n - i % n;
        double value = oj_at(array, i);
        upper &= below <= 0 || value == 0;
        lower &= below >= 0 || value == 0;
        symmetric &= value == oj_at(array, i - below * (n - 1));
    }
    return upper || lower || symmetric;
}

bool oj_rows_belong_together(const oj_array *array) {
    oj_redraw plan = oj_plan_redraw(array);
    if (plan.kind == OJ_STAYS || plan.kind == OJ_SCATTERED) return false;
    return (plan.kind == OJ_ROTATED && plan.axis == 0) || has_diagonal(array);
}

bool oj_redraw_adds_sign(const oj_redraw *plan) {
    return plan->kind != OJ_STAYS && plan->kind != OJ_ROTATED && !(plan->low < 0 && plan->high > 0);
}

typedef struct job {
    const oj_array *old;
    const oj_redraw *plan;
    uint64_t key;
    oj_array out;
    double from, to;
} job;

static void draw_range(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const job *j = context;
    const oj_redraw *plan = j->plan;
    for (int64_t i = begin; i < end; i++) {
        double old = oj_at(j->old, i);
        uint64_t counter = plan->kind == OJ_SCATTERED ? (uint64_t)i : oj_random(0, oj_double_bits(old));
        double share = oj_random_unit(oj_random(j->key, counter));
        if (plan->kind == OJ_ORDERED) {
            share = (old / 2 - plan->low / 2) / (plan->high / 2 - plan->low / 2);
            share *= (1 + share) / 2;
        }
        double value = plan->kind == OJ_MAPPED && old == 0 ? old : j->from * (1 - share) + j->to * share;
        oj_store(j->out.data, j->out.desc.dtype, i, plan->is_whole ? round(value) : value);
    }
}

/* Each element that is not 0 takes the place of the next such one. */
static void rotate_lines(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const job *j = context;
    for (int64_t number = begin; number < end; number++) {
        line l = line_of(&j->out.desc, j->plan->axis, number);
        double carried = 0;
        for (int64_t k = l.length - 1; k >= 0 && carried == 0; k--)
            carried = oj_at(j->old, l.first + k * l.step);
        for (int64_t k = 0; k < l.length; k++) {
            double old = oj_at(j->old, l.first + k * l.step);
            oj_store(j->out.data, j->out.desc.dtype, l.first + k * l.step, old == 0 ? old : carried);
            carried = old == 0 ? carried : old;
        }
    }
}

oj_array oj_redrawn(oj_arena *arena, const oj_array *array, const oj_redraw *plan, uint64_t key) {
    if (plan->kind == OJ_STAYS) return *array;
    job j = {array, plan, key, oj_array_new(arena, &array->desc), plan->low, plan->high};
    if (plan->is_signed) {
        j.to = fmin(sqrt(3) * plan->scale, oj_dtypes[array->desc.dtype].highest);
        j.from = -j.to;
    } else if (plan->kind == OJ_SCATTERED) {
        j.to = plan->low == 0 ? plan->scale : plan->low;
        j.from = j.to / 2;
    }
    int64_t count = oj_count(&array->desc);
    double work = (double)count * WORK_PER_ELEMENT;
    if (plan->kind == OJ_ROTATED)
        oj_parallel_for(count / array->desc.shape[plan->axis], work, rotate_lines, &j);
    else
        oj_parallel_for(count, work, draw_range, &j);
    return j.out;
}
