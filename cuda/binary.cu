/* The terms of the binary operators and of their gradients. sweep.cuh has the kernels that broadcast them.
 * The kind of term is a run-time argument: these kernels wait for memory, and the branch is uniform. */
#include "cuda/elementwise.cuh"
#include "cuda/flat.cuh"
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

template <class R> struct formula {
    int kind;
    R factor;

    /* Those of two operands. For a half type the quick division will do. */
    template <class Each> OJ_DEVICE void of_two(bool is_half, Each each) const {
        if (kind == OJ_ADD) return each([](R a, R b, R) { return a + b; });
        if (kind == OJ_SUB) return each([](R a, R b, R) { return a - b; });
        if (kind == OJ_MUL) return each([](R a, R b, R) { return a * b; });
        if (kind == OJ_DIV && is_half) return each([](R a, R b, R) { return oj_quick_quotient(a, b); });
        if (kind == OJ_DIV) return each([](R a, R b, R) { return a / b; });
        if (kind == OJ_MAXIMUM) return each([](R a, R b, R) { return oj_larger()(a, b); });
        if (kind == OJ_MINIMUM) return each([](R a, R b, R) { return -oj_larger()(-a, -b); });
        each([&](R a, R b, R) { return a + factor * b; });
    }

    /* Those of three, and the power. */
    template <class Each> OJ_DEVICE void of_rest(Each each) const {
        if (kind == OJ_IF_LARGER) return each([](R g, R a, R b) { return a > b ? g : a == b ? g / 2 : 0; });
        if (kind == OJ_BY_DIVISOR) return each([](R g, R a, R b) { return -g * (a / b / b); });
        each([&](R a, R b, R c) { return power_term(kind, a, b, c); });
    }
};

template <class T> struct binary_terms {
    static constexpr int operands = 3;
    using pack = oj_terms<T>;
    oj_operand<T> from[operands];
    formula<oj_compute<T>> f;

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
        if (f.kind >= OJ_BY_DIVISOR) r = from[2].load(at[2], lanes);
        auto each = [&](auto term) {
            OJ_UNROLLED (i, N) p.at[i] = term(p.at[i], q.at[i], r.at[i]);
        };
        if (f.kind >= OJ_BY_DIVISOR || f.kind == OJ_POW)
            f.of_rest(each);
        else
            f.of_two(oj_is_half_type<T>, each);
        return p;
    }
};

/* Without a broadcast, in f32 or a half type. The power has a kernel of its own, for its registers. */
template <bool is_power>
__global__ void flat_terms(void *to, const void *a, const void *b, oj_dtype dtype, formula<float> f,
                           oj_flat<> flat) {
    oj_pack<float, OJ_FLAT_HELD> in[2];
    flat.load(in, {a, b}, dtype);
    auto each = [&](auto term) {
        OJ_UNROLLED (i, OJ_FLAT_HELD) in[0].at[i] = term(in[0].at[i], in[1].at[i], 0);
    };
    if (is_power)
        each([](float base, float exponent, float) { return powf(base, exponent); });
    else
        f.of_two(dtype != OJ_F32, each);
    flat.store(to, dtype, in[0]);
}

template <class T> oj_status compute(const oj_args *args, const oj_binary_result &r) {
    if (r.kind == OJ_COPIED || r.kind == OJ_SCALED)
        return oj_cuda_sum(args, r.sweep, r.operands[0], r.data, r.kind == OJ_COPIED ? 1 : r.factor, r.copy);
    if (sizeof(T) <= sizeof(float) && r.kind < OJ_BY_DIVISOR && oj_is_flat(r.sweep, r.operands, 2)) {
        oj_flat<> flat(r.sweep.kept.count, r.data, r.operands[0], r.operands[1]);
        return oj_launch(args->call, r.kind == OJ_POW ? flat_terms<true> : flat_terms<false>, flat.grid(),
                         r.data, r.operands[0], r.operands[1], args->p->dtype, {r.kind, (float)r.factor},
                         flat);
    }
    auto operand = [&](int k) { return oj_operand<T>(r.sweep, k, r.operands[k]); };
    return oj_sweep_sum<T>(
        args, r.sweep,
        binary_terms<T>{{operand(0), operand(1), operand(2)}, {r.kind, (oj_compute<T>)r.factor}}, r.data);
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
