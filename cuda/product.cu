/* A warp scans a line, 32 elements at a time; where lines lie side by side, a thread does. Backward never
 * divides: it stores the products before each element, and scans later = g + x later from the other end.
 * The forward of a floating prod needs no scan, and is a sweep. */
#include "cuda/sweep.cuh"

extern "C" {
#include "ops/product.h"
}

namespace {

constexpr int THREADS = 128;

/* The map t -> times t + plus. */
template <class T> struct affine {
    T times, plus;

    OJ_DEVICE T of(T t) const { return times * t + plus; }
    OJ_DEVICE affine after(affine first) const { return {times * first.times, of(first.plus)}; }
};

/* A product on its own, since adding 0 times an infinity would spoil it. */
template <class T> struct factor {
    T times;

    OJ_DEVICE factor after(factor first) const { return {times * first.times}; }
};

/* Composes the maps of a team's lanes: those before this one, and all. The whole warp calls it. */
template <class Map> OJ_DEVICE Map scan_team(Map &total, Map before, int team) {
    for (int mask = 1; mask < team; mask *= 2) {
        Map other = oj_shuffle_xor(total, mask);
        if (threadIdx.x & mask) before = before.after(other);
        total = threadIdx.x & mask ? total.after(other) : other.after(total);
    }
    return before;
}

struct walk : oj_lines {
    int team;
    bool running;
    oj_dtype dtype; /* of x, y and grad.y. grad.x is in the compute type */

    explicit walk(const oj_problem *p)
        : oj_lines(oj_reduced_lines(p)), team(outer * inner < 4096 || inner == 1 ? OJ_WARP : 1),
          running(p->op->tag == OJ_CUMPROD), dtype(p->dtype) {
        while (team > 1 && team >= 2 * length) team /= 2;
    }

    __host__ __device__ int64_t threads() const {
        return (outer * inner * team + OJ_WARP - 1) / OJ_WARP * OJ_WARP;
    }

    /* Where a line begins, or -1 past the last. */
    OJ_DEVICE int64_t start_of(int64_t line) const {
        return line < outer * inner ? line / inner * length * inner + line % inner : -1;
    }

    /* Where position k of that line lies, or -1 where there is none. */
    OJ_DEVICE int64_t at(int64_t start, int64_t k) const {
        return start >= 0 && k >= 0 && k < length ? start + k * inner : -1;
    }
};

/* Stores each product with its element, or without it. Returns the whole line's. */
template <class T>
OJ_DEVICE T multiply_line(void *to, oj_dtype to_dtype, const void *x, const walk &w, int64_t thread,
                          bool inclusive) {
    T carry = 1;
    int64_t start = w.start_of(thread / w.team), member = thread % w.team;
    for (int64_t first = 0; first < w.length; first += w.team) {
        int64_t i = w.at(start, first + member);
        factor<T> own = {i < 0 ? T(1) : oj_load_any<T>(x, w.dtype, i)}, total = own;
        T before = carry * scan_team(total, {1}, w.team).times;
        if (to && i >= 0) oj_store_any(to, to_dtype, i, inclusive ? before * own.times : before);
        carry *= total.times;
    }
    return carry;
}

template <class T> __global__ void multiply(T *y, const void *x, walk w) {
    OJ_GRID_LOOP(thread, w.threads()) {
        T product = multiply_line<T>(w.running ? y : nullptr, w.dtype, x, w, thread, true);
        if (!w.running && thread % w.team == 0 && thread / w.team < w.outer * w.inner)
            oj_store_any(y, w.dtype, thread / w.team, product);
    }
}

template <class T> __global__ void products_before(T *grad_x, const void *x, walk w) {
    OJ_GRID_LOOP(thread, w.threads()) multiply_line<T>(grad_x, OJ_F32, x, w, thread, false);
}

template <class T> __global__ void times_later(T *grad_x, const void *x, const void *grad_y, walk w) {
    OJ_GRID_LOOP(thread, w.threads()) {
        int64_t line = thread / w.team, start = w.start_of(line), member = thread % w.team;
        T carry = 0;
        for (int64_t first = 0; first < w.length; first += w.team) {
            int64_t k = w.length - 1 - first - member, i = w.at(start, k);
            affine<T> own = {1, 0};
            if (i >= 0 && k + 1 < w.length) own.times = oj_load_any<T>(x, w.dtype, i + w.inner);
            if (i >= 0 && (w.running || k + 1 == w.length))
                own.plus = oj_load_any<T>(grad_y, w.dtype, w.running ? i : line);
            affine<T> total = own, before = scan_team(total, {1, 0}, w.team);
            if (i >= 0) grad_x[i] *= own.of(before.of(carry));
            carry = total.of(carry);
        }
    }
}

template <class T> oj_status forward(const oj_args *args) {
    walk w(args->p);
    return oj_launch(args->call, multiply<T>, oj_grid_for(w.threads(), THREADS), (T *)args->out[0],
                     args->in[OJ_REDUCE_X], w);
}

template <class T> struct multiplication {
    using state = oj_compute<T>;
    T *result;

    OJ_DEVICE static state empty() { return 1; }
    OJ_DEVICE static void add(state &product, state term, int64_t /* offset */) { product *= term; }
    OJ_DEVICE state operator()(state a, state b) const { return a * b; }
    OJ_DEVICE void finish(int64_t i, state product) const { result[i] = oj_narrow<T>(product); }
};

template <class T> oj_status prod_forward(const oj_args *args) {
    oj_sweep sweep = oj_reducing_sweep(args->p);
    return oj_sweep_reduce(args, sweep, oj_elements<T>{{sweep, 0, args->in[OJ_REDUCE_X]}},
                           multiplication<T>{(T *)args->out[0]});
}

oj_status prod_plan(const oj_args *args, oj_support *support) {
    if (args->call->phase == OJ_FORWARD)
        support->workspace_bytes = oj_sweep_workspace<multiplication<double>>(oj_reducing_sweep(args->p));
    return OJ_OK;
}

template <class T> oj_status backward(const oj_args *args) {
    walk w(args->p);
    oj_grid grid = oj_grid_for(w.threads(), THREADS);
    T *grad_x = (T *)args->grad[OJ_REDUCE_X];
    const void *x = args->in[OJ_REDUCE_X];
    OJ_TRY(oj_launch(args->call, products_before<T>, grid, grad_x, x, w));
    return oj_launch(args->call, times_later<T>, grid, grad_x, x, args->grad_y, w);
}

} // namespace

extern "C" const oj_kernel oj_cuda_product[] = {
    oj_with_integers({"prod", OJ_STORED_TYPES(prod_forward), OJ_WIDENED_TYPES(backward), prod_plan,
                      OJ_AS_STORED, 0, OJ_BIT(OJ_REDUCE_X)},
                     forward<oj_word>),
    oj_with_integers({"cumprod", OJ_WIDENED_TYPES(forward), OJ_WIDENED_TYPES(backward), nullptr, OJ_AS_STORED,
                      0, OJ_BIT(OJ_REDUCE_X)},
                     forward<oj_word>),
    {},
};
