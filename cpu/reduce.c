/* sum, mean and amax are sweeps (sweep.c), and so are their gradients. argmax has loops of its own. The
 * smallest x is found as the largest -x. */
#include "ops/reduce.h"
#include "cpu/sweep.h"

enum { IS_TOP, SHARE };

/* The operands are x, y and, for SHARE, what each tied element takes. */
static void OJ_TYPED(tie_terms)(int kind, oj_terms to, const oj_run *operands) {
    const real one = 1;
    const oj_run x = operands[0], y = operands[1],
                 share = kind == SHARE ? operands[2] : (oj_run){&one, false};
    V_WRITE(to.data, to.count, to.streams, i, n,
            v_keep(oj_run_load(x, i, n) == oj_run_load(y, i, n), oj_run_load(share, i, n)));
}

static void OJ_TYPED(negated_terms)(int kind, oj_terms to, const oj_run *operands) {
    (void)kind;
    V_WRITE(to.data, to.count, to.streams, i, n, -oj_run_load(operands[0], i, n));
}

/* Over the positions of x, with operands x, y and one more like y. The result is like y, or like x. */
static oj_sweep sweep_of(const oj_problem *p, int operand_count, bool reduces) {
    const oj_desc *x = &p->in[OJ_REDUCE_X], y = oj_reduced_shape(p);
    const oj_desc *operands[] = {x, operand_count > 1 ? &y : NULL, operand_count > 2 ? &y : NULL};
    return oj_plan_sweep(x, reduces ? &y : x, operands);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    const oj_problem *p = args->p;
    bool forward = args->call->phase == OJ_FORWARD;
    if (!forward) oj_carve(NULL, &support->workspace_bytes, (size_t)oj_count(p->out) * sizeof(real));
    if (forward || p->op->tag >= OJ_AMAX) {
        oj_sweep sweep = sweep_of(p, forward ? 1 : 2, true);
        support->workspace_bytes += oj_sweep_workspace(&sweep);
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(reduce)(const oj_args *args) {
    const oj_problem *p = args->p;
    oj_sweep_job job = {
        sweep_of(p, 1, true), {args->in[OJ_REDUCE_X]}, .cost = 1, .largest = p->op->tag >= OJ_AMAX};
    if (oj_seeks_least(p)) {
        job.terms = OJ_TYPED(negated_terms);
        job.divisor = -1;
    }
    if (p->op->tag == OJ_MEAN) job.divisor = job.sweep.reduced.count ? (real)job.sweep.reduced.count : NAN;
    oj_run_sweep(&job, args->out[0], args->workspace);
    return OJ_OK;
}

static oj_status OJ_TYPED(sum_backward)(const oj_args *args) {
    const oj_problem *p = args->p;
    const oj_desc *x = &p->in[OJ_REDUCE_X], y = oj_reduced_shape(p);
    const real *each = args->grad_y;
    if (p->op->tag == OJ_MEAN) {
        real *divided = args->workspace, terms = (real)oj_reduced_count(p);
        const int64_t count = oj_count(&y);
        V_EACH_VECTOR(i, n, count, v_store_part(divided + i, v_load_part(each + i, n) / terms, n));
        each = divided;
    }
    oj_sweep_job job = {oj_plan_sweep(x, x, (const oj_desc *[]){&y, NULL, NULL}), {each}, .cost = 1};
    oj_run_sweep(&job, args->grad[OJ_REDUCE_X], NULL);
    return OJ_OK;
}

/* Tied elements share evenly. */
static oj_status OJ_TYPED(amax_backward)(const oj_args *args) {
    const oj_problem *p = args->p;
    const int64_t count = oj_count(p->out);
    const real *x = args->in[OJ_REDUCE_X], *y = args->out[0], *g = args->grad_y;
    size_t used = 0;
    real *shares = oj_carve(args->workspace, &used, (size_t)count * sizeof(real));
    oj_sweep_job ties = {sweep_of(p, 2, true), {x, y}, OJ_TYPED(tie_terms), IS_TOP, .cost = 1};
    oj_run_sweep(&ties, shares, oj_carve(args->workspace, &used, 0));
    V_EACH_VECTOR(i, n, count,
                  v_store_part(shares + i, v_load_part(g + i, n) / v_load_part(shares + i, n), n));
    oj_sweep_job spread = {sweep_of(p, 3, false), {x, y, shares}, OJ_TYPED(tie_terms), SHARE, .cost = 2};
    oj_run_sweep(&spread, args->grad[OJ_REDUCE_X], NULL);
    return OJ_OK;
}

/* argmax finds the first largest element of each chunk of a line, and then of the chunks. */
enum { CHUNK = 32768, BLOCK = 256 };

static int64_t chunk_length(oj_lines lines) {
    return lines.inner == 1 ? CHUNK : BLOCK;
}

OJ_INLINE bool beats(real x, real best) {
    return !(x <= best) && !isnan(best);
}

/* Comparing whole blocks leaves one to search. */
static int64_t OJ_TYPED(first_largest)(const real *x, int64_t count, real sign) {
    real best = -INFINITY;
    int64_t start = 0;
    for (int64_t block = 0; block < count; block += BLOCK) {
        const int64_t length = oj_min(BLOCK, count - block);
        vreal top = v_set(-INFINITY);
        vmask has_nan = {0};
        V_EACH_VECTOR(i, n, length, {
            v_look_ahead(x + block + i);
            vreal v = sign * v_load_or(x + block + i, n, -sign * INFINITY);
            top = v_max(v, top);
            has_nan |= v_is_nan(v);
        });
        if (!v_any(has_nan | (top > best))) continue;
        start = block;
        best = v_any(has_nan) ? NAN : v_largest(top);
        if (isnan(best)) break;
    }
    for (;; start += V_LANES) {
        vreal v = sign * v_load_or(x + start, count - start, -sign * INFINITY);
        unsigned found = v_mask_bits((v == best) | v_is_nan(v));
        if (found) return start + __builtin_ctz(found);
    }
}

/* The same for `width` lines side by side, of at most BLOCK elements, so that a `real` can count them. */
static void OJ_TYPED(first_largest_across)(int64_t *at, const real *x, int64_t width, int64_t begin,
                                           int64_t end, int64_t stride, real sign) {
    _Alignas(64) real best[BLOCK], rows[BLOCK] = {0};
    for (int64_t i = 0; i < width; i += V_LANES) v_store(best + i, v_set(-INFINITY));
    for (int64_t row = begin; row < end; row++) {
        V_EACH_VECTOR(i, n, width, {
            vreal v = sign * v_load_part(x + row * stride + i, n);
            vreal top = v_load(best + i);
            vmask wins = ~((v <= top) | v_is_nan(top));
            v_store(best + i, v_select(wins, v, top));
            v_store(rows + i, v_select(wins, v_set((real)(row - begin)), v_load(rows + i)));
        });
    }
    for (int64_t i = 0; i < width; i++) at[i] = begin + (int64_t)rows[i];
}

static oj_status argmax_plan(const oj_args *args, oj_support *support) {
    oj_lines lines = oj_reduced_lines(args->p);
    int64_t chunks = oj_ceil_div(lines.length, chunk_length(lines));
    support->workspace_bytes = chunks > 1 ? (size_t)(chunks * oj_count(args->p->out)) * sizeof(int64_t) : 0;
    return OJ_OK;
}

/* `found` has a position for each chunk and line. */
static void choose_among_chunks(int64_t *y, const int64_t *found, int64_t chunks, const real *x,
                                oj_lines lines, real sign) {
    const int64_t count = lines.outer * lines.inner;
    OJ_PARALLEL_FOR(16 * count * chunks)
    for (int64_t line = 0; line < count; line++) {
        const real *start = x + oj_line_start(&lines, line);
        y[line] = found[line];
        for (int64_t chunk = 1; chunk < chunks; chunk++) {
            int64_t at = found[chunk * count + line];
            if (beats(sign * start[at * lines.inner], sign * start[y[line] * lines.inner])) y[line] = at;
        }
    }
}

static oj_status OJ_TYPED(argmax)(const oj_args *args) {
    const oj_lines lines = oj_reduced_lines(args->p);
    const int64_t length = chunk_length(lines), chunks = oj_ceil_div(lines.length, length);
    const int64_t tiles = oj_ceil_div(lines.inner, BLOCK);
    const real *x = args->in[OJ_REDUCE_X], sign = oj_seeks_least(args->p) ? -1 : 1;
    int64_t *positions = args->out[oj_position_result(args->p)],
            *found = chunks > 1 ? args->workspace : positions;
    OJ_PARALLEL_FOR(lines.outer * lines.length * lines.inner)
    for (int64_t task = 0; task < lines.outer * chunks * tiles; task++) {
        int64_t outer = task / tiles / chunks, chunk = task / tiles % chunks, column = task % tiles * BLOCK;
        int64_t begin = chunk * length, end = oj_min(begin + length, lines.length);
        const real *start = x + outer * lines.length * lines.inner + column;
        int64_t *at = found + (chunk * lines.outer + outer) * lines.inner + column;
        if (lines.inner == 1)
            *at = begin + OJ_TYPED(first_largest)(start + begin, end - begin, sign);
        else
            OJ_TYPED(first_largest_across)
        (at, start, oj_min(BLOCK, lines.inner - column), begin, end, lines.inner, sign);
    }
    if (chunks > 1) choose_among_chunks(positions, found, chunks, x, lines, sign);
    return OJ_OK;
}

static oj_status OJ_TYPED(max)(const oj_args *args) {
    const oj_lines lines = oj_reduced_lines(args->p);
    const real *x = args->in[OJ_REDUCE_X];
    const int64_t *positions = args->out[1];
    real *y = args->out[0];
    OJ_TYPED(argmax)(args);
    for (int64_t line = 0; line < lines.outer * lines.inner; line++)
        y[line] = x[oj_line_start(&lines, line) + positions[line] * lines.inner];
    return OJ_OK;
}

static oj_status OJ_TYPED(max_backward)(const oj_args *args) {
    const oj_lines lines = oj_reduced_lines(args->p);
    const real *g = args->grad_y;
    const int64_t *positions = args->out[1];
    real *grad_x = args->grad[OJ_REDUCE_X];
    memset(grad_x, 0, oj_staged_bytes(args, &args->p->in[OJ_REDUCE_X]));
    for (int64_t line = 0; line < lines.outer * lines.inner; line++)
        grad_x[oj_line_start(&lines, line) + positions[line] * lines.inner] = g[line];
    return OJ_OK;
}

static oj_status reduce_integers(const oj_args *args) {
    const oj_sweep sweep = oj_reducing_sweep(args->p);
    const int positions = oj_position_result(args->p);
    const bool least = oj_seeks_least(args->p), sums = args->p->op->tag == OJ_SUM;
    const int64_t *x = args->in[OJ_REDUCE_X];
    OJ_PARALLEL_FOR(4 * sweep.kept.count * sweep.reduced.count)
    for (int64_t i = 0; i < sweep.kept.count; i++) {
        int64_t start = oj_nest_offset(&sweep.kept, i), best = 0, position = 0;
        uint64_t total = 0;
        for (int64_t k = 0; k < sweep.reduced.count; k++) {
            const int64_t term = x[start + oj_nest_offset(&sweep.reduced, k)];
            total += (uint64_t)term;
            if (k > 0 && (least ? term >= best : term <= best)) continue;
            best = term;
            position = k;
        }
        ((int64_t *)args->out[0])[i] = sums ? (int64_t)total : best;
        if (positions >= 0) ((int64_t *)args->out[positions])[i] = position;
    }
    return OJ_OK;
}

OJ_CPU_KERNELS(reduce) = {
    {"sum", OJ_TYPED(reduce), OJ_TYPED(sum_backward), plan, .integers = reduce_integers},
    {"mean", OJ_TYPED(reduce), OJ_TYPED(sum_backward), plan},
    {"amax", OJ_TYPED(reduce), OJ_TYPED(amax_backward), plan, .integers = reduce_integers},
    {"amin", OJ_TYPED(reduce), OJ_TYPED(amax_backward), plan, .integers = reduce_integers},
    {"argmax", OJ_TYPED(argmax), NULL, argmax_plan, .integers = reduce_integers},
    {"argmin", OJ_TYPED(argmax), NULL, argmax_plan, .integers = reduce_integers},
    {"max", OJ_TYPED(max), OJ_TYPED(max_backward), argmax_plan, .integers = reduce_integers},
    {"min", OJ_TYPED(max), OJ_TYPED(max_backward), argmax_plan, .integers = reduce_integers},
    {0},
};
