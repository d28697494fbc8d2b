/* matmul and linear: each product is a graph, with the bias as its epilogue. The bias's gradient is a sum of
 * our own. */
#include "cuda/cudnn/graph/engines.h"

/* An axis along which the matrices are broadcast has size 1. */
static oj_view view_of(const oj_matrices *m, int64_t batches, int64_t rows, int64_t columns) {
    oj_view view = {
        m->dtype, 3, {m->batch[0] ? batches : 1, rows, columns}, {m->batch[0], m->row, m->column}};
    return oj_cudnn_settled(view, 0, false);
}

static oj_status multiply(oj_steps *steps, const oj_gemm *p) {
    int64_t batches = oj_extent_batches(&p->size), rows = p->size.rows, columns = p->size.columns;
    oj_cudnn_graph g;
    oj_cudnn_begin_graph(&g, steps->args->call, p->a.dtype);
    if (p->size.batch_rank > 1) oj_cudnn_obstruct(&g, "multiply along one axis of batches");
    if (batches > 1 && !p->a.batch[0] && !p->b.batch[0]) oj_cudnn_obstruct(&g, "broadcast only one factor");
    oj_cudnn_id a = oj_cudnn_input(&g, view_of(&p->a, batches, rows, p->depth), p->a.data);
    oj_cudnn_id b = oj_cudnn_input(&g, view_of(&p->b, batches, p->depth, columns), p->b.data);
    oj_cudnn_id c = oj_cudnn_multiply(&g, a, b);
    if (p->has_bias) {
        oj_view bias = view_of(&p->bias, 1, p->bias.row ? rows : 1, p->bias.column ? columns : 1);
        c = oj_cudnn_pointwise(&g, CUDNN_POINTWISE_ADD, c, oj_cudnn_input(&g, bias, p->bias.data));
    }
    oj_cudnn_store(&g, c, view_of(&p->c, batches, rows, columns), p->c.data);
    return oj_cudnn_run_graph(steps, &g);
}

static oj_status products(oj_steps *steps) {
    steps->multiply = multiply;
    return oj_matmul_steps(steps);
}

OJ_CUDNN_GRAPH_ENTRY(products)

const oj_kernel oj_cudnn_matmul[] = {
    {"matmul", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {"linear", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {0},
};
