/* A window's terms as separate matrix products on cuBLAS. Values are multiplied in double, a panel at a time.
 * What only feeds a radius is multiplied in bf16. */
#ifndef OJ_ENGINE_ESTIMATES_CUH
#define OJ_ENGINE_ESTIMATES_CUH

#include "engine/line_of_terms.cuh"

extern "C" {
#include "base/random.h"
#include "engine/cublas.h"
}

/* The rough products: magnitudes, squares, three of the left errors and three of the right ones. */
constexpr int OJ_ROUGH_PRODUCTS = 8, OJ_FIRST_LEFT_ERROR = 2, OJ_FIRST_RIGHT_ERROR = 5;

struct oj_forms {
    int left, right;
};

__host__ __device__ constexpr oj_forms oj_forms_of(int product) {
    const int left = product - OJ_FIRST_LEFT_ERROR, right = product - OJ_FIRST_RIGHT_ERROR;
    return left < 0    ? oj_forms{OJ_GROWTH + product, OJ_GROWTH + product}
           : right < 0 ? oj_forms{OJ_OWN + left, OJ_GROWTH + left}
                       : oj_forms{OJ_BOTH + right, OJ_OWN + right};
}

/* Of sum (m, i, j), at m * matrix_step + i * pitch + j. */
struct oj_estimates {
    int64_t pitch, matrix_step, panel_step, panels;
    double *values;                  /* by panel; null if there are no estimates */
    float *rough[OJ_ROUGH_PRODUCTS]; /* null where the errors are 0 */
    float *drifts;                   /* as oj_line_reader has them */
    double outward;                  /* covers what a rough sum may have lost */
    bool *refuted;                   /* by a sample */

    __device__ void add_to(oj_plain_sum *sum, oj_ball *errors, const oj_factor_view &left,
                           const oj_factor_view &right, int64_t m, int64_t i, int64_t j) const {
        const int64_t at = m * matrix_step + i * pitch + j, lines = left.size.matrices * left.size.lines;
        const oj_ball a = left.tops[m * left.tops_step + i], b = right.tops[m * right.tops_step + j];
        double of[OJ_ROUGH_PRODUCTS];
#pragma unroll
        for (int p = 0; p < OJ_ROUGH_PRODUCTS; p++) {
            const oj_forms forms = oj_forms_of(p);
            of[p] =
                rough[p] ? rough[p][at] * oj_narrow_unit(a, forms.left) * oj_narrow_unit(b, forms.right) : 0;
        }
        const double *of_left = of + OJ_FIRST_LEFT_ERROR, *of_right = of + OJ_FIRST_RIGHT_ERROR;
        errors->r += outward * (of_left[OJ_RADIUS] + of_right[OJ_RADIUS]);
        errors->s2 += outward * (of_left[OJ_VARIANCE] + of_right[OJ_VARIANCE]);
        errors->e += of_left[OJ_RUN] + of_right[OJ_RUN];
        sum->magnitude += outward * of[OJ_RADIUS];
        sum->squares += outward * of[OJ_VARIANCE];
        const double before = sum->peak;
        sum->peak = fabs(sum->value);
#pragma unroll 4
        for (int64_t panel = 0; panel < panels; panel++)
            *sum = oj_with_run(*sum, values[panel * panel_step + at],
                               drifts ? drifts[panel * lines + m * left.size.lines + i] : 0);
        sum->peak =
            oj_most(before, oj_likely_peak(sum->peak, of[OJ_VARIANCE] / (double)panels, sum->magnitude));
    }
};

/* Block (s, 0) checks one panel's value of a sum, and block (s, 1 + p) its rough product p. */
struct oj_sampler {
    static constexpr int THREADS = 64, ROUGH_SAMPLES = 2;

    oj_estimates e;
    oj_line_reader terms;
    const uint16_t *left[OJ_ROUGH_PRODUCTS], *right[OJ_ROUGH_PRODUCTS];

    struct stretch {
        oj_plain_sum sum;
        double low, high; /* of its partial sums */
    };

    __device__ static stretch joined(stretch a, stretch b) {
        const double start = a.sum.value;
        return {{start + b.sum.value, 0, a.sum.magnitude + b.sum.magnitude, a.sum.squares + b.sum.squares},
                oj_least(a.low, start + b.low),
                oj_most(a.high, start + b.high)};
    }

    /* The first sample is the last of everything, where a library's tiles are ragged. */
    __device__ static int64_t draw(int what, int64_t count) {
        return blockIdx.x == 0 ? count - 1 : (int64_t)(oj_random(what, blockIdx.x) % count);
    }

