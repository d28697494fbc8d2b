#include "cuda/cudnn/graph/graph.h"

/* No engine asks for more. */
enum { MOST_ALIGNMENT = 16 };

void oj_cudnn_begin_graph(oj_cudnn_graph *g, const oj_call *call, oj_dtype dtype) {
    memset(g, 0, sizeof *g);
    g->form.tensor_count = 1;
    g->form.dtype = dtype;
    g->form.alignment = (int)oj_min((int64_t)call->alignment, MOST_ALIGNMENT);
}

oj_cudnn_id oj_cudnn_obstruct(oj_cudnn_graph *g, const char *reason) {
    if (!g->obstacle) g->obstacle = reason;
    return 0;
}

oj_view oj_cudnn_settled(oj_view view, int rank, bool channels_last) {
    while (view.rank < rank) oj_view_insert(&view, 0);
    int64_t inner = 1;
    for (int i = view.rank - 1; i >= 0; i--) {
        int axis = !channels_last || i == 0 ? i : i == view.rank - 1 ? 1 : i + 1;
        if (view.shape[axis] == 1) view.strides[axis] = inner;
        inner = oj_max(inner, view.shape[axis] * view.strides[axis]);
    }
    return view;
}

static void set_tensor(oj_cudnn_graph *g, oj_cudnn_id id, oj_view view, oj_cudnn_place place) {
    if (!id) return;
    oj_cudnn_tensor *t = &g->form.tensors[id];
    *t = (oj_cudnn_tensor){{view.dtype, view.rank}, place};
    for (int axis = 0; axis < view.rank; axis++) {
        if (view.shape[axis] == 0) oj_cudnn_obstruct(g, "take no empty tensor");
        if (view.strides[axis] <= 0) oj_cudnn_obstruct(g, "take only positive strides");
        t->view.shape[axis] = view.shape[axis];
        t->view.strides[axis] = view.strides[axis];
    }
}

static oj_cudnn_id add_tensor(oj_cudnn_graph *g, oj_view view, oj_cudnn_place place) {
    if (g->form.tensor_count == OJ_CUDNN_MOST_TENSORS) return oj_cudnn_obstruct(g, "have fewer tensors");
    set_tensor(g, g->form.tensor_count, view, place);
    return g->form.tensor_count++;
}

oj_cudnn_id oj_cudnn_virtual(oj_cudnn_graph *g, oj_view view) {
    return add_tensor(g, view, OJ_CUDNN_VIRTUAL);
}

oj_cudnn_id oj_cudnn_store(oj_cudnn_graph *g, oj_cudnn_id id, oj_view view, const void *data) {
    set_tensor(g, id, view, OJ_CUDNN_IN_MEMORY);
    g->data[id] = (void *)data;
    return id;
}

oj_cudnn_id oj_cudnn_input(oj_cudnn_graph *g, oj_view view, const void *data) {
    return oj_cudnn_store(g, oj_cudnn_virtual(g, view), view, data);
}

oj_cudnn_id oj_cudnn_number(oj_cudnn_graph *g, int rank, oj_dtype dtype, double value) {
    oj_cudnn_id id = add_tensor(g, oj_cudnn_settled((oj_view){dtype}, rank, false), OJ_CUDNN_BY_VALUE);
    if (dtype == OJ_I32)
        g->values[id].integer = (int32_t)value;
    else
        g->values[id].floating = oj_scalar_of(dtype, value);
    g->data[id] = dtype == OJ_I32 ? (void *)&g->values[id].integer : &g->values[id].floating;
    return id;
}

oj_cudnn_id oj_cudnn_round(oj_cudnn_graph *g, oj_cudnn_id id, oj_dtype dtype) {
    if (id && g->form.tensors[id].place == OJ_CUDNN_VIRTUAL) g->form.tensors[id].view.dtype = dtype;
    return id;
}

oj_cudnn_id oj_cudnn_add(oj_cudnn_graph *g, oj_cudnn_node node) {
    if (g->form.node_count == OJ_CUDNN_MOST_NODES) return oj_cudnn_obstruct(g, "have fewer operations");
    if (oj_is_floating(node.compute)) node.compute = oj_compute_dtype(g->form.dtype);
    g->form.nodes[g->form.node_count++] = node;
    return node.ports[0];
}

static oj_cudnn_id packed_result(oj_cudnn_graph *g, const oj_view *like) {
    return oj_cudnn_virtual(g, oj_view_packed(oj_compute_dtype(g->form.dtype), like->rank, like->shape));
}

