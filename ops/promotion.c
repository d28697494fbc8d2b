#include "ops/promotion.h"

enum { NONE = -1 };

static int category(int dtype) {
    return dtype == NONE ? 0 : dtype == OJ_BOOL ? 1 : oj_is_real((oj_dtype)dtype) ? 3 : 2;
}

static int wider(int a, int b) {
    if (category(a) != category(b)) return category(a) > category(b) ? a : b;
    if (a == b) return a;
    if (oj_dtypes[a].bytes != oj_dtypes[b].bytes) return oj_dtypes[a].bytes > oj_dtypes[b].bytes ? a : b;
    return oj_is_real((oj_dtype)a) ? OJ_F32 : OJ_I32;
}

static bool is_whole(double number) {
    return fabs(number) <= 0x1p53 && number == floor(number);
}

static bool takes_part(const oj_arg_def *def) {
    return !(def->flags & (OJ_INDEX | OJ_BOOLEAN | OJ_ANY_DTYPE | OJ_PARAMETER));
}

/* Whether an operand would be rounded if it were held in that half type. */
static bool needs_more_than(const oj_problem *p, const double *const *numbers, oj_dtype half) {
    for (int i = 0; i < p->op->input_count; i++) {
        if (!takes_part(&p->op->inputs[i])) continue;
        if (numbers[i] ? oj_round_to(half, *numbers[i]) != *numbers[i]
                       : p->in[i].present && oj_is_floating(p->in[i].dtype) && p->in[i].dtype != half)
            return true;
    }
    return false;
}

/* A 0-d tensor counts only where it is of a higher category than those with axes, and a number only
 * where it is higher than both. */
oj_promotion oj_promote(const oj_problem *p, const double *const *numbers) {
    oj_dtype usual = oj_compute_dtype(p->dtype);
    int ranks[3] = {NONE, NONE, NONE};
    bool is_floating = false, moves = false;
    for (int i = 0; i < p->op->input_count; i++) {
        if (!takes_part(&p->op->inputs[i]) || !(numbers[i] || p->in[i].present)) continue;
        is_floating |= !(p->op->inputs[i].flags & OJ_SAME_DTYPE);
        moves |= p->op->inputs[i].flags & OJ_MOVED;
        int *rank = &ranks[numbers[i] ? 2 : p->in[i].rank == 0];
        *rank = wider(*rank, (int)(!numbers[i] ? p->in[i].dtype : is_whole(*numbers[i]) ? OJ_I64 : usual));
    }
    int result = NONE;
    for (int i = 0; i < OJ_LENGTH(ranks); i++)
        if (category(ranks[i]) > category(result)) result = ranks[i];
    if (result == NONE) return (oj_promotion){p->dtype, p->dtype};
    is_floating |= oj_is_narrow((oj_dtype)result) && !moves;
    oj_dtype dtype = is_floating && !oj_is_floating((oj_dtype)result) ? usual : (oj_dtype)result;
    return (oj_promotion){dtype, oj_is_half(dtype) && needs_more_than(p, numbers, dtype) ? OJ_F32 : dtype};
}

oj_dtype oj_promoted_dtype(const oj_problem *p, oj_promotion promotion, int input, const double *number) {
    const oj_arg_def *def = &p->op->inputs[input];
    oj_dtype own = p->in[input].dtype, wide = oj_compute_dtype(promotion.working);
    if (takes_part(def)) return promotion.working;
    if (def->flags & OJ_PARAMETER) return !number && own == promotion.working ? own : wide;
    if (!number) return own;
    return def->flags & (OJ_INDEX | OJ_BOOLEAN) ? oj_usual_dtype(def, p->dtype) : oj_compute_dtype(p->dtype);
}
