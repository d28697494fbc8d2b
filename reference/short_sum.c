#include "reference/short_sum.h"

#include "reference/deviation.h"

/* An instruction aligns its products and the running sum to the largest of them, cuts each toward zero after
 * FRACTION_BITS, adds them, and cuts the sum likewise. It takes BLOCK products, or on some cards half. */
enum { BLOCK = 32, FRACTION_BITS = 13, PROMOTED_AFTER = 128 };

typedef struct losses {
    double exact, held;     /* the sum since it was last promoted: as it should be, and as it is */
    double squares, drift;  /* of its terms; and the most that cutting the running sum can have cost it */
    double worst, variance; /* of the whole sum, and likewise `error` */
    double error;
} losses;

static double last_place(double size) {
    return oj_bits_double(oj_double_bits(size) >> 52 << 52) / (1 << FRACTION_BITS);
}

static double cut(double value, double place) {
    return place > 0 ? (double)(int64_t)(value / place) * place : value;
}

static void add_block(losses *l, const double *terms, int count) {
    double largest = fabs(l->held), sum = 0;
    for (int k = 0; k < count; k++) {
        largest = oj_most(largest, fabs(terms[k]));
        l->exact += terms[k];
        l->squares += terms[k] * terms[k];
    }
    if (!isfinite(l->squares)) return;
    double place = last_place(largest);
    for (int k = 0; k < count; k++) sum += cut(terms[k], place);
    sum += cut(l->held, place);
    l->held = cut(sum, last_place(fabs(sum)));
    /* In another order, or under other scales, the sum has another last place: at most about this. */
    place = oj_most(oj_most(largest, fabs(sum)), sqrt(l->squares)) / (1 << FRACTION_BITS);
    l->worst += (count + 4) * place;
    l->variance += count * place * place / 3;
    l->drift += place;
}

static void promote(losses *l) {
    *l = (losses){.worst = l->worst,
                  .variance = l->variance + l->drift * l->drift / 16,
                  .error = l->error + l->held - l->exact};
}

static oj_ball loss_of(const losses *l, bool worst) {
    if (!isfinite(l->error)) return oj_exact(0); /* then the sum itself is not finite */
    oj_ball loss = {0, l->worst, l->variance, l->error};
    if (!worst) loss.r = oj_typical_radius(loss, 1);
    return loss;
}

static void put_short_sums(oj_row_sums *sums, oj_ref *ref, int64_t at, const oj_product_row *product) {
    const int64_t width = sums->width, depth = product->depth;
    const int64_t interval = ref->how->declared & OJ_FP8_ACCUMULATOR ? INT64_MAX : PROMOTED_AFTER;
    const double *rows = product->rows->planes.v + product->first * width;
    oj_arena scratch = {0};
    losses *all = OJ_NEW(&scratch, losses, width);
    for (int64_t first = 0; first < depth; first += BLOCK)
        for (int64_t j = 0; j < width; j++) {
            double terms[BLOCK];
            int count = (int)oj_min(BLOCK, depth - first);
            for (int k = 0; k < count; k++)
                terms[k] = product->factors[first + k] * rows[(first + k) * width + j];
            add_block(&all[j], terms, count);
            if ((first + count) % interval == 0 || first + count == depth) promote(&all[j]);
        }
    for (int64_t j = 0; j < width; j++)
        oj_put(ref, 0, at + j, oj_disturbed(oj_row_sums_total(sums, j), loss_of(&all[j], ref->how->worst)));
    oj_row_sums_clear(sums);
    oj_arena_free(&scratch);
}

void oj_put_product_row(oj_row_sums *sums, oj_ref *ref, int64_t at, const oj_product_row *product) {
    if (ref->how->declared & (OJ_FP8_ACCUMULATOR | OJ_FP8_ACCUMULATOR_128))
        put_short_sums(sums, ref, at, product);
    else
        oj_row_sums_put(sums, ref, 0, at, 1, 0);
}
