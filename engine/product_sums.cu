#include "engine/product_sums.cuh"

#include "engine/sum_step.cuh"
#include "engine/sums.cuh"

namespace {

/* What a rough sum loses grows with its depth, and is below 1% here. */
constexpr int64_t MOST_DEPTH = 1 << 16;

/* Shorter sums take no longer by the rule. */
constexpr int64_t FEWEST_TERMS = 32;

/* The rule takes a fraction of a millisecond for so many times the host's `least_flops`, unless the sums are
 * longer than this. */
constexpr int64_t MORE_FLOPS = 32, MOST_SERIAL_TERMS = 2048;

bool estimates_pay(const oj_ref *ref, int64_t depth) {
    const oj_engine_use *use = ref->sink->means.engine;
    return !use->serial && oj_may_be_estimated(ref->how) && depth >= FEWEST_TERMS &&
           (depth > MOST_SERIAL_TERMS || oj_flops(ref->p) >= MORE_FLOPS * use->least_flops);
}

} // namespace

oj_sum_step oj_sums::step_from(int64_t first_matrix, int64_t first_line, bool keeps) {
    const int64_t count = size.matrices * size.height * size.width,
                  first = first_matrix * size.height + first_line;
    if (!lines) lines = memory.zeros<oj_line_of_terms>(size.matrices * size.height);
    if (keeps && !fields) fields = memory.zeros<double>(FIELDS * count);
    return {{*ref->how, {}, {}, down, lines + first, size.height},
            {},
            size,
            fields ? fields + first * size.width : nullptr,
            staged,
            count,
            stages};
}

void oj_sums::add(oj_window left, oj_window right, int64_t first_matrix, int64_t first_line,
                  const oj_totals_place *to) {
    for (int64_t first = 0, depth = left.size.depth; first < depth || (to && first == 0);
         first += MOST_DEPTH) {
        const int64_t count = oj_min(MOST_DEPTH, depth - first);
        const bool ends = to && first + count == depth;
        const oj_window a = left.terms(first, count), b = right.terms(first, count);
        oj_sum_step step = step_from(first_matrix, first_line, !ends);
        oj_scratch scratch;
        step.size = {left.size.matrices, left.size.lines, size.width};
        step.terms.left = a.view();
        step.terms.right = b.view();
        if (estimates_pay(ref, count) && !step.terms.right.special &&
            step.terms.line_count() * size.width > 0)
            step.estimates = oj_estimate(step.terms, a, b, scratch);
        else
            oj_note_terms(step.terms);
        if (step.estimates.values) ref->sink->means.engine->used_cublas = true;
        if (ends) step.end_in(*to);
        step.run();
    }
}

void oj_sums::add(oj_window left, oj_window right, int64_t first_matrix, int64_t first_line) {
    add(left, right, first_matrix, first_line, nullptr);
}

void oj_sums::total(oj_window left, oj_window right, const oj_totals_place &to) {
    add(left, right, 0, 0, &to);
}

void oj_sums::total(const oj_totals_place &to) {
    oj_sum_step step = step_from(0, 0, false);
    step.end_in(to);
    step.run();
}

void oj_sums::stage() {
    if (!(ref->how->declared & OJ_ROUNDS_STAGES)) return;
    if (!staged) staged = memory.room<oj_stages>(size.matrices * size.height * size.width);
    oj_sum_step step = step_from(0, 0, false);
    step.marks = true;
    step.run();
    stages++;
}

double oj_sums::bytes(const oj_rounding *how, int64_t depth) {
    return (double)(oj_ceil_div(oj_min(depth, MOST_DEPTH), OJ_PANEL_DEPTH) * sizeof(double) +
                    OJ_ROUGH_PRODUCTS * sizeof(float) + sizeof(running_sum) +
                    (how->declared & OJ_ROUNDS_STAGES ? sizeof(oj_stages) : 0));
}

/* Of very long columns it reads evenly spread stretches. */
oj_regularity oj_regularity_down(const oj_ref *ref, const oj_balls &tensor, oj_lines lines) {
    constexpr int64_t STRETCH = 1024, STRETCHES = 16;
    const int64_t count = lines.outer * lines.inner, apart = oj_columns_apart(lines.length);
    const int64_t columns = oj_ceil_div(lines.length, apart), spacing = oj_max(count / STRETCHES, STRETCH);
    const oj_rounding how = *ref->how;
    const oj_balls from = tensor;
    oj_factors some(ref, {1, columns, oj_min(count, STRETCH * STRETCHES)}, {from.data != nullptr, true},
                    [=] __device__(int64_t, int64_t column, int64_t k) {
                        const int64_t row = k / STRETCH * spacing + k % STRETCH;
                        return oj_get(&how, &from,
                                      (row / lines.inner * lines.length + column * apart) * lines.inner +
                                          row % lines.inner);
                    });
    oj_scratch scratch;
    oj_line_of_terms *noted = scratch.zeros<oj_line_of_terms>(columns);
    oj_note_terms({how, some.all().view(), {}, {}, noted, columns});
    noted = scratch.download(noted, columns);
    oj_regularity most = {};
    for (int64_t column = 0; column < columns; column++)
        most = oj_most_regular(most, oj_regularity_of(&noted[column].factors));
    return most;
}

void oj_put_upstream_sums(oj_ref *ref, int result, oj_lines lines) {
    if (!oj_wants(ref, result)) return;
    const oj_rounding how = *ref->how;
    const oj_balls upstream = *ref->upstream;
    oj_put_sums(ref, result, lines.outer * lines.inner, [=] __device__(int64_t j, int64_t k) {
        const int64_t outer = lines.inner > 1 ? k / lines.inner : k;
        return oj_get(&how, &upstream, (outer * (lines.length - 1) + j) * lines.inner + k);
    });
}
