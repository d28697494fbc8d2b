#include "harness/check/redraw.h"

#include "base/parallel.h"
#include "harness/check/redraw_rules.h"

/* For a tensor of zeros, such as a new bias, which has no scale of its own. */
static const double SCALE_OF_ZEROS = 0.1;

static const double HIGHEST_HIDDEN = -9984; /* -1e4 in bf16 */

/* A shorter row is sorted by chance too often. */
enum { SHORTEST_SORTED = 6, WORK_PER_ELEMENT = 20 };

/* The next functions take an array on the GPU between oj_gpu_enter and oj_gpu_leave. */

static bool all(const oj_array *array, oj_property property, const oj_redraw *plan) {
    const int64_t count =
        oj_count(&array->desc) / (property <= OJ_SIZES_SUM_TO_ONE ? array->desc.shape[plan->axis] : 1);
    if (array->on_gpu) return OJ_ENGINE(oj_engine_all_have)(array, plan, property, count);
    for (int64_t i = 0; i < count; i++)
        if (!oj_has_property(array, plan, property, i)) return false;
    return true;
}

static bool is_normalized(const oj_array *array, const oj_redraw *plan) {
    if (array->desc.shape[plan->axis] < 2 || (plan->low == 0 && plan->high == 0)) return false;
    if (plan->high <= 0 && all(array, OJ_EXPONENTIALS_SUM_TO_ONE, plan)) return true;
    return all(array, OJ_SQUARES_SUM_TO_ONE, plan) ||
           (plan->low >= 0 && all(array, OJ_SIZES_SUM_TO_ONE, plan));
}

/* Rows that both rise and fall are constant. */
static bool has_sorted_rows(const oj_array *array, const oj_redraw *plan) {
    return array->desc.shape[array->desc.rank - 1] >= SHORTEST_SORTED &&
           all(array, OJ_ROW_RISES, plan) != all(array, OJ_ROW_FALLS, plan);
}

/* False where an element is not finite. */
static bool measure(const oj_array *array, oj_redraw *plan) {
    const int64_t count = oj_count(&array->desc), part_count = oj_ceil_div(count, OJ_MEASURED_PART);
    oj_arena scratch = {0};
    oj_measures sum = {INFINITY, -INFINITY, 0},
                *parts = array->on_gpu ? OJ_NEW(&scratch, oj_measures, part_count) : NULL;
    if (parts) OJ_ENGINE(oj_engine_measure)(array, parts, part_count);
    for (int64_t part = 0; part < part_count; part++)
        oj_add_measures(&sum, parts ? parts[part] : oj_measure_part(array, part));
    oj_arena_free(&scratch);
    const double largest = fmax(-sum.low, sum.high);
    plan->low = sum.low;
    plan->high = sum.high;
    plan->scale = largest == 0            ? SCALE_OF_ZEROS
                  : isnormal(sum.squares) ? sqrt(sum.squares / (double)count)
                                          : largest;
    return isfinite(largest);
}

static oj_redraw plan_in_place(const oj_array *array) {
    oj_redraw plan = {OJ_STAYS};
    const int64_t count = oj_count(&array->desc);
    if (!measure(array, &plan)) return (oj_redraw){OJ_STAYS};
    if (count > 2 && (plan.low == 0) != (plan.high == 0) && all(array, OJ_IS_AN_END, &plan)) return plan;
    if (plan.low <= HIGHEST_HIDDEN && plan.low < plan.high && all(array, OJ_IS_HIDDEN_OR_FAR_SMALLER, &plan))
        return plan;
    plan.kind = OJ_ROTATED;
    for (plan.axis = array->desc.rank - 1; plan.axis >= 0; plan.axis--)
        if (is_normalized(array, &plan)) return plan;
    plan.axis = array->desc.rank - 1;
    plan.is_whole = count > 2 && plan.low < plan.high && all(array, OJ_IS_WHOLE, &plan);
    if (plan.low == plan.high)
        plan.kind = OJ_SCATTERED;
    else if (count <= 2 || !all(array, OJ_IS_POWER_OF_TWO, &plan))
        plan.kind = has_sorted_rows(array, &plan) ? OJ_ORDERED : OJ_MAPPED;
    return plan;
}

