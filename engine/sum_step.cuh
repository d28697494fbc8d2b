/* A thread has one sum. It takes the estimates where they serve, and else each term by the scalar rule. Only
 * engine/product_sums.cu includes this. */
#ifndef OJ_ENGINE_SUM_STEP_CUH
#define OJ_ENGINE_SUM_STEP_CUH

#include "engine/estimates.cuh"
#include "engine/product_sums.cuh"

namespace {

constexpr int THREADS = 128, FIELDS = 9;

/* A warp has this many lines of 8 sums, so that it reads and writes whole sectors, transposed or not. */
constexpr int LINES = 4;

/* The fields of oj_sum. */
struct running_sum {
    oj_plain_sum plain;
    oj_ball errors; /* whose `v` is the sum of the terms that are not finite */

    __device__ oj_sum whole(const oj_rhythm &factors) const {
        return {plain.value, plain.serial, plain.squares,
                plain.peak,  errors.r,     errors.s2,
                errors.e,    errors.v,     oj_terms_like(&factors, plain.magnitude)};
    }

    __device__ void add(const oj_rounding *how, oj_ball term) {
        oj_sum s = whole({});
        oj_sum_add(how, &s, term);
        *this = {{s.value, s.serial, s.terms.magnitude, s.squares, s.peak}, {s.not_finite, s.r, s.s2, s.e}};
    }

    __device__ void add_errors(oj_ball more) {
        errors = {errors.v, errors.r + more.r, errors.s2 + more.s2, errors.e + more.e};
    }

    __device__ oj_ball total(const oj_rounding *how, const oj_rhythm &factors, oj_regularity terms) const {
        oj_sum s = whole(factors);
        oj_round_products(how, &s);
        return oj_sum_total_with(how, &s, &terms);
    }
};

static_assert(sizeof(running_sum) == FIELDS * sizeof(double));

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
    bool *unfinished; /* after the plain totals: whether any line is, and then by line */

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

    __device__ void put_with_slack(oj_ball total, int64_t m, int64_t i, int64_t j) const {
        const oj_finish &f = to.finish;
        if (f.slack != 0) {
            const double *share = f.shares;
            if (share)
                share += ((to.first_matrix + m) * f.bands +
                          (f.bands > 1 ? (to.first_line + i) / f.band_height : 0)) *
                             f.width +
                         to.first_column + j;
            total = oj_with_slack(total, oj_slack(f.slack, share));
        }
        oj_planes_set(&to.planes, m * to.matrix_step + i * to.line_step + j * to.column_step, total);
    }

    __device__ void put(running_sum sum, oj_rhythm factors, oj_regularity regularity, oj_stages s, int64_t m,
                        int64_t i, int64_t j) const {
        const oj_rounding *how = &terms.how;
        const oj_finish &f = to.finish;
        const int64_t matrix = to.first_matrix + m, column = to.first_column + j;
        if (f.bias.desc.present) {
            sum.add(how, oj_get(how, &f.bias, (f.groups > 1 ? matrix % f.groups * f.width : 0) + column));
            regularity = oj_regularity_with_bias(regularity, ++factors.count);
        }
        oj_ball total = sum.total(how, factors, regularity);
        if (stages + marks > 0) total = oj_with_stages(total, s.errors, stages + marks, regularity.alike);
        put_with_slack(total, m, i, j);
    }

    /* The usual total, of estimates alone. It needs fewer registers than the general one. False if the sum
     * is not plain. */
    __device__ bool put_plain(const oj_line_of_terms &line, int64_t m, int64_t i, int64_t j) const {
        running_sum sum = {};
        estimates.add_to(&sum.plain, &sum.errors, terms.left, terms.right, m, i, j);
        oj_sum s = sum.whole(line.factors);
        oj_add_product_roundings(&terms.how, &s, false);
        put_with_slack(oj_finite_total(&terms.how, &s, &line.terms, true), m, i, j);
        return oj_sum_is_plain(&terms.how, &s);
    }

    __device__ bool is_plain(const oj_line_of_terms &line) const {
        return !line.needs_rule && oj_sums_are_plain(&terms.how, line.factors.count, &line.terms);
    }

    /* With `PLAIN` it marks the lines that it could not finish, and else it does those. */
    template <bool PLAIN> __device__ void take(int64_t t) const {
        const int64_t bands = oj_ceil_div(size.height, LINES), band = t / LINES / size.width;
        const int64_t m = band / bands, i = (band - m * bands) * LINES + t % LINES,
                      j = t / LINES - band * size.width;
        if (i >= size.height) return;
        const oj_line_of_terms *line = &terms.lines[m * terms.height + i];
        if (PLAIN) {
            if (!is_plain(*line) || !put_plain(*line, m, i, j))
                unfinished[0] = unfinished[1 + m * size.height + i] = true;
            return;
        }
        if (unfinished && !*estimates.refuted && !unfinished[1 + m * size.height + i]) return;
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
                          sum.total(&terms.how, line->factors, line->terms).r);
        if (ends) return put(sum, line->factors, line->terms, s, m, i, j);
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

    void run() const;
};

template <bool PLAIN> struct oj_sum_walk {
    oj_sum_step step;
    int64_t count;

    __device__ void operator()() const {
        if (!PLAIN && step.unfinished && !step.unfinished[0] && !*step.estimates.refuted) return;
        for (int64_t t = (int64_t)blockIdx.x * THREADS + threadIdx.x; t < count;
             t += (int64_t)gridDim.x * THREADS)
            step.take<PLAIN>(t);
    }
};

inline void oj_sum_step::run() const {
    const int64_t count = size.matrices * oj_ceil_div(size.height, LINES) * LINES * size.width;
    const unsigned blocks = oj_blocks_for(oj_ceil_div(count, THREADS));
    oj_sum_step step = *this;
    oj_scratch scratch;
    if (estimates.values && ends && !fields && stages == 0 && !to.finish.bias.desc.present &&
        !terms.how.integers) {
        step.unfinished = scratch.zeros<bool>(1 + size.matrices * size.height);
        oj_launch<THREADS>(blocks, oj_sum_walk<true>{step, count});
    }
    oj_launch<THREADS>(blocks, oj_sum_walk<false>{step, count});
}

#endif
