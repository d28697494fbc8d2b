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

/* Factors that are a tensor's elements, which are gathered faster than others. `place` gives the position of
 * each, or a negative one for oj_absent. */
template <class P> struct oj_elements_at {
    oj_balls tensor;
    P place;
};

/* Each thread takes every `stride`-th factor of a run of one line. */
template <class F> struct oj_gathering {
    static constexpr int OF_A_THREAD = 64, AT_ONCE = 4;

    F source;
    oj_rounding how;
    oj_factor_view to;
    oj_factors_found *found;
    int64_t runs;
    int stride;

    struct walk {
        int64_t m, line, k, end;
        oj_ball top;
        bool special;
    };

    __device__ void put(walk &w, oj_ball given, bool has_errors) const {
        oj_ball a = oj_is_absent(given) ? oj_exact(0) : has_errors ? oj_factor(&how, given) : given;
        a.v = oj_is_absent(given) ? -0.0 : a.v == 0 ? 0 : a.v;
        if (!oj_is_ordinary(&how, a)) w.special = to.special[w.m * to.special_step + w.k] = true;
        w.top.v = oj_most(fabs(a.v), w.top.v);
        w.top.r = oj_most(a.r, w.top.r);
        if (has_errors) {
            a.s2 = oj_least(a.s2, INFINITY); /* not NaN */
            oj_planes_set(&to.planes, to.index(w.m, w.line, w.k), a);
            w.top.s2 = oj_most(a.s2, w.top.s2);
            w.top.e = oj_most(fabs(a.e), w.top.e);
        } else {
            to.planes.v[to.index(w.m, w.line, w.k)] = a.v;
        }
        w.k += stride;
    }

    template <class G> __device__ void gather(walk &w, const G &element) const {
        while (w.k < w.end) put(w, element(w.m, w.line, w.k), to.planes.r);
    }

    /* Several loads are under way at once only if no branch on the dtype lies between them. */
    template <class P> __device__ void gather(walk &w, const oj_elements_at<P> &from) const {
        const oj_dtype dtype = from.tensor.desc.dtype;
        const void *data = from.tensor.data;
        while (w.k < w.end && data && !to.planes.r && (dtype == OJ_F32 || oj_is_half(dtype))) {
            int64_t places[AT_ONCE];
            uint32_t words[AT_ONCE];
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++)
                places[n] = from.place(w.m, w.line, oj_min(w.k + n * stride, w.end - 1));
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++)
                words[n] = dtype == OJ_F32 ? ((const uint32_t *)data)[oj_max(places[n], 0)]
                                           : ((const uint16_t *)data)[oj_max(places[n], 0)];
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                const double v = dtype == OJ_F16 ? oj_f16_value((uint16_t)words[n])
                                                 : oj_bits_float(dtype == OJ_F32 ? words[n] : words[n] << 16);
                if (w.k < w.end) put(w, places[n] < 0 ? oj_absent() : oj_operand(&how, v), false);
            }
        }
        gather(w, [&](int64_t m, int64_t line, int64_t k) {
            const int64_t place = from.place(m, line, k);
            return place < 0 ? oj_absent() : oj_get(&how, &from.tensor, place);
        });
    }

    __device__ static void raise(double *top, double size) {
        if (!(size <= *top)) atomicMax((unsigned long long *)top, (unsigned long long)oj_double_bits(size));
    }

    __device__ void operator()(int64_t t) const {
        const int64_t item = stride > 1 ? t / stride : t, row = item / to.size.lines, m = row / runs;
        const int64_t first = (row - m * runs) * OF_A_THREAD * stride;
        walk w = {m, item - row * to.size.lines, first + t - item * stride,
                  oj_min(first + OF_A_THREAD * stride, to.size.depth)};
        gather(w, source);
        oj_ball *of_line = &to.tops[m * to.tops_step + w.line];
        raise(&of_line->v, w.top.v);
        if (w.special) found->special = true;
        if (w.top.r == 0) return;
        found->inexact = true;
        raise(&of_line->r, w.top.r);
        raise(&of_line->s2, w.top.s2);
        raise(&of_line->e, w.top.e);
    }
};

class oj_factors {
  public:
    /* `[=] __device__(int64_t m, int64_t line, int64_t k)` gives a ball as oj_get does, or on the left side
     * oj_absent(). Or `element` is an oj_elements_at. This waits for the GPU. */
    template <class F> oj_factors(const oj_ref *ref, oj_extent size, oj_source source, F element) {
        const int stride = source.along_depth ? 8 : 1;
        const int64_t runs = oj_ceil_div(size.depth, oj_gathering<F>::OF_A_THREAD * stride);
        allocate(size, source.exact && ref->how->factor_u == 0);
        do
            oj_each<128>(size.matrices * runs * size.lines * stride,
                         oj_gathering<F>{element, *ref->how, whole, found, runs, stride});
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
