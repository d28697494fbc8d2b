/* The terms of the binary operators and of their gradients. sweep.c has the loops around them. */
#include "cpu/elementwise.h"
#include "cpu/sweep.h"
#include "kernels/binary_terms.h"

#if OJ_REAL_BITS == 32
typedef double vwide __attribute__((vector_size(2 * V_BYTES)));

/* exp(b log |a|), with the logarithm and the product in f64, since their error is multiplied by the size of
 * the product. libmvec's pow is several times slower, and takes only the vectors with a special case. */
OJ_INLINE vreal power(vreal a, vreal b) {
    /* |a| = 2^e m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh(s). */
    const int32_t root_half = 0x3f3504f3;
    vint e = ((vint)v_abs(a) - root_half) >> 23;
    vwide m = __builtin_convertvector((vreal)((vint)v_abs(a) - e * (1 << 23)), vwide);
    vwide s = (m - 1) / (m + 1), z = s * s;
    vwide log_m = s * (2 + z * (2. / 3 + z * (2. / 5 + z * (2. / 7 + z * (2. / 9 + z * (2. / 11))))));
    vwide product = __builtin_convertvector(b, vwide) * (__builtin_convertvector(e, vwide) * M_LN2 + log_m);
    vreal high = __builtin_convertvector(product, vreal);
    vreal low = __builtin_convertvector(product - __builtin_convertvector(high, vwide), vreal);

    vmask whole = v_floor(b) == b, odd = whole & (v_floor(b / 2) != b / 2);
    if (!v_all((v_abs(a) >= FLT_MIN) & (v_abs(a) <= FLT_MAX) & (v_abs(high) < 87) & ((a > 0) | whole)))
        return v_pow(a, b);
    vreal y = v_exp(high);
    return v_copysign(v_fma(y, low, y), v_keep(odd, a));
}
#else
#define power v_pow
#endif

OJ_INLINE vreal term(int kind, vreal p, vreal q, vreal r, real factor) {
    switch (kind) {
    case OJ_ADD: return p + q;
    case OJ_SUB: return p - q;
    case OJ_MUL: return p * q;
    case OJ_DIV: return p / q;
    case OJ_POW: return power(p, q);
    case OJ_MAXIMUM: return v_max_nan(p, q);
    case OJ_MINIMUM: return v_min_nan(p, q);
    case OJ_SCALED_SUM: return v_fma(q, v_set(factor), p);
    case OJ_SCALED: return p * factor;
    case OJ_IF_LARGER: return v_select(q == r, p / 2, v_keep(q > r, p));
    case OJ_BY_DIVISOR: return -p * (q / r / r);
    case OJ_BY_BASE: return p * v_keep(r != 0, r * power(q, r - 1));
    /* At a base of 0, y exceeds 1 just where the exponent is negative. */
    default: return p * v_keep((q != 0) | (v_abs(r) > 1), r * v_log(q));
    }
}

OJ_INLINE void map(int kind, oj_terms to, const oj_run *operands) {
    const oj_run p = operands[0], q = operands[kind == OJ_SCALED ? 0 : 1],
                 r = operands[kind > OJ_SCALED ? 2 : 0];
    V_WRITE(to.data, to.count, to.streams, i, n,
            term(kind, oj_run_load(p, i, n), oj_run_load(q, i, n), oj_run_load(r, i, n), to.parameter));
}

static void OJ_TYPED(binary_terms)(int kind, oj_terms to, const oj_run *operands) {
    switch (kind) {
    case OJ_ADD: map(OJ_ADD, to, operands); break;
    case OJ_SUB: map(OJ_SUB, to, operands); break;
    case OJ_MUL: map(OJ_MUL, to, operands); break;
    case OJ_DIV: map(OJ_DIV, to, operands); break;
    case OJ_POW: map(OJ_POW, to, operands); break;
    case OJ_MAXIMUM: map(OJ_MAXIMUM, to, operands); break;
    case OJ_MINIMUM: map(OJ_MINIMUM, to, operands); break;
    case OJ_SCALED_SUM: map(OJ_SCALED_SUM, to, operands); break;
    case OJ_SCALED: map(OJ_SCALED, to, operands); break;
    case OJ_IF_LARGER: map(OJ_IF_LARGER, to, operands); break;
    case OJ_BY_DIVISOR: map(OJ_BY_DIVISOR, to, operands); break;
    case OJ_BY_BASE: map(OJ_BY_BASE, to, operands); break;
    default: map(OJ_BY_EXPONENT, to, operands); break;
    }
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_binary_result results[2];
    for (int i = 0, count = oj_binary_results(args, results); i < count; i++)
        support->workspace_bytes += oj_sweep_workspace(&results[i].sweep);
    return OJ_OK;
}

static oj_status OJ_TYPED(binary)(const oj_args *args) {
    oj_binary_result results[2];
    for (int i = 0, count = oj_binary_results(args, results); i < count; i++) {
        const oj_binary_result *r = &results[i];
        oj_sweep_job job = {.sweep = r->sweep,
                            .operands = {r->operands[0], r->operands[1], r->operands[2]},
                            .terms = r->kind == OJ_COPIED ? NULL : OJ_TYPED(binary_terms),
                            .kind = r->kind,
                            .copy = r->copy,
                            .parameter = (real)r->factor,
                            .cost = args->p->op->tag == OJ_POW ? 12 : 3};
        oj_run_sweep(&job, r->data, args->workspace);
    }
    return OJ_OK;
}

#define KERNEL(op) \
    { op, OJ_TYPED(binary), OJ_TYPED(binary), plan, .integers = oj_cpu_integers }

OJ_CPU_KERNELS(binary) = {KERNEL("add"), KERNEL("sub"),     KERNEL("mul"),     KERNEL("div"),
                          KERNEL("pow"), KERNEL("maximum"), KERNEL("minimum"), {0}};