    __device__ void operator()() const {
        const oj_factor_view &a = terms.left, &b = terms.right;
        const int64_t m = draw(0, a.size.matrices), i = draw(1, a.size.lines), j = draw(2, b.size.lines);
        const int64_t panel = draw(3, e.panels), at = m * e.matrix_step + i * e.pitch + j;
        const int p = (int)blockIdx.y - 1;
        if (terms.lines[m * terms.height + i].needs_rule ||
            (p >= 0 && (!e.rough[p] || blockIdx.x >= ROUGH_SAMPLES)))
            return;
        const int64_t length = p < 0 ? OJ_PANEL_DEPTH / THREADS : oj_ceil_div(a.size.depth, THREADS);
        const int64_t first = (p < 0 ? panel * OJ_PANEL_DEPTH : 0) + threadIdx.x * length;
        stretch own = {};
#pragma unroll 8
        for (int64_t k = first; k < oj_min(first + length, a.size.depth); k++) {
            const int64_t x = a.index(m, i, k), y = b.index(m, j, k);
            const double term = p < 0 ? a.planes.v[x] * b.planes.v[y]
                                      : oj_load(left[p], OJ_BF16, x) * oj_load(right[p], OJ_BF16, y);
            own.sum = oj_with_term(own.sum, term, false, oj_accumulator_rounding(&terms.how));
            own = {own.sum, oj_least(own.low, own.sum.value), oj_most(own.high, own.sum.value)};
        }
        own = oj_merge_block(own, [](stretch earlier, stretch later) { return joined(earlier, later); });
        own.sum.peak = oj_most(own.high, -own.low);
        if (!(p < 0 ? oj_run_agrees(e.values[panel * e.panel_step + at], own.sum)
                    : fabs(e.rough[p][at] - own.sum.value) <= (e.outward - 1) * own.sum.magnitude))
            *e.refuted = true;
    }
};

/* cuBLAS takes one sequence of matrices in a call, which is the panels or the matrices, whichever are more.
 */
inline bool oj_multiply_panels(const oj_estimates &e, const oj_factor_view &a, const oj_factor_view &b) {
    const int64_t matrices = a.size.matrices, whole = a.size.depth / OJ_PANEL_DEPTH;
    auto multiply = [&](int64_t m, int64_t panel, bool by_panel) {
        const int64_t k = panel * OJ_PANEL_DEPTH;
        const oj_gemm gemm = {
            false,
            by_panel ? whole : matrices,
            oj_aligned(a.size.lines),
            e.pitch,
            oj_min(OJ_PANEL_DEPTH, a.size.depth - k),
            {a.planes.v + a.index(m, 0, k), a.pitch, by_panel ? OJ_PANEL_DEPTH * a.pitch : a.matrix_step},
            {b.planes.v + b.index(m, 0, k), b.pitch, by_panel ? OJ_PANEL_DEPTH * b.pitch : b.matrix_step},
            {e.values + panel * e.panel_step + m * e.matrix_step, e.pitch,
             by_panel ? e.panel_step : e.matrix_step}};
        return oj_cublas_multiply(&gemm);
    };
    bool ok = true;
    for (int64_t m = 0; whole > matrices && m < matrices; m++) ok = ok && multiply(m, 0, true);
    for (int64_t panel = whole > matrices ? whole : 0; panel < e.panels; panel++)
        ok = ok && multiply(0, panel, false);
    return ok;
}

/* Notes the terms too. The estimates lie in `scratch`. There are none if cuBLAS declines. */
inline oj_estimates oj_estimate(oj_line_reader terms, oj_window left, oj_window right, oj_scratch &scratch) {
    const oj_factor_view &a = terms.left, &b = terms.right;
    const int64_t height = oj_aligned(a.size.lines), width = oj_aligned(b.size.lines), depth = a.size.depth;
    oj_sampler sampler = {
        {width, height * width, a.size.matrices * height * width, oj_ceil_div(depth, OJ_PANEL_DEPTH)}};
    oj_estimates &e = sampler.e;
    e.values = scratch.room<double>(e.panels * e.panel_step);
    e.outward = 1 + (double)(depth + 8) * FLT_EPSILON;
    e.refuted = scratch.zeros<bool>(1);
    if (oj_drift_per_term(&terms.how) > 0)
        terms.drifts = e.drifts = scratch.room<float>(e.panels * terms.line_count());
    oj_note_terms(sampler.terms = terms);
    if (!oj_multiply_panels(e, a, b)) return {};
    unsigned left_forms = 0, right_forms = 0;
    for (int p = 0; p < OJ_ROUGH_PRODUCTS; p++) {
        if (p >= OJ_FIRST_LEFT_ERROR && !(p < OJ_FIRST_RIGHT_ERROR ? a : b).planes.r) continue;
        e.rough[p] = scratch.room<float>(e.panel_step);
        left_forms |= OJ_BIT(oj_forms_of(p).left);
        right_forms |= OJ_BIT(oj_forms_of(p).right);
    }
    left.of->make_narrow(left_forms);
    right.of->make_narrow(right_forms);
    for (int p = 0; p < OJ_ROUGH_PRODUCTS; p++) {
        if (!e.rough[p]) continue;
        sampler.left[p] = left.narrow(oj_forms_of(p).left);
        sampler.right[p] = right.narrow(oj_forms_of(p).right);
        const oj_gemm gemm = {true,
                              a.size.matrices,
                              height,
                              width,
                              depth,
                              {sampler.left[p], a.pitch, a.matrix_step},
                              {sampler.right[p], b.pitch, b.matrix_step},
                              {e.rough[p], e.pitch, e.matrix_step}};
        if (!oj_cublas_multiply(&gemm)) return {};
    }
    const int64_t samples = oj_min(2 + (e.panels * e.panel_step >> 17), 256);
    oj_launch<oj_sampler::THREADS>(dim3((unsigned)samples, 1 + OJ_ROUGH_PRODUCTS), sampler);
    return e;
}

#endif
