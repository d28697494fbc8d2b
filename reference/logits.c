#include "reference/logits.h"

oj_logits oj_logits_of(const oj_ref *ref, const oj_balls *x, oj_lines lines, bool logarithmic,
                       double common) {
    return (oj_logits){ref->how,    x,      lines,
                       logarithmic, common, .powers = OJ_NEW(ref->scratch, double, lines.length)};
}

double oj_sum_of_powers(const oj_balls *x, oj_lines lines, int64_t line) {
    int64_t start = oj_line_start(&lines, line);
    double largest = -INFINITY, sum = 0;
    for (int64_t k = 0; k < lines.length; k++)
        largest = fmax(largest, oj_value_at(x, start + k * lines.inner));
    for (int64_t k = 0; k < lines.length; k++) sum += exp(oj_value_at(x, start + k * lines.inner) - largest);
    return sum;
}

/* `x` and `shifted` may be one. */
OJ_ON_VECTORS static void shift_all(const oj_rounding *given, const oj_strip *x, int64_t count, double extent,
                                    double largest, oj_strip *shifted) {
    oj_rounding unstaged = *given;
    unstaged.declared = 0;
    OJ_ALONG_STRIP(&unstaged, extent + fabs(largest), count,
                   oj_strip_set(shifted, j, oj_shifted_logit(how, largest, x->v[j])));
}

/* oj_power_of_logit of each, from their `values`. */
static void raise_all(const oj_rounding *how, oj_strip *shifted, const double *values, int64_t count,
                      oj_strip *powers) {
    oj_exp_strip(how, shifted, values, count, powers);
    if (how->declared & OJ_ROUNDS_STAGES) oj_store_strip(how, powers, count);
    if (isfinite(oj_strip_extent(shifted, count))) return;
    for (int64_t j = 0; j < count; j++)
        if (oj_is_unspecified(oj_strip_at(shifted, j))) oj_strip_set(powers, j, oj_exact(0));
}

static oj_logit_range range_of(const oj_logits *l) {
    oj_logit_range range = {0};
    oj_strip x;
    OJ_EACH_PIECE (piece, l->lines.length) {
        oj_read_strip(&x, l->x, l->elements, piece);
        for (int64_t j = 0; j < piece.count; j++) oj_add_to_range(&range, oj_strip_at(&x, j));
    }
    return range;
}

OJ_INNER_LOOP static void add_powers(const oj_rounding how, oj_power_tally *tally, const oj_strip *powers,
                                     int64_t count, double *values) {
    oj_power_tally own = *tally;
    for (int64_t j = 0; j < count; j++) oj_add_power(&how, &own, oj_strip_at(powers, j));
    memcpy(values, powers->v, (size_t)count * sizeof *values);
    *tally = own;
}

OJ_INNER_LOOP static oj_logit_errors errors_of(const oj_logits *l) {
    const double log_sum = l->line.errors.log_sum;
    oj_logit_tally tally = {0};
    for (int64_t k = 0; k < l->lines.length; k++)
        oj_logit_tally_add(&tally, oj_read(l->x, l->elements.start + k * l->elements.step),
                           oj_probability_in(&l->line, l->logarithmic, l->powers[k]), log_sum);
    return oj_logit_errors_from(&tally, log_sum);
}

void oj_measure_line(oj_logits *l, int64_t line) {
    l->elements = oj_run_from(oj_line_start(&l->lines, line), l->lines.inner);
    l->line = (oj_line_of_logits){range_of(l)};
    if (!oj_has_softmax(&l->line.range)) return;
    oj_power_tally tally = {0};
    oj_strip x, powers;
    OJ_EACH_PIECE (piece, l->lines.length) {
        shift_all(l->how, &x, piece.count, oj_read_strip(&x, l->x, l->elements, piece), l->line.range.largest,
                  &x);
        raise_all(l->how, &x, NULL, piece.count, &powers);
        add_powers(*l->how, &tally, &powers, piece.count, l->powers + piece.first);
    }
    oj_scale_line(l->how, l->logarithmic, &tally, &l->line);
    l->line.scale = oj_shared(l->line.scale, l->common);
    if (l->line.range.widest > 0) l->line.errors = errors_of(l);
}

/* Of the shifted logits, or of their powers. */
OJ_ON_VECTORS static void scale_all(const oj_logits *l, const oj_strip *from, int64_t count, oj_strip *y) {
    const oj_line_of_logits line = l->line;
    const double reach = oj_strip_extent(from, count) * oj_extent_of(line.scale);
    oj_rounding unstaged = *l->how;
    unstaged.declared = 0;
    if (l->logarithmic)
        OJ_ALONG_STRIP(&unstaged, reach, count,
                       oj_strip_set(y, j, oj_scaled_logit(how, &line, true, oj_strip_at(from, j))));
    else
        OJ_ALONG_STRIP(&unstaged, reach, count,
                       oj_strip_set(y, j, oj_scaled_logit(how, &line, false, oj_strip_at(from, j))));
}

OJ_INNER_LOOP static void add_errors(const oj_logits *l, const oj_strip *x, oj_piece piece, oj_strip *y) {
    for (int64_t j = 0; j < piece.count; j++)
        oj_strip_set(y, j,
                     oj_with_logit_errors(&l->line, l->logarithmic, oj_strip_at(y, j), oj_strip_at(x, j),
                                          l->powers[piece.first + j]));
}

void oj_softmax_strip(const oj_logits *l, oj_piece piece, oj_strip *y) {
    if (!oj_has_softmax(&l->line.range)) {
        for (int64_t j = 0; j < piece.count; j++) oj_strip_set(y, j, oj_no_softmax(&l->line.range));
        return;
    }
    oj_strip x, shifted;
    shift_all(l->how, &x, piece.count, oj_read_strip(&x, l->x, l->elements, piece), l->line.range.largest,
              &shifted);
    if (!l->logarithmic) raise_all(l->how, &shifted, l->powers + piece.first, piece.count, y);
    scale_all(l, l->logarithmic ? &shifted : y, piece.count, y);
    if (l->line.range.widest > 0) add_errors(l, &x, piece, y);
}
