#include "reference/short_sum.h"

#include "reference/deviation.h"

/* An instruction aligns its products and the running sum to the largest of them, cuts each toward zero after
 * FRACTION_BITS, adds them, and cuts the sum likewise. It takes BLOCK products, or on some cards half. */
enum { BLOCK = 32, FRACTION_BITS = 13, PROMOTED_AFTER = 128 };

/* Of as many sums as go through a vector together. */
typedef double lanes[OJ_LANES];

typedef struct losses {
    lanes exact, held;    /* the sum since it was last promoted: as it should be, and as it is */
    lanes squares, drift; /* of its terms; and the most that cutting the running sum can have cost it */
    lanes worst, variance, error; /* of the whole sum */
} losses;

static inline double last_place(double size) {
    return oj_bits_double(oj_double_bits(oj_most(size, 0x1p-1000)) >> 52 << 52) / (1 << FRACTION_BITS);
}

/* Toward zero, for a value below 2^31. */
static inline double whole_part(double value) {
    return (int32_t)value;
}

/* A term that is not finite counts as 0: it has settled its sum already. */
static inline double term(double factor, double element) {
    return fabs(factor * element) < 0x1p500 ? factor * element : 0;
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_block(losses *restrict l, const double *factors,
                                                  const lanes *rows, int count) {
    lanes terms[BLOCK], largest, place, per_place, sum;
    for (int j = 0; j < OJ_LANES; j++) largest[j] = fabs(l->held[j]);
    for (int k = 0; k < count; k++)
        for (int j = 0; j < OJ_LANES; j++) {
            double t = terms[k][j] = term(factors[k], rows[k][j]);
            largest[j] = oj_most(largest[j], fabs(t));
            l->exact[j] += t;
            l->squares[j] += t * t;
        }
    for (int j = 0; j < OJ_LANES; j++) {
        place[j] = last_place(largest[j]);
        per_place[j] = 1 / place[j];
        sum[j] = whole_part(l->held[j] * per_place[j]);
    }
    for (int k = 0; k < count; k++)
        for (int j = 0; j < OJ_LANES; j++) sum[j] += whole_part(terms[k][j] * per_place[j]);
    for (int j = 0; j < OJ_LANES; j++) {
        double total = sum[j] * place[j], own_place = last_place(fabs(total));
        l->held[j] = whole_part(total / own_place) * own_place;
        /* In another order, or under other scales, the sum has another last place: at most about this. */
        double size = oj_most(oj_most(largest[j], fabs(l->exact[j])), sqrt(l->squares[j]));
        double most = size / (1 << FRACTION_BITS);
        l->worst[j] += (count + 4) * most;
        l->variance[j] += count * most * most / 3;
        l->drift[j] += most;
    }
}

static void promote(losses *l) {
    for (int j = 0; j < OJ_LANES; j++) {
        l->variance[j] += l->drift[j] * l->drift[j] / 16;
        l->error[j] += l->held[j] - l->exact[j];
        l->exact[j] = l->held[j] = l->squares[j] = l->drift[j] = 0;
    }
}

/* Of the sums from `column` on. */
static losses losses_of(const oj_summands *terms, const double *factors, int64_t column, int64_t interval) {
    const int64_t width = terms->rows.width, depth = terms->depth;
    const double *elements = terms->rows.planes.v + column;
    losses l = {0};
    lanes rows[BLOCK] = {0};
    for (int64_t first = 0; first < depth; first += BLOCK) {
        int count = (int)oj_min(BLOCK, depth - first);
        for (int k = 0; k < count; k++)
            memcpy(rows[k], elements + oj_row_start(&terms->rows, terms->first_row + first + k),
                   (size_t)oj_min(OJ_LANES, width - column) * sizeof(double));
        add_block(&l, factors + first, (const lanes *)rows, count);
        if ((first + count) % interval == 0 || first + count == depth) promote(&l);
    }
    return l;
}

static void put_line(oj_row_sums *sums, oj_ref *ref, int64_t at, const oj_summands *terms,
                     const double *factors) {
    const int64_t interval = ref->how->declared & OJ_FP8_ACCUMULATOR ? INT64_MAX : PROMOTED_AFTER;
    for (int64_t column = 0; column < sums->width; column += OJ_LANES) {
        const losses l = losses_of(terms, factors, column, interval);
        for (int64_t j = 0; j < oj_min(OJ_LANES, sums->width - column); j++) {
            oj_ball loss = {0, l.worst[j], l.variance[j], l.error[j]};
            if (!ref->how->worst) loss.r = oj_typical_radius(loss, 1);
            oj_put(ref, 0, at + column + j, oj_disturbed(oj_row_sums_total(sums, column + j), loss));
        }
    }
}

void oj_put_product(const oj_submatrix *part, oj_ref *ref, oj_stack stack, const oj_summands *terms) {
    if (!(ref->how->declared & (OJ_FP8_ACCUMULATOR | OJ_FP8_ACCUMULATOR_128))) {
        oj_submatrix_put(part, ref, 0, stack, false);
        return;
    }
    int64_t first = (part->matrix * stack.height + part->first_line) * stack.width + part->first_column;
    oj_arena scratch = {0};
    oj_ball *balls = OJ_NEW(&scratch, oj_ball, terms->depth);
    double *factors = OJ_NEW(&scratch, double, terms->depth);
    for (int64_t line = 0; line < part->lines; line++) {
        terms->factors(terms->context, line, 0, terms->depth, balls);
        for (int64_t k = 0; k < terms->depth; k++) factors[k] = balls[k].v;
        put_line(&part->sums[line], ref, first + line * stack.width, terms, factors);
    }
    oj_arena_free(&scratch);
}
