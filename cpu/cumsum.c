/* Along the last axis a vector is scanned in its register, and only one addition waits for the vector
 * before. Along any other axis each row of a band of columns is added to the row before it. Backward is
 * the same from the other end. */
#include "ops/cumsum.h"
#include "cpu/family.h"

/* Columns in a band: long enough for the prefetcher, short enough to share out and to stay in L1. */
enum { BAND = 256 };

/* Scans `n` elements, and returns the new carry. */
OJ_INLINE vreal scan_vector(const real *from, real *to, int64_t n, vreal carry, bool reversed) {
    vreal total = v_load_part(from, n), running = total;
#pragma GCC unroll 4
    for (int distance = 1; distance < V_LANES; distance *= 2) {
        vreal other = v_exchange(total, distance);
        running += v_keep(v_mask_from_int((vi_iota() & distance) == (reversed ? 0 : distance)), other);
        total += other;
    }
    v_store_part(to, running + carry, n);
    return carry + total;
}

static void OJ_TYPED(scan_line)(const real *from, real *to, int64_t length, bool reversed) {
    vreal carry = {0};
    if (!reversed) {
        V_EACH_VECTOR(i, n, length, carry = scan_vector(from + i, to + i, n, carry, false));
        return;
    }
    V_EACH_VECTOR(i, n, length, {
        int64_t at = length - i - n;
        carry = scan_vector(from + at, to + at, n, carry, true);
    });
}

/* `step` leads from a row to the next, and is negative from the other end. */
static void OJ_TYPED(scan_band)(const real *from, real *to, int64_t rows, int64_t step, int64_t width) {
    memcpy(to, from, (size_t)width * sizeof(real));
    for (int64_t row = 1; row < rows; row++) {
        from += step;
        to += step;
        V_EACH_VECTOR(i, n, width,
                      v_store_part(to + i, v_load_part(to - step + i, n) + v_load_part(from + i, n), n));
    }
}

static oj_status scan(const oj_problem *p, const real *from, real *to, bool reversed) {
    oj_lines lines = oj_cumsum_lines(p);
    int64_t bands = oj_ceil_div(lines.inner, BAND);
    OJ_PARALLEL_FOR(2 * oj_count(&p->out[0]))
    for (int64_t task = 0; task < lines.outer * bands; task++) {
        int64_t column = task % bands * BAND, at = task / bands * lines.length * lines.inner + column;
        if (lines.inner == 1) {
            OJ_TYPED(scan_line)(from + at, to + at, lines.length, reversed);
            continue;
        }
        if (reversed) at += (lines.length - 1) * lines.inner;
        int64_t step = reversed ? -lines.inner : lines.inner, width = oj_min(BAND, lines.inner - column);
        OJ_TYPED(scan_band)(from + at, to + at, lines.length, step, width);
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    return scan(args->p, args->in[OJ_CUMSUM_X], args->out[0], false);
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    return scan(args->p, args->grad_y, args->grad[OJ_CUMSUM_X], true);
}

static oj_status scan_integers(const oj_args *args) {
    const oj_lines lines = oj_cumsum_lines(args->p);
    const int64_t slab = lines.length * lines.inner;
    const uint64_t *x = args->in[OJ_CUMSUM_X];
    uint64_t *y = args->out[0];
    OJ_PARALLEL_FOR(2 * lines.outer * slab)
    for (int64_t start = 0; start < lines.outer * slab; start += slab)
        for (int64_t i = start; i < start + slab; i++)
            y[i] = x[i] + (i - start < lines.inner ? 0 : y[i - lines.inner]);
    return OJ_OK;
}

OJ_CPU_KERNELS(cumsum) = {{"cumsum", OJ_TYPED(forward), OJ_TYPED(backward), .integers = scan_integers}, {0}};