/* Triangular or symmetric, in its last two axes. */
static bool has_diagonal(const oj_array *array, const oj_redraw *plan) {
    const int rank = array->desc.rank;
    const int64_t n = rank < 2 ? 0 : array->desc.shape[rank - 1];
    return n > 1 && array->desc.shape[rank - 2] == n &&
           (all(array, OJ_IS_UPPER, plan) || all(array, OJ_IS_LOWER, plan) ||
            all(array, OJ_IS_SYMMETRIC, plan));
}

typedef struct study {
    oj_redraw plan;
    bool rows_belong_together;
} study;

static study study_in_place(const oj_array *array, bool of_rows) {
    const oj_redraw plan = plan_in_place(array);
    return (study){plan, of_rows && plan.kind != OJ_STAYS && plan.kind != OJ_SCATTERED &&
                             ((plan.kind == OJ_ROTATED && plan.axis == 0) || has_diagonal(array, &plan))};
}

/* An array that a lost GPU holds stays. Its next use reports the loss. */
static study study_of(oj_array array, bool of_rows) {
    study s = {{OJ_STAYS}};
    oj_error ignored;
    if (!array.data || !oj_is_floating(array.desc.dtype) || !oj_count(&array.desc)) return s;
    if (array.on_gpu && oj_gpu_enter(array.data, &ignored)) {
        const study there = study_in_place(&array, of_rows);
        if (oj_gpu_leave(&ignored)) return there;
    }
    oj_arena scratch = {0};
    if (oj_array_move(&array, false, &scratch, &ignored)) s = study_in_place(&array, of_rows);
    oj_arena_free(&scratch);
    return s;
}

oj_redraw oj_plan_redraw(const oj_array *array) {
    return study_of(*array, false).plan;
}

bool oj_rows_belong_together(const oj_array *array) {
    return study_of(*array, true).rows_belong_together;
}

bool oj_redraw_adds_sign(const oj_redraw *plan) {
    return plan->kind != OJ_STAYS && plan->kind != OJ_ROTATED && !(plan->low < 0 && plan->high > 0);
}

static void draw_range(void *drawing, int thread, int64_t begin, int64_t end) {
    (void)thread;
    for (int64_t i = begin; i < end; i++) oj_draw_item(drawing, i);
}

oj_array oj_redrawn(oj_arena *arena, const oj_array *array, const oj_redraw *plan, uint64_t key) {
    if (plan->kind == OJ_STAYS) return *array;
    oj_drawing d = {*array, *array, *plan, key, plan->low, plan->high};
    if (plan->is_signed) {
        d.to = fmin(sqrt(3) * plan->scale, oj_dtypes[array->desc.dtype].highest);
        d.from = -d.to;
    } else if (plan->kind == OJ_SCATTERED) {
        d.to = plan->low == 0 ? plan->scale : plan->low;
        d.from = d.to / 2;
    }
    const int64_t elements = oj_count(&array->desc);
    const int64_t count = plan->kind == OJ_ROTATED ? elements / array->desc.shape[plan->axis] : elements;
    oj_error ignored;
    if (array->on_gpu && oj_gpu_enter(array->data, &ignored)) {
        d.out.data = oj_room_on(true, arena, oj_bytes(&array->desc));
        OJ_ENGINE(oj_engine_draw)(&d, count);
        if (oj_gpu_leave(&ignored)) return d.out;
    }
    if (!oj_array_move(&d.old, false, arena, &ignored)) return *array;
    d.out = oj_array_new(arena, &array->desc);
    oj_parallel_for(count, (double)elements * WORK_PER_ELEMENT, draw_range, &d);
    return d.out;
}
