/* The terms of the binary operators and of their gradients. sweep.cuh has the kernels around them.
 * The kind of term is a run-time argument: these kernels wait for memory, and the branch is uniform. */
#include "cuda/elementwise.cuh"
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/binary_terms.h"
}

namespace {

/* Kept out of line, so that the other terms do not pay for its registers. */
template <class R> __device__ __noinline__ R power_term(int kind, R p, R q, R r) {
    if (kind == OJ_BY_EXPONENT) /* at a base of 0, y exceeds 1 just where the exponent is negative */
        return p * (q != 0 || fabs(r) > 1 ? r * log(q) : 0);
    R power = kind == OJ_POW ? pow(p, q) : pow(q, r - 1);
    return kind == OJ_POW ? power : p * (r != 0 ? r * power : 0);
}

/* For a half type two units in f32's last place will do, at a third of the instructions. */
template <class T, class R> OJ_DEVICE R quotient(R a, R b) {
#ifdef __CUDACC__
    if constexpr (oj_is_half_type<T>) {
        asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
    } else
#endif
        return a / b;
}

template <class T> struct binary_terms {
    static constexpr int operands = 3;
    using pack = oj_terms<T>;
    oj_operand<T> from[operands];
    int kind;
    oj_compute<T> factor;

    OJ_DEVICE pack load(const int64_t *at, int lanes) const {
        constexpr int N = oj_sweep_pack<T>;
        const T *first = from[0].data + at[0], *second = from[1].data + at[1];
        pack p, q, r = {};
        /* With no branch between them, both loads are under way at once. */
        if (lanes == N && from[0].moves && from[1].moves && oj_aligned<N>(first, second)) {
            p = oj_load_pack<N>(first);
            q = oj_load_pack<N>(second);
        } else {
            p = from[0].load(at[0], lanes);
            q = from[1].load(at[1], lanes);
        }
        if (kind >= OJ_BY_DIVISOR) r = from[2].load(at[2], lanes);
        auto each = [&](auto term) {
#pragma unroll
            for (int i = 0; i < N; i++) p.at[i] = term(p.at[i], q.at[i], r.at[i]);
            return p;
        };
        using R = oj_compute<T>;
        if (kind == OJ_ADD) return each([](R a, R b, R) { return a + b; });
        if (kind == OJ_SUB) return each([](R a, R b, R) { return a - b; });
        if (kind == OJ_MUL) return each([](R a, R b, R) { return a * b; });
        if (kind == OJ_DIV) return each([](R a, R b, R) { return quotient<T>(a, b); });
        if (kind == OJ_MAXIMUM) return each([](R a, R b, R) { return oj_larger()(a, b); });
        if (kind == OJ_MINIMUM) return each([](R a, R b, R) { return -oj_larger()(-a, -b); });
        if (kind == OJ_SCALED_SUM) return each([&](R a, R b, R) { return a + factor * b; });
        if (kind == OJ_IF_LARGER) return each([](R g, R a, R b) { return a > b ? g : a == b ? g / 2 : 0; });
        if (kind == OJ_BY_DIVISOR) return each([](R g, R a, R b) { return -g * (a / b / b); });
        return each([&](R a, R b, R c) { return power_term(kind, a, b, c); });
    }
};

template <class T> oj_status compute(const oj_args *args, const oj_binary_result &r) {
    auto operand = [&](int k) { return oj_operand<T>(r.sweep, k, r.operands[k]); };
    if (r.kind == OJ_COPIED || r.kind == OJ_SCALED)
        return oj_sweep_sum<T>(args, r.sweep, oj_elements<T>{operand(0), (T *)r.copy}, r.data,
                               r.kind == OJ_COPIED ? 1 : r.factor);
    return oj_sweep_sum<T>(
        args, r.sweep, binary_terms<T>{{operand(0), operand(1), operand(2)}, r.kind, (oj_compute<T>)r.factor},
        r.data);
}

template <class T> oj_status phase(const oj_args *args) {
    oj_binary_result results[2];
    for (int i = 0, count = oj_binary_results(args, results); i < count; i++)
        OJ_TRY(compute<T>(args, results[i]));
    return OJ_OK;
}

oj_status plan(const oj_args *args, oj_support *support) {
    oj_binary_result results[2];
    for (int i = 0, count = oj_binary_results(args, results); i < count; i++)
        support->workspace_bytes += oj_sweep_workspace<oj_summation<double>>(results[i].sweep);
    return OJ_OK;
}

constexpr oj_kernel kernel(const char *op) {
    return oj_with_integers({op, OJ_STORED_TYPES(phase), OJ_STORED_TYPES(phase), plan, OJ_AS_STORED});
}

} // namespace

extern "C" const oj_kernel oj_cuda_binary[] = {
    kernel("add"), kernel("sub"),     kernel("mul"),     kernel("div"),
    kernel("pow"), kernel("maximum"), kernel("minimum"), {}};
