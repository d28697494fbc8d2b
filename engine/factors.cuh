/* One side of a matrix product, gathered into the form that cuBLAS and our own kernel read. */
#ifndef OJ_ENGINE_FACTORS_CUH
#define OJ_ENGINE_FACTORS_CUH

#include "engine/family.cuh"

extern "C" {
#include "ops/rules.h"
#include "reference/product_sum.h"
}

/* A line has the factors of one line or one column of sums. */
struct oj_extent {
    int64_t matrices, lines, depth;
};

/* Hints, on which only the speed depends. */
struct oj_source {
    bool exact;       /* they are stored numbers */
    bool along_depth; /* neighbouring terms are neighbours in memory, rather than neighbouring lines */
};

/* cuBLAS is fastest where sizes and offsets of lines are multiples of this. */
constexpr int OJ_LINE_ALIGNMENT = 8;

inline int64_t oj_aligned(int64_t lines) {
    return oj_ceil_div(lines, OJ_LINE_ALIGNMENT) * OJ_LINE_ALIGNMENT;
}

/* Factor (m, line, k) is at m * matrix_step + k * pitch + line. */
struct oj_factor_view {
    oj_extent size;
    int64_t pitch, matrix_step;
    oj_planes planes; /* after oj_factor; only `v` if all are exact. An absent one is -0, and no other is */
    oj_ball *tops;    /* at m * tops_step + line: the largest magnitude of each part */
    bool *special;    /* at m * special_step + k: whether a line's is not ordinary; null if none is */
    int64_t tops_step, special_step;

    __host__ __device__ int64_t index(int64_t m, int64_t line, int64_t k) const {
        return m * matrix_step + k * pitch + line;
    }

    __device__ oj_ball at(int64_t i) const {
        return planes.r ? oj_planes_at(&planes, i) : oj_exact(planes.v[i]);
    }

    __device__ bool is_special(int64_t m, int64_t k) const {
        return special && special[m * special_step + k];
    }

    __device__ static bool is_absent(double v) { return oj_double_bits(v) == UINT64_C(1) << 63; }
};

/* Some of the factors, which must outlive the call that takes it. */
struct oj_window {
    class oj_factors *of;
    int64_t first_matrix, first_line, first_term;
    oj_extent size;

    oj_window matrices(int64_t first, int64_t count) const {
        return {of, first_matrix + first, first_line, first_term, {count, size.lines, size.depth}};
    }

    oj_window lines(int64_t first, int64_t count) const {
        return {of, first_matrix, first_line + first, first_term, {size.matrices, count, size.depth}};
    }

    oj_window terms(int64_t first, int64_t count) const {
        return {of, first_matrix, first_line, first_term + first, {size.matrices, size.lines, count}};
    }

    /* A single matrix stands for any number. */
    oj_factor_view view() const;

    /* The factors in a form that make_narrow has made, in bf16 and in the view's order. */
    const uint16_t *narrow(int form) const;
};

struct oj_factors_found {
    bool inexact, special;
};

/* Each thread takes every STRIDE-th factor of a run of one line. */
template <class F> struct oj_gathering {
    static constexpr int STRIDE = 8, RUN = 512, THREADS = STRIDE * OJ_WARP;

    F element;
    oj_rounding how;
    oj_factor_view to;
    oj_factors_found *found;
    int64_t runs, items;
    bool along_depth;

    __device__ static void raise(double *top, double size) {
        if (!(size <= *top)) atomicMax((unsigned long long *)top, (unsigned long long)oj_double_bits(size));
    }

    __device__ void operator()(int64_t t) const {
        const int own = t % THREADS;
        const int64_t item = t / THREADS * OJ_WARP + (along_depth ? own / STRIDE : own % OJ_WARP);
        if (item >= items) return;
        const int64_t line = item % to.size.lines, run = item / to.size.lines % runs;
        const int64_t m = item / to.size.lines / runs, end = oj_min(run * RUN + RUN, to.size.depth);
        oj_ball top = {};
        bool special = false;
        for (int64_t k = run * RUN + (along_depth ? own % STRIDE : own / OJ_WARP); k < end; k += STRIDE) {
            const oj_ball given = element(m, line, k);
            oj_ball a = oj_is_absent(given) ? oj_exact(0) : oj_factor(&how, given);
            a.v = oj_is_absent(given) ? -0.0 : a.v == 0 ? 0 : a.v;
            a.s2 = oj_least(a.s2, INFINITY); /* not NaN */
            if (to.planes.r)
                oj_planes_set(&to.planes, to.index(m, line, k), a);
            else
                to.planes.v[to.index(m, line, k)] = a.v;
            if (!oj_is_ordinary(&how, a)) special = to.special[m * to.special_step + k] = true;
            top = {oj_most(fabs(a.v), top.v), oj_most(a.r, top.r), oj_most(a.s2, top.s2),
                   oj_most(fabs(a.e), top.e)};
        }
        oj_ball *of_line = &to.tops[m * to.tops_step + line];
        raise(&of_line->v, top.v);
        if (special) found->special = true;
        if (top.r == 0) return;
        found->inexact = true;
        raise(&of_line->r, top.r);
        raise(&of_line->s2, top.s2);
        raise(&of_line->e, top.e);
    }
};

class oj_factors {
  public:
    /* `[=] __device__(int64_t m, int64_t line, int64_t k)` gives a ball as oj_get does, or on the left side
     * oj_absent(). This waits for the GPU. */
    template <class F> oj_factors(const oj_ref *ref, oj_extent size, oj_source source, F element) {
        using gathering = oj_gathering<F>;
        const int64_t runs = oj_ceil_div(size.depth, gathering::RUN);
        const int64_t items = size.matrices * runs * size.lines;
        allocate(size, source.exact && ref->how->factor_u == 0);
        do
            oj_each<gathering::THREADS>(
                oj_ceil_div(items, OJ_WARP) * gathering::THREADS,
                gathering{element, *ref->how, whole, found, runs, items, source.along_depth});
        while (!settle());
    }

    oj_window all() { return {this, 0, 0, 0, whole.size}; }

    /* Makes those of the forms, given by OJ_BIT, that it does not have yet. */
    void make_narrow(unsigned forms);

    /* The most that a factor holds, unless one of the two sides has subnormal numbers. */
    static double bytes(bool both_exact) { return both_exact ? 13 : 49; }

  private:
    friend oj_window;
    oj_scratch memory;
    oj_factor_view whole;
    oj_factors_found *found;
    uint16_t *narrow[OJ_FORMS] = {};

    int64_t count() const;
    int own_form(int form) const;
    void allocate(oj_extent size, bool exact);
    /* False if they have to be gathered again, with their errors. */
    bool settle();
};

/* The power of two that a line's narrow factors are multiples of. The largest is from 2^44 to 2^45 of it. */
__device__ inline double oj_narrow_unit(oj_ball top, int form) {
    const double largest = oj_least(oj_most(oj_in_form(top, form), 0x1p-900), 0x1p900);
    return oj_bits_double(oj_double_bits(largest) >> 52 << 52) * 0x1p-44;
}

#endif
