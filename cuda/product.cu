/* A warp scans a line, 32 elements at a time; where lines lie side by side, a thread does. Backward never
 * divides: it stores the products before each element, and scans later = g + x later from the other end. */
#include "cuda/common.cuh"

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

    explicit walk(const oj_problem *p)
        : oj_lines(oj_reduced_lines(p)), team(outer * inner < 4096 || inner == 1 ? OJ_WARP : 1),
          running(p->op->tag == OJ_CUMPROD) {
        while (team > 1 && team >= 2 * length) team /= 2;
    }

    __host__ __device__ int64_t threads() const {
        return (outer * inner * team + OJ_WARP - 1) / OJ_WARP * OJ_WARP;
    }

    /* Where position k of a line lies, or -1 where there is none. */
    OJ_DEVICE int64_t at(int64_t line, int64_t k) const {
        return line < outer * inner && k < length ? (line / inner * length + k) * inner + line % inner : -1;
    }
};

/* Stores each product with its element, or without it. Returns the whole line's. */
template <class T>
OJ_DEVICE T multiply_line(T *to, const T *x, const walk &w, int64_t thread, bool inclusive) {
    T carry = 1;
    for (int64_t first = 0; first < w.length; first += w.team) {
        int64_t i = w.at(thread / w.team, first + thread % w.team);
        factor<T> own = {i < 0 ? T(1) : x[i]}, total = own;
        T before = carry * scan_team(total, {1}, w.team).times;
        if (to && i >= 0) to[i] = inclusive ? before * own.times : before;
        carry *= total.times;
    }
    return carry;
}

template <class T> __global__ void multiply(T *y, const T *x, walk w) {
    OJ_GRID_LOOP(thread, w.threads()) {
        T product = multiply_line(w.running ? y : nullptr, x, w, thread, true);
        if (!w.running && thread % w.team == 0 && thread / w.team < w.outer * w.inner)
            y[thread / w.team] = product;
    }
}

template <class T> __global__ void products_before(T *grad_x, const T *x, walk w) {
    OJ_GRID_LOOP(thread, w.threads()) multiply_line(grad_x, x, w, thread, false);
}

template <class T> __global__ void times_later(T *grad_x, const T *x, const T *grad_y, walk w) {
    OJ_GRID_LOOP(thread, w.threads()) {
        int64_t line = thread / w.team;
        T carry = 0;
        for (int64_t first = 0; first < w.length; first += w.team) {
            int64_t k = w.length - 1 - first - thread % w.team, i = k < 0 ? -1 : w.at(line, k);
            affine<T> own = {1, 0};
            if (i >= 0 && k + 1 < w.length) own.times = x[i + w.inner];
            if (i >= 0) own.plus = w.running ? grad_y[i] : k + 1 == w.length ? grad_y[line] : 0;
            affine<T> total = own, before = scan_team(total, {1, 0}, w.team);
            if (i >= 0) grad_x[i] *= own.of(before.of(carry));
            carry = total.of(carry);
        }
    }
}

template <class T> oj_status forward(const oj_args *args) {
    walk w(args->p);
    return oj_launch(args->call, multiply<T>, oj_grid_for(w.threads(), THREADS), (T *)args->out[0],
                     (const T *)args->in[OJ_REDUCE_X], w);
}

template <class T> oj_status backward(const oj_args *args) {
    walk w(args->p);
    oj_grid grid = oj_grid_for(w.threads(), THREADS);
    T *grad_x = (T *)args->grad[OJ_REDUCE_X];
    const T *x = (const T *)args->in[OJ_REDUCE_X];
    OJ_TRY(oj_launch(args->call, products_before<T>, grid, grad_x, x, w));
    return oj_launch(args->call, times_later<T>, grid, grad_x, x, (const T *)args->grad_y, w);
}

constexpr oj_kernel row(const char *op) {
    return oj_with_integers({op, OJ_WIDENED_TYPES(forward), OJ_WIDENED_TYPES(backward)}, forward<oj_word>);
}

} // namespace

extern "C" const oj_kernel oj_cuda_product[] = {row("prod"), row("cumprod"), {}};
