/* A thread has one sum. It takes the estimates where they serve, and else each term by the scalar rule. */
#include "engine/product_sums.cuh"

#include "engine/estimates.cuh"
#include "engine/sums.cuh"

namespace {

/* What a rough sum loses grows with its depth, and is below 1% here. */
constexpr int64_t MOST_DEPTH = 1 << 16;

/* Shorter sums take no longer by the rule. */
constexpr int64_t FEWEST_TERMS = 32;

/* The rule takes a fraction of a millisecond for so many times the host's `least_flops`, unless the sums are
 * longer than this. */
constexpr int64_t MORE_FLOPS = 32, MOST_SERIAL_TERMS = 2048;

constexpr int THREADS = 128, FIELDS = 9;

/* A warp has this many lines of 8 sums, so that it reads and writes whole sectors, transposed or not. */
constexpr int LINES = 4;

/* The fields of oj_sum. */
struct running_sum {
    oj_plain_sum plain;
    oj_ball errors; /* whose `v` is the sum of the terms that are not finite */

    __device__ oj_sum whole(int64_t count) const {
        return {plain.value, plain.serial, plain.squares,           plain.peak, errors.r, errors.s2,
                errors.e,    errors.v,     {count, plain.magnitude}};
    }

    __device__ void add(const oj_rounding *how, oj_ball term) {
        oj_sum s = whole(0);
        oj_sum_add(how, &s, term);
        *this = {{s.value, s.serial, s.terms.magnitude, s.squares, s.peak}, {s.not_finite, s.r, s.s2, s.e}};
    }

    __device__ void add_errors(oj_ball more) {
        errors = {errors.v, errors.r + more.r, errors.s2 + more.s2, errors.e + more.e};
    }

    __device__ oj_ball total(const oj_rounding *how, int64_t count, oj_regularity terms) const {
        oj_sum s = whole(count);
        oj_round_products(how, &s);
        return oj_sum_total_with(how, &s, &terms);
    }
};

static_assert(sizeof(running_sum) == FIELDS * sizeof(double));

bool estimates_pay(const oj_ref *ref, int64_t depth) {
    const oj_engine_use *use = ref->sink->means.engine;
    return !use->serial && oj_may_be_estimated(ref->how) && depth >= FEWEST_TERMS &&
           (depth > MOST_SERIAL_TERMS || oj_flops(ref->p) >= MORE_FLOPS * use->least_flops);
}

} // namespace

/* Adds terms, if there are any. Then it marks a stage, or puts the totals, or neither. */
struct oj_sum_step {
    oj_line_reader terms;
    oj_estimates estimates;
    oj_stack size;
    double *fields; /* [FIELDS, all sums], or null while they are 0 */
    oj_stages *staged;
    int64_t field_step, stages;
    bool marks, ends;
    oj_totals_place to;

    template <bool INEXACT, bool SPECIAL, bool F64 = false>
    __device__ void add_by_rule(running_sum &sum, int64_t m, int64_t i, int64_t j) const {
        const oj_factor_view &left = terms.left, &right = terms.right;
        const oj_rounding *how = &terms.how;
        const oj_bit_rounding rounding = oj_accumulator_rounding(how);
        int64_t x = left.index(m, i, 0), y = right.index(m, j, 0);
#pragma unroll(SPECIAL ? 1 : INEXACT ? 2 : 8)
        for (int k = 0; k < (int)left.size.depth; k++, x += left.pitch, y += right.pitch) {
            const oj_ball a = INEXACT ? left.at(x) : oj_exact(left.planes.v[x]);
            const oj_ball b = INEXACT ? right.at(y) : oj_exact(right.planes.v[y]);
            if (SPECIAL && (right.is_special(m, k) || !oj_is_ordinary(how, a))) {
                if (!left.is_absent(a.v) || !oj_is_finite(b))
                    sum.add(how, left.is_absent(a.v) ? oj_unspecified() : oj_mul(how, a, b));
                continue;
            }
            sum.plain = oj_with_term(sum.plain, a.v * b.v, INEXACT ? how->storage == OJ_F64 : F64, rounding);
            if (INEXACT && left.planes.r) sum.add_errors(oj_errors_of_left(a, b.v));
            if (INEXACT && right.planes.r) sum.add_errors(oj_errors_of_right(a, b));
        }
    }

