#include "reference/short_sum.h"

#include "reference/deviation.h"

/* An instruction aligns its products and the running sum to the largest of them, cuts each toward zero after
 * FRACTION_BITS, adds them, and cuts the sum likewise. It takes BLOCK products, or on some cards half. */
enum { BLOCK = 32, FRACTION_BITS = 13, PROMOTED_AFTER = 128 };

/* A product of two fp8 values is at most 15 x 15 times a power of two, so one of more places loses nothing.
 */
static const double LARGEST_CUT = 225.0 / 2;

/* In squares of the largest last place. A cut is uniform up to the true one, which is from half of that to
 * all. */
static const double CUT_VARIANCE = 1.0 / 3 / 2;

/* Of as many sums as go through a vector together. */
typedef double lanes[OJ_LANES];

typedef struct losses {
    lanes exact, lost, squares;   /* since the sum was last promoted: itself, its loss, its terms' squares */
    lanes drift;                  /* and the most that cutting it as it grew can have cost */
    lanes worst, variance, error; /* of the whole sum */
} losses;

/* A term that is not finite counts as 0: it has settled its sum already. */
static inline double term(double factor, double element) {
    double product = factor * element;
    return fabs(product) < 0x1p500 ? product : 0;
}

/* With the sign of x, which is small. A sum does the rounding, since trunc would keep a loop from vectors. */
static inline double fraction(double x) {
    const double shift = 0x1.8p52, almost_half = 0.5 - 0x1p-40;
    return x - copysign((fabs(x) - almost_half + shift) - shift, x);
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_block(losses *restrict l, const double *factors,
                                                  const lanes *rows, int count) {
    lanes terms[BLOCK], before, size, place, per_place;
    for (int j = 0; j < OJ_LANES; j++) size[j] = before[j] = fabs(l->exact[j] - l->lost[j]);
    for (int k = 0; k < count; k++)
#pragma omp simd
        for (int j = 0; j < OJ_LANES; j++) {
            double t = terms[k][j] = term(factors[k], rows[k][j]);
            size[j] = oj_most(size[j], fabs(t));
            l->exact[j] += t;
            l->squares[j] += t * t;
        }
    /* Scales hide the binade, and another order has other partial sums. So this is the largest last place. */
    for (int j = 0; j < OJ_LANES; j++) {
        place[j] = oj_most(size[j], sqrt(l->squares[j])) / (1 << FRACTION_BITS);
        per_place[j] = 1 / oj_most(place[j], 0x1p-1000);
    }
    for (int k = 0; k < count; k++)
#pragma omp simd
        for (int j = 0; j < OJ_LANES; j++) {
            double places = terms[k][j] * per_place[j], cut = fabs(places) <= LARGEST_CUT ? places : 0;
            l->lost[j] += fraction(cut) * place[j];
            l->variance[j] += oj_least(cut * cut, CUT_VARIANCE) * place[j] * place[j];
        }
    /* The sum itself is cut only where it reaches a higher binade. */
    for (int j = 0; j < OJ_LANES; j++) {
        double after = l->exact[j] - l->lost[j],
               growth = oj_most(fabs(after) - before[j], 0) / (1 << FRACTION_BITS);
        double most = oj_most(place[j], fabs(after) / (1 << FRACTION_BITS));
        l->lost[j] += copysign(growth / 2, after);
        l->drift[j] += growth;
        l->variance[j] += 2 * CUT_VARIANCE * most * most;
        l->worst[j] += (count + 4) * most;
    }
}

static void promote(losses *l) {
    for (int j = 0; j < OJ_LANES; j++) {
        l->variance[j] += l->drift[j] * l->drift[j] / 16;
        l->error[j] -= l->lost[j];
        l->exact[j] = l->lost[j] = l->squares[j] = l->drift[j] = 0;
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
        oj_ball totals[OJ_LANES];
        int64_t count = oj_min(OJ_LANES, sums->width - column);
        oj_row_sums_totals(sums, column, column + count, totals);
        for (int64_t j = 0; j < count; j++) {
            oj_ball loss = {0, l.worst[j], l.variance[j], l.error[j]};
            if (!ref->how->worst) loss.r = oj_typical_radius(loss, 1);
            oj_put(ref, 0, at + column + j, oj_disturbed(totals[j], loss));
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
        for (int64_t k = 0; k < terms->depth; k += OJ_PANEL_DEPTH)
            oj_factors_of(ref->how, terms, line, k, oj_min(OJ_PANEL_DEPTH, terms->depth - k), balls + k);
        for (int64_t k = 0; k < terms->depth; k++) factors[k] = balls[k].v;
        put_line(&part->sums[line], ref, first + line * stack.width, terms, factors);
    }
    oj_arena_free(&scratch);
}
