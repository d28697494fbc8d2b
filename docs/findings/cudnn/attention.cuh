/* The patterns of fused attention in bf16, for one batch. Each input is a constant. */
#pragma once

#include "graph.cuh"

struct attention {
    int64_t heads, queries, keys, depth;
    float scale, q_value, k_value, v_value;
    const nv_bfloat16 *mask = nullptr; /* [queries, keys] */
    nv_bfloat16 *y = halves(queries, 7), *grad_q = halves(queries, 7);
    float *lse = filled(heads * queries, 7);
    graph g;

    nv_bfloat16 *halves(int64_t rows, float value) {
        return filled<nv_bfloat16>(heads * rows * depth, value);
    }

    descriptor rows(void *data, int64_t count) {
        return g.tensor(data, CUDNN_DATA_BFLOAT16, {1, heads, count, depth});
    }
    descriptor wide(int64_t columns, void *data = nullptr) {
        return g.tensor(data, CUDNN_DATA_FLOAT, {1, heads, queries, columns});
    }
    descriptor number(const float &value) {
        return g.tensor((void *)&value, CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {}, true);
    }

    descriptor transposed(void *data, int64_t m, int64_t n) {
        return g.tensor(data, CUDNN_DATA_BFLOAT16, {1, heads, n, m}, {heads * m * n, m * n, 1, n});
    }

    descriptor then(const descriptor &operation, const descriptor &result) {
        g.earlier.push_back(operation);
        return result;
    }

    descriptor apply(cudnnPointwiseMode_t f, descriptor y, descriptor x) {
        return then(pointwise(f, y, x), y);
    }
    descriptor apply(cudnnPointwiseMode_t f, descriptor y, descriptor x, descriptor b) {
        return then(pointwise(f, y, x, &b), y);
    }
    descriptor multiply(descriptor c, descriptor a, descriptor b) { return then(matmul(a, b, c), c); }

    descriptor reshape(descriptor y, descriptor x) {
        descriptor operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
        return then(operation.link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x)
                        .link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y)
                        .finalize(),
                    y);
    }

    descriptor reduce(cudnnReduceTensorOp_t how, descriptor x) {
        descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR),
            operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR), y = wide(1);
        settings.set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, how)
            .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .finalize();
        operation.link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings)
            .link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
            .link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y);
        return then(operation.finalize(), y);
    }

    descriptor rounded_scores() { return g.tensor(nullptr, CUDNN_DATA_BFLOAT16, {1, heads, queries, keys}); }

    cudnnStatus_t forward() {
        g = {};
        descriptor scores = multiply(wide(keys), rows(halves(queries, q_value), queries),
                                     transposed(halves(keys, k_value), keys, depth));
        scores = apply(CUDNN_POINTWISE_MUL, wide(keys), scores, number(scale));
        if (mask)
            scores = apply(CUDNN_POINTWISE_ADD, wide(keys), scores,
                           g.tensor((void *)mask, CUDNN_DATA_BFLOAT16, {1, 1, queries, keys}));
        descriptor top = reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
        descriptor powers =
            apply(CUDNN_POINTWISE_EXP, wide(keys), apply(CUDNN_POINTWISE_SUB, wide(keys), scores, top));
        descriptor total = reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
        apply(CUDNN_POINTWISE_ADD, wide(1, lse), top, apply(CUDNN_POINTWISE_LOG, wide(1), total));
        descriptor weights = apply(CUDNN_POINTWISE_DIV, rounded_scores(), powers, total);
        return g.run(matmul(weights, rows(halves(keys, v_value), keys), rows(y, queries)));
    }

    /* Without a mask, and with ones as the gradient of y. */
    cudnnStatus_t backward() {
        g = {};
        descriptor q = rows(halves(queries, q_value), queries),
                   k = transposed(halves(keys, k_value), keys, depth);
        descriptor upstream = rows(halves(queries, 1), queries), factor = number(scale);
        descriptor means = reduce(CUDNN_REDUCE_TENSOR_ADD,
                                  apply(CUDNN_POINTWISE_MUL, wide(depth), upstream, rows(y, queries)));
        means = apply(CUDNN_POINTWISE_MUL, wide(1, filled(heads * queries, 0)), means, number(one));
        descriptor scores = apply(CUDNN_POINTWISE_MUL, wide(keys), multiply(wide(keys), q, k), factor);
        descriptor weights = apply(CUDNN_POINTWISE_EXP, wide(keys),
                                   apply(CUDNN_POINTWISE_SUB, wide(keys), scores, wide(1, lse)));
        multiply(rows(halves(keys, 7), keys), reshape(transposed(nullptr, queries, keys), weights), upstream);
        descriptor grads = multiply(wide(keys), upstream, transposed(halves(keys, v_value), keys, depth));
        grads = apply(CUDNN_POINTWISE_MUL, wide(keys), apply(CUDNN_POINTWISE_SUB, wide(keys), grads, means),
                      weights);
        grads = apply(CUDNN_POINTWISE_MUL, rounded_scores(), grads, factor);
        multiply(rows(halves(keys, 7), keys), reshape(transposed(nullptr, queries, keys), grads), q);
        descriptor sums =
            multiply(wide(depth, filled(heads * queries * depth, 0)), grads, reshape(rows(nullptr, keys), k));
        return g.run(pointwise(CUDNN_POINTWISE_IDENTITY, rows(grad_q, queries), sums));
    }
};