/* It has the layout of an operand of its shape, and else is packed. */
static oj_cudnn_id broadcast_result(oj_cudnn_graph *g, oj_cudnn_id x, oj_cudnn_id b) {
    oj_view left = oj_cudnn_view(g, x), right = oj_cudnn_view(g, b);
    bool left_grows = false, right_grows = false;
    for (int axis = 0; axis < right.rank; axis++) {
        left_grows |= left.shape[axis] < right.shape[axis];
        right_grows |= right.shape[axis] < left.shape[axis];
        left.shape[axis] = oj_max(left.shape[axis], right.shape[axis]);
    }
    if (left_grows && right_grows) return packed_result(g, &left);
    return oj_cudnn_round(g, oj_cudnn_virtual(g, left_grows ? right : left), oj_compute_dtype(g->form.dtype));
}

oj_cudnn_id oj_cudnn_pointwise(oj_cudnn_graph *g, cudnnPointwiseMode_t mode, oj_cudnn_id x, oj_cudnn_id b) {
    bool compares = mode >= CUDNN_POINTWISE_CMP_EQ && mode <= CUDNN_POINTWISE_CMP_LE;
    oj_dtype dtype = compares                              ? OJ_BOOL
                     : oj_cudnn_view(g, x).dtype == OJ_I32 ? OJ_I32
                                                           : oj_compute_dtype(g->form.dtype);
    oj_cudnn_id result = oj_cudnn_round(g, broadcast_result(g, x, b), dtype);
    return oj_cudnn_add(g, (oj_cudnn_node){OJ_CUDNN_POINTWISE, mode, {result, x, b}, dtype});
}

oj_cudnn_id oj_cudnn_select(oj_cudnn_graph *g, oj_cudnn_id condition, oj_cudnn_id x, oj_cudnn_id otherwise) {
    return oj_cudnn_add(g, (oj_cudnn_node){OJ_CUDNN_POINTWISE,
                                           CUDNN_POINTWISE_BINARY_SELECT,
                                           {broadcast_result(g, x, otherwise), x, otherwise, condition}});
}

oj_cudnn_id oj_cudnn_positions(oj_cudnn_graph *g, oj_cudnn_id x, int axis, oj_dtype dtype) {
    oj_cudnn_id result = oj_cudnn_round(g, broadcast_result(g, x, 0), dtype);
    return oj_cudnn_add(
        g, (oj_cudnn_node){OJ_CUDNN_POINTWISE, CUDNN_POINTWISE_GEN_INDEX, {result, x}, .axis = axis});
}

oj_cudnn_id oj_cudnn_multiply(oj_cudnn_graph *g, oj_cudnn_id a, oj_cudnn_id b) {
    if (g->obstacle) return 0;
    oj_view product = oj_cudnn_view(g, a), right = oj_cudnn_view(g, b);
    for (int axis = 0; axis < product.rank - 2; axis++)
        product.shape[axis] = oj_max(product.shape[axis], right.shape[axis]);
    product.shape[product.rank - 1] = right.shape[right.rank - 1];
    return oj_cudnn_add(g, (oj_cudnn_node){OJ_CUDNN_MATMUL, .ports = {packed_result(g, &product), a, b}});
}

oj_cudnn_id oj_cudnn_transpose(oj_cudnn_graph *g, oj_cudnn_id x) {
    if (g->obstacle) return 0;
    oj_cudnn_id result = oj_cudnn_virtual(g, oj_view_transposed(oj_cudnn_view(g, x)));
    return oj_cudnn_add(g, (oj_cudnn_node){OJ_CUDNN_RESHAPE, .ports = {result, x}});
}

oj_cudnn_id oj_cudnn_reduction(oj_cudnn_graph *g, cudnnReduceTensorOp_t how, oj_cudnn_id x, int axis,
                               int64_t size) {
    oj_view reduced = oj_cudnn_view(g, x);
    reduced.shape[axis] = size;
    return oj_cudnn_add(g, (oj_cudnn_node){OJ_CUDNN_REDUCTION, how, {packed_result(g, &reduced), x}});
}

void oj_cudnn_convolve(oj_cudnn_graph *g, oj_cudnn_kind direction, const oj_conv *c, oj_cudnn_id response,
                       oj_cudnn_id image, oj_cudnn_id weight) {
    oj_cudnn_node node = {direction, .ports = {response, image, weight}, .axes = c->axes == 3 ? 3 : 2};
    const oj_conv_axis *axes[] = {&c->d, &c->h, &c->w};
    if (c->mode != OJ_CONV_ZEROS) oj_cudnn_obstruct(g, "pad only with zeros");
    for (int i = 0; i < node.axes; i++) {
        const oj_conv_axis *a = axes[OJ_CONV_AXES - node.axes + i];
        if (!oj_conv_sizes_agree(a)) oj_cudnn_obstruct(g, "take no output_padding that reaches the stride");
        node.strides[i] = a->stride;
        node.dilations[i] = a->dilation;
        node.before[i] = a->padding;
        node.after[i] = a->padding_end;
    }
    oj_cudnn_add(g, node);
}