    __device__ void add(running_sum &sum, bool needs_rule, int64_t m, int64_t i, int64_t j) const {
        const oj_factor_view &left = terms.left, &right = terms.right;
        if (estimates.values && !needs_rule && !*estimates.refuted)
            estimates.add_to(&sum.plain, &sum.errors, left, right, m, i, j);
        else if (left.special || right.special)
            add_by_rule<true, true>(sum, m, i, j);
        else if (left.planes.r || right.planes.r)
            add_by_rule<true, false>(sum, m, i, j);
        else if (terms.how.storage == OJ_F64)
            add_by_rule<false, false, true>(sum, m, i, j);
        else
            add_by_rule<false, false>(sum, m, i, j);
    }

    __device__ void put(running_sum sum, int64_t count, oj_regularity regularity, oj_stages s, int64_t m,
                        int64_t i, int64_t j) const {
        const oj_rounding *how = &terms.how;
        const oj_finish &f = to.finish;
        const int64_t matrix = to.first_matrix + m, column = to.first_column + j;
        if (f.bias.desc.present) {
            sum.add(how, oj_get(how, &f.bias, (f.groups > 1 ? matrix % f.groups * f.width : 0) + column));
            regularity = oj_regularity_with_bias(regularity, ++count);
        }
        oj_ball total = sum.total(how, count, regularity);
        if (stages + marks > 0) total = oj_with_stages(total, s.errors, stages + marks, regularity.alike);
        if (f.slack != 0) {
            const int64_t band = f.shares ? matrix * f.bands + (to.first_line + i) / f.band_height : 0;
            total = oj_with_slack(total,
                                  oj_slack(f.slack, f.shares ? &f.shares[band * f.width + column] : nullptr));
        }
        oj_planes_set(&to.planes, m * to.matrix_step + i * to.line_step + j * to.column_step, total);
    }

    __device__ void operator()(int64_t t) const {
        const int64_t bands = oj_ceil_div(size.height, LINES), band = t / LINES / size.width;
        const int64_t m = band / bands, i = (band - m * bands) * LINES + t % LINES,
                      j = t / LINES - band * size.width;
        if (i >= size.height) return;
        const oj_line_of_terms *line = &terms.lines[m * terms.height + i];
        const int64_t at = (m * terms.height + i) * size.width + j;
        double held[FIELDS] = {};
        running_sum sum;
#pragma unroll
        for (int field = 0; field < FIELDS; field++)
            held[field] = fields ? fields[field * field_step + at] : 0;
        memcpy(&sum, held, sizeof sum);
        if (terms.left.size.depth > 0) add(sum, line->needs_rule, m, i, j);
        oj_stages s = stages > 0 && (marks || ends) ? staged[at] : oj_stages{};
        if (marks)
            oj_mark_stage(&terms.how, &s, sum.plain.value,
                          sum.total(&terms.how, line->factors.count, line->terms).r);
        if (ends) return put(sum, line->factors.count, line->terms, s, m, i, j);
        if (marks) {
            staged[at] = s;
            return;
        }
        memcpy(held, &sum, sizeof sum);
#pragma unroll
        for (int field = 0; field < FIELDS; field++) fields[field * field_step + at] = held[field];
    }

    void end_in(const oj_totals_place &place) {
        to = place;
        ends = true;
        marks = to.finish.bias.desc.present && (terms.how.declared & OJ_ROUNDS_STAGES);
    }

    void run() const {
        oj_each<THREADS>(size.matrices * oj_ceil_div(size.height, LINES) * LINES * size.width, *this);
    }
};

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
