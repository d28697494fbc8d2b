/* The inputs that the exact and layout probes put in place of a case's own. */
#include "base/random.h"
#include "harness/case/bits.h"
#include "harness/check/probes.h"
#include "harness/check/redraw.h"

/* In a longer sum only 1 and -1 keep the result within what bf16 can count. */
enum { LONGEST_SUM_OF_THREES = 64 };

/* Copies of a term round alike, so the bound of a sum grows with their number. */
enum { MOST_COPIES = 64 };

static oj_oracle *derive(oj_call_data *call_data) {
    oj_oracle *oracle = OJ_NEW(call_data->arena, oj_oracle, 1);
    *oracle = oj_oracle_derive(call_data->arena, &call_data->given);
    return oracle;
}

/* No zeros, so that every term counts. */
static void make_integers(oj_arena *arena, oj_array *array, uint64_t key, int largest, oj_home home) {
    static const double integers[] = {1, -1, 2, -2, 3, -3};
    const oj_fill fill = {OJ_FILL_CHOICE, .choices = integers, .choice_count = 2 * largest};
    if (array->data && oj_is_floating(array->desc.dtype))
        *array = oj_filled(arena, &array->desc, &fill, key, home);
}

oj_oracle *oj_small_integers(oj_call_data *call_data, uint64_t seed, oj_home home) {
    const oj_problem *p = call_data->given.p;
    bool has_factor = false;
    for (int i = 0; i < p->op->input_count; i++)
        has_factor |= p->in[i].present && (p->op->inputs[i].flags & OJ_FACTOR);
    if (call_data->small_integers || !has_factor) return call_data->small_integers;

    oj_oracle *oracle = call_data->small_integers = derive(call_data);
    oracle->integers = true;
    int largest = p->op->fan_in(p) > LONGEST_SUM_OF_THREES ? 1 : 3;
    for (int i = 0; i < p->op->input_count; i++)
        if (p->op->inputs[i].flags & (OJ_FACTOR | OJ_ADDEND))
            make_integers(call_data->arena, &oracle->in[i], oj_random(seed, (uint64_t)i), largest, home);
    for (int i = 0; i < p->op->output_count; i++)
        make_integers(call_data->arena, &oracle->upstream[i], oj_random(seed, OJ_MAX_INPUTS + (uint64_t)i),
                      largest, home);
    return oracle;
}

/* Stride 0 on all axes, or on the first that has from 2 to MOST_COPIES elements. */
static bool broadcast_layout(const oj_desc *desc, bool all_axes, oj_layout *layout) {
    oj_desc stored = *desc;
    for (int axis = 0; axis < desc->rank && (all_axes || oj_same_shape(&stored, desc)); axis++)
        if (all_axes || desc->shape[axis] <= MOST_COPIES) stored.shape[axis] = 1;
    if (oj_count(desc) == 0 || oj_same_shape(&stored, desc)) return false;
    *layout = (oj_layout){.kind = OJ_EXPLICIT};
    for (int axis = 0; axis < desc->rank; axis++)
        layout->strides[axis] =
            stored.shape[axis] < desc->shape[axis] ? 0 : oj_span(&stored, axis + 1, desc->rank);
    return true;
}

/* Nothing can be written over copies, and a definition may need its integers or rows to fit one another. */
static bool must_stay(const oj_op *op, int input, const oj_array *array) {
    return oj_is_updated(op, input) ||
           (op->definition && (!oj_is_floating(array->desc.dtype) || oj_rows_belong_together(array)));
}

oj_oracle *oj_broadcast_data(oj_call_data *call_data, oj_check *check, oj_layout *layouts) {
    const oj_settings *settings = check->settings;
    bool is_new = !call_data->broadcast, any = false;
    if (is_new) call_data->broadcast = derive(call_data);
    const oj_op *op = call_data->given.p->op;
    for (int i = 0; i < op->input_count + op->output_count; i++) {
        int output = i - op->input_count;
        bool upstream = output >= 0; /* which the backward of a sum hands on with no stride at all */
        oj_array *array = upstream ? &call_data->broadcast->upstream[output] : &call_data->broadcast->in[i];
        oj_layout *layout = &layouts[upstream ? oj_upstream_slot(op, output) : oj_input_slot(i)];
        if (!upstream && (must_stay(op, i, &call_data->given.in[i]) || oj_is_fixed(settings, i) ||
                          (settings->scratch && oj_set_has(settings->scratch, i))))
            continue;
        if (upstream && settings->scratch_upstream) continue;
        if (!array->data || !broadcast_layout(&array->desc, upstream, layout)) continue;
        any = true;
        if (!is_new) continue;
        const oj_fill constant = {OJ_FILL_CONST, -0.75}; /* dyadic, so that its sums are exact */
        if (upstream)
            *array = oj_filled(call_data->arena, &array->desc, &constant, 0, check->case_data->home);
        else if (!oj_gathered(array, array, layout->strides, call_data->arena, check->error))
            check->aborted = true;
    }
    return any ? call_data->broadcast : NULL;
}
