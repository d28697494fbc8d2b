/* matmul and linear. A product is cut into tiles by its shape alone, and each tile is a call of
 * OpenBLAS. Where the result is small and the sums are long, those are cut too. */
#include "ops/matmul.h"
#include "cpu/gemm.h"

enum { A = OJ_MATMUL_A, B = OJ_MATMUL_B, BIAS = OJ_MATMUL_BIAS };

/* Each tile packs its own factors. That is cheap beside the products of a roomy tile, so smaller ones
 * are made only until a common number of cores has work, and only while a call pays. */
enum { ENOUGH_TASKS = 16, ROOMY_TILE = 1 << 20, LEAST_TILE_PRODUCTS = 1 << 21, LEAST_THIN_TILE = 1 << 16 };

typedef struct tiling {
    oj_gemm gemm;
    oj_extent kept, summed; /* the batch axes of c, and the others; each has size 1 in the other */
    int64_t height, width;  /* of a tile */
    int64_t down, across, splits;
} tiling;

static void choose_tiles(tiling *t) {
    const oj_gemm *g = &t->gemm;
    int64_t copies = oj_extent_batches(&t->summed), batches = oj_extent_batches(&t->kept);
    bool thin = g->size.rows == 1 || g->size.columns == 1;
    for (t->down = t->across = t->splits = 1;;) {
        t->height = oj_ceil_div(oj_ceil_div(g->size.rows, t->down), 16) * 16;
        t->width = oj_ceil_div(oj_ceil_div(g->size.columns, t->across), 16) * 16;
        int64_t height = oj_min(t->height, g->size.rows), width = oj_min(t->width, g->size.columns);
        int64_t depth = copies * g->depth / t->splits;
        bool enough = batches * t->down * t->across * t->splits >= ENOUGH_TASKS;
        if ((enough && height * width < ROOMY_TILE) ||
            (double)(height * width) * (double)depth < 2.0 * (thin ? LEAST_THIN_TILE : LEAST_TILE_PRODUCTS))
            break;
        bool can_split = !enough && (copies == 1 || 2 * t->splits <= copies);
        if (can_split && depth > 4 * oj_max(height, width))
            t->splits *= 2;
        else
            *(height >= width ? &t->down : &t->across) *= 2;
    }
    t->down = oj_ceil_div(g->size.rows, t->height);
    t->across = oj_ceil_div(g->size.columns, t->width);
}

static tiling tiling_of(const oj_gemm *gemm) {
    tiling t = {.gemm = oj_gemm_simplified(gemm)};
    t.kept = t.summed = t.gemm.size;
    for (int axis = 0; axis < t.gemm.size.batch_rank; axis++)
        (t.gemm.c.batch[axis] == 0 ? &t.kept : &t.summed)->batches[axis] = 1;
    choose_tiles(&t);
    return t;
}

/* The elements of c. */
static int64_t result_count(const tiling *t) {
    return oj_extent_batches(&t->kept) * t->kept.rows * t->kept.columns;
}

static oj_matrix corner(const tiling *t, const oj_matrices *m, int64_t batch, int64_t copy, int64_t i,
                        int64_t j) {
    int64_t start =
        oj_matrices_offset(m, &t->kept, batch) + (copy ? oj_matrices_offset(m, &t->summed, copy) : 0);
    return (oj_matrix){(real *)m->data + start + i * m->row + j * m->column, m->row, m->column};
}

static void start_from_bias(oj_matrix c, oj_matrix bias, int64_t height, int64_t width) {
    for (int64_t i = 0; i < height; i++) {
        real *row = c.at + i * c.row;
        const real *from = bias.at + i * bias.row;
        V_EACH_VECTOR(j, n, width,
                      v_store_part(row + j, bias.column ? v_load_part(from + j, n) : v_set(*from), n));
    }
}

