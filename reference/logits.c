#include "reference/logits.h"

oj_logits oj_logits_of(const oj_ref *ref, const oj_balls *x, oj_lines lines, bool logarithmic,
                       double common) {
    return (oj_logits){ref->how, x, lines, logarithmic, common, OJ_NEW(ref->scratch, oj_ball, lines.length)};
}

double oj_sum_of_powers(const oj_balls *x, oj_lines lines, int64_t line) {
    int64_t start = oj_line_start(&lines, line);
    double largest = -INFINITY, sum = 0;
    for (int64_t k = 0; k < lines.length; k++)
        largest = fmax(largest, oj_value_at(x, start + k * lines.inner));
    for (int64_t k = 0; k < lines.length; k++) sum += exp(oj_value_at(x, start + k * lines.inner) - largest);
    return sum;
}

OJ_INNER_LOOP oj_logit_range oj_softmax_line(const oj_logits *l, int64_t number, oj_ball *result) {
    const oj_rounding *how = l->how;
    const int64_t start = oj_line_start(&l->lines, number), step = l->lines.inner, length = l->lines.length;
    oj_line_of_logits line = {0};
    for (int64_t k = 0; k < length; k++) oj_add_to_range(&line.range, oj_read(l->x, start + k * step));
    if (!oj_has_softmax(&line.range)) {
        for (int64_t k = 0; k < length; k++) result[k] = oj_no_softmax(&line.range);
        return line.range;
    }
    oj_power_tally powers = {0};
    for (int64_t k = 0; k < length; k++) {
        result[k] = oj_shifted_logit(how, line.range.largest, oj_value_at(l->x, start + k * step));
        oj_add_power(how, &powers, l->powers[k] = oj_power_of_logit(how, result[k]));
    }
    oj_scale_line(how, l->logarithmic, &powers, &line);
    line.scale = oj_shared(line.scale, l->common);
    for (int64_t k = 0; k < length; k++)
        result[k] = oj_scaled_logit(how, &line, l->logarithmic, result[k], l->powers[k]);
    if (line.range.widest == 0) return line.range;
    oj_logit_tally errors = {0};
    for (int64_t k = 0; k < length; k++)
        oj_logit_tally_add(&errors, oj_read(l->x, start + k * step),
                           oj_probability_in(&line, l->logarithmic, l->powers[k].v), line.errors.log_sum);
    line.errors = oj_logit_errors_from(&errors, line.errors.log_sum);
    for (int64_t k = 0; k < length; k++)
        result[k] = oj_with_logit_errors(&line, l->logarithmic, result[k], oj_read(l->x, start + k * step),
                                         l->powers[k].v);
    return line.range;
}
