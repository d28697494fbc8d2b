/* What a line of left factors shows: the part of oj_row_sums that its sums share. A long line is read in
 * runs, each with an anchor of its own, whose rhythms are joined. */
#ifndef OJ_ENGINE_LINE_OF_TERMS_CUH
#define OJ_ENGINE_LINE_OF_TERMS_CUH

#include "engine/factors.cuh"

struct oj_line_of_terms {
    oj_rhythm factors;
    oj_regularity terms;
    bool inexact_left, inexact_right;
    bool needs_rule; /* estimates would miss something in the terms that were added last */
};

struct oj_run_of_terms {
    oj_rhythm factors;
    double first, first_s2; /* the magnitude and the variance of the first that counts */
    bool inexact, special;
};

/* Notes a window of terms. Line i of matrix m is lines[m * height + i]. */
struct oj_line_reader {
    static constexpr int RUN = OJ_PANEL_DEPTH / 2, AT_ONCE = 8, SIGNS = 64;

    oj_rounding how;
    oj_factor_view left, right;
    oj_regularity down;
    oj_line_of_terms *lines;
    int64_t height;
    float *drifts;         /* optional: [panels, matrices, lines] */
    oj_run_of_terms *runs; /* [runs, matrices, lines] */

    __host__ __device__ int64_t line_count() const { return left.size.matrices * left.size.lines; }
    __host__ __device__ int64_t run_count() const { return oj_ceil_div(left.size.depth, RUN); }

    __device__ oj_rhythm rhythm_before(int64_t m, int64_t i, int64_t first) const {
        if (first == 0) return lines[m * height + i].factors;
        oj_rhythm fresh = {};
        fresh.anchor = NAN;
#pragma unroll 16
        for (int k = -SIGNS; k < 0; k++) {
            const double v = left.planes.v[left.index(m, i, first + k)];
            fresh.signs = left.is_absent(v) ? fresh.signs : fresh.signs << 1 | oj_double_bits(v) >> 63;
        }
        return fresh;
    }

    __device__ oj_run_of_terms read_run(int64_t m, int64_t i, int64_t first) const {
        const int64_t end = oj_min(first + RUN, left.size.depth);
        oj_run_of_terms run = {rhythm_before(m, i, first), NAN};
        for (int64_t k = first; k < end; k += AT_ONCE) {
            oj_ball some[AT_ONCE];
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) some[n] = left.at(left.index(m, i, oj_min(k + n, end - 1)));
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                const oj_ball a = some[n];
                if (k + n >= end || left.is_absent(a.v)) continue;
                if ((left.special && !oj_is_ordinary(&how, a)) || right.is_special(m, k + n)) {
                    run.factors.count++;
                    run.special = true;
                } else if (oj_rhythm_add(&run.factors, a)) {
                    if (run.factors.count == 1) run.first = fabs(a.v), run.first_s2 = a.s2;
                    run.inexact |= a.r > 0;
                }
            }
        }
        return run;
    }

    __device__ static void join(oj_run_of_terms *all, const oj_run_of_terms &next) {
        const oj_rhythm a = all->factors, b = next.factors;
        const double gap = next.first - a.anchor;
        all->factors = {a.count + b.count,
                        a.magnitude + b.magnitude,
                        isnan(b.anchor) ? a.anchor : b.anchor,
                        a.equal + b.equal + (gap == 0),
                        a.alike + b.alike + (gap * gap <= 4 * next.first_s2),
                        b.signs,
                        a.periodic + b.periodic,
                        a.zeros + b.zeros};
        all->inexact |= next.inexact;
        all->special |= next.special;
    }

    __device__ void note(int64_t t, oj_run_of_terms all) const {
        oj_line_of_terms *line = &lines[t / left.size.lines * height + t % left.size.lines];
        int64_t counted = line->factors.count;
        for (int64_t run = 0; run < run_count(); run++) {
            if (run > 0) join(&all, runs[run * line_count() + t]);
            if (!drifts || (run % 2 == 0 && run + 1 < run_count())) continue;
            drifts[run / 2 * line_count() + t] =
                (float)(oj_drift_per_term(&how) * (double)(all.factors.count - counted));
            counted = all.factors.count;
        }
        const bool inexact_left = line->inexact_left || all.inexact,
                   inexact_right = line->inexact_right || right.planes.r;
        const oj_regularity terms =
            oj_regularity_of_products(oj_regularity_of(&all.factors), inexact_left, down, inexact_right);
        *line = {all.factors, terms, inexact_left, inexact_right,
                 all.special || oj_rounds_in_step(&how, terms.equal)};
    }
};

inline void oj_note_terms(oj_line_reader reader) {
    oj_scratch scratch;
    const int64_t lines = reader.line_count(), runs = reader.run_count();
    if (runs > 1) reader.runs = scratch.room<oj_run_of_terms>(runs * lines);
    oj_each<64>(runs * lines, [=] __device__(int64_t t) {
        const int64_t height = reader.left.size.lines;
        const oj_run_of_terms run = reader.read_run(t % lines / height, t % height, t / lines * reader.RUN);
        if (runs > 1)
            reader.runs[t] = run;
        else
            reader.note(t, run);
    });
    if (runs > 1) oj_each<64>(lines, [=] __device__(int64_t t) { reader.note(t, reader.runs[t]); });
}

#endif