/* Split s of c goes to results + s * result_count. */
static void OJ_TYPED(multiply_tile)(const tiling *t, real *results, int64_t task) {
    const oj_gemm *g = &t->gemm;
    int64_t j = task % t->across * t->width, i = task / t->across % t->down * t->height;
    int64_t split = task / (t->across * t->down) % t->splits,
            batch = task / (t->across * t->down * t->splits);
    int64_t height = oj_min(t->height, g->size.rows - i), width = oj_min(t->width, g->size.columns - j);
    oj_matrices target = g->c;
    target.data = results + split * result_count(t);
    oj_matrix c = corner(t, &target, batch, 0, i, j);
    bool adds = g->has_bias && split == 0;
    if (adds) start_from_bias(c, corner(t, &g->bias, 0, 0, i, j), height, width);

    /* What is split is the summed batches, or without any the depth. */
    int64_t copies = oj_extent_batches(&t->summed), whole = copies > 1 ? copies : g->depth;
    int64_t begin = whole * split / t->splits, end = whole * (split + 1) / t->splits;
    if (copies == 1)
        oj_multiply(height, width, end - begin, 1, corner(t, &g->a, batch, 0, i, begin),
                    corner(t, &g->b, batch, 0, begin, j), adds, c);
    for (int64_t copy = begin; copies > 1 && copy < end; copy++)
        oj_multiply(height, width, g->depth, 1, corner(t, &g->a, batch, copy, i, 0),
                    corner(t, &g->b, batch, copy, 0, j), copy > begin, c);
}

static double work_of(const oj_gemm *g) {
    double rows = (double)g->size.rows, columns = (double)g->size.columns, depth = (double)g->depth;
    double each = rows * columns * (1 + depth / OJ_PRODUCTS_PER_WORK) + (rows + columns) * depth;
    return each * (double)oj_extent_batches(&g->size);
}

static void multiply(const oj_gemm *gemm, real *workspace) {
    tiling t = tiling_of(gemm);
    const oj_gemm *g = &t.gemm;
    int64_t tasks = oj_extent_batches(&t.kept) * t.splits * t.down * t.across;
    OJ_PARALLEL_FOR(tasks > 1 ? work_of(g) : 0)
    for (int64_t task = 0; task < tasks; task++)
        OJ_TYPED(multiply_tile)(&t, t.splits > 1 ? workspace : g->c.data, task);
    if (t.splits > 1) oj_sum_rows_in_parallel(g->c.data, workspace, t.splits, result_count(&t));
}

/* The products of the call's phase; returns their number. */
static int list_products(const oj_args *args, oj_gemm *products) {
    int count = 0;
    if (args->call->phase == OJ_FORWARD && oj_count(&args->p->out[0]) > 0)
        products[count++] = oj_matmul_gemm(args, OJ_WIDENED);
    for (int input = A; input <= B && args->call->phase == OJ_BACKWARD; input++)
        if (oj_fills_gradient(args, input))
            products[count++] = oj_matmul_gradient_gemm(args, OJ_WIDENED, input);
    return count;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_gemm products[2];
    int64_t largest = 0, elements = 0;
    for (int i = list_products(args, products) - 1; i >= 0; i--) {
        tiling t = tiling_of(&products[i]);
        const oj_gemm *g = &t.gemm;
        int64_t numbers[] = {g->size.rows, g->size.columns, g->depth,    g->a.row,
                             g->a.column,  g->b.row,        g->b.column, g->c.row};
        for (int n = 0; n < OJ_LENGTH(numbers); n++) largest = oj_max(largest, numbers[n]);
        if (t.splits > 1) elements = oj_max(elements, t.splits * result_count(&t));
    }
    support->workspace_bytes = (size_t)elements * sizeof(real);
    return oj_blas_takes(args, largest);
}

static oj_status OJ_TYPED(matmul)(const oj_args *args) {
    oj_gemm products[2];
    for (int i = 0, count = list_products(args, products); i < count; i++)
        multiply(&products[i], args->workspace);
    if (args->call->phase == OJ_BACKWARD && oj_fills_gradient(args, BIAS)) {
        oj_matmul mm = oj_matmul_of(args->p);
        oj_sum_rows_in_parallel(args->grad[BIAS], args->grad_y, mm.m, mm.n);
    }
    return OJ_OK;
}

OJ_CPU_KERNELS(matmul) = {
    {"matmul", OJ_TYPED(matmul), OJ_TYPED(matmul), plan},
    {"linear", OJ_TYPED(matmul), OJ_TYPED(matmul), plan},
    {0},
};
