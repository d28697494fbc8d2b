/* Sums of products, by the rules of reference/row_sums.c: sum (m, i, j) takes left(m, i, k) right(m, j, k)
 * for each k. The left factors are the reference's `factors`, and the right ones its `rows`.
 *
 *     oj_factors a(ref, {matrices, height, depth}, {exact, true}, [=] __device__(m, i, k) { return ...; });
 *     oj_factors b(ref, {matrices, width, depth}, {exact, true}, [=] __device__(m, j, k) { return ...; });
 *     oj_sums sums(ref, {matrices, height, width}, oj_regularity_down(ref, tensor_of_b, its_lines));
 *     sums.total(a.all(), b.all(), {planes, height * width, width, 1});
 *
 * The caller keeps the sizes within the budget. docs/scale.md says what cuBLAS does of this. */
#ifndef OJ_ENGINE_PRODUCT_SUMS_CUH
#define OJ_ENGINE_PRODUCT_SUMS_CUH

#include "engine/factors.cuh"

struct oj_sum_step;
struct oj_line_of_terms;

/* The `down` of oj_rows_of. It waits for the GPU. */
oj_regularity oj_regularity_down(const oj_ref *ref, const oj_balls &tensor, oj_lines lines);

/* What oj_put_bias_gradient puts, if it is wanted. */
void oj_put_upstream_sums(oj_ref *ref, int result, oj_lines lines);

/* What the sums of a whole result get last. */
struct oj_finish {
    oj_balls bias; /* if present, [groups, width]: matrix m is of group m % groups */
    int64_t groups, width;
    double slack;         /* as in oj_row_sums */
    const double *shares; /* of it, or null: [matrices, bands, width], a band being so many lines */
    int64_t bands, band_height;
};

struct oj_totals_place {
    oj_planes planes;
    int64_t matrix_step, line_step, column_step;
    oj_finish finish;
    int64_t first_matrix, first_line, first_column; /* of the sums, as `finish` numbers them */
};

/* Sums that start at 0. */
class oj_sums {
  public:
    oj_sums(const oj_ref *ref, oj_stack size, oj_regularity down) : ref(ref), size(size), down(down) {}

    /* Adds to as many matrices and lines as `left` has, from these on. `right` has a line for each column,
     * and as many matrices, or one for all. */
    void add(oj_window left, oj_window right, int64_t first_matrix = 0, int64_t first_line = 0);

    /* oj_row_sums_stage, of all sums. */
    void stage();

    /* Either of these ends the sums. The second first adds to all of them, and saves a trip through memory.
     */
    void total(const oj_totals_place &to);
    void total(oj_window left, oj_window right, const oj_totals_place &to);

    /* The most that a sum holds, if windows are so deep. */
    static double bytes(const oj_rounding *how, int64_t depth);

  private:
    const oj_ref *ref;
    oj_stack size;
    oj_regularity down;
    oj_scratch memory;
    oj_line_of_terms *lines = nullptr;
    double *fields = nullptr;
    oj_stages *staged = nullptr;
    int64_t stages = 0;

    oj_sum_step step_from(int64_t first_matrix, int64_t first_line, bool keeps);
    void add(oj_window left, oj_window right, int64_t first_matrix, int64_t first_line,
             const oj_totals_place *to);
};

#endif
