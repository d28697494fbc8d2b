/* What the programs that use the graph API share. */
#pragma once

#include "common.cuh"

struct descriptor {
    cudnnBackendDescriptor_t raw;

    explicit descriptor(cudnnBackendDescriptorType_t type) { MUST(cudnnBackendCreateDescriptor(type, &raw)); }

    template <class T>
    descriptor &set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    std::vector<T> values) {
        MUST(cudnnBackendSetAttribute(raw, name, type, values.size(), values.data()));
        return *this;
    }

    template <class T>
    descriptor &set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
        MUST(cudnnBackendSetAttribute(raw, name, type, 1, &value));
        return *this;
    }

    descriptor &link(cudnnBackendAttributeName_t name, const descriptor &other) {
        return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.raw);
    }

    descriptor &finalize() {
        MUST(cudnnBackendFinalize(raw));
        return *this;
    }

    int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                void *values) const {
        int64_t count = 0;
        MUST(cudnnBackendGetAttribute(raw, name, type, most, &count, values));
        return count;
    }
};

using sizes = std::vector<int64_t>;

struct graph {
    std::vector<descriptor> earlier; /* the operations before the one that is run */
    int64_t tensors = 0, alignment = 16;
    sizes ids;
    std::vector<void *> addresses;
    int64_t notes = 0; /* how many numerical notes the engine that ran has */

    /* Packed, unless it is given strides, and virtual without data. */
    descriptor tensor(void *data, cudnnDataType_t type, sizes shape, sizes strides = {},
                      bool by_value = false) {
        if (strides.empty()) {
            strides.assign(shape.size(), 1);
            for (size_t axis = shape.size() - 1; axis > 0; axis--)
                strides[axis - 1] = strides[axis] * shape[axis];
        }
        tensors++;
        if (data) ids.push_back(tensors), addresses.push_back(data);
        return descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, tensors)
            .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, !data)
            .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, by_value)
            .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment)
            .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape)
            .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
            .finalize();
    }

    cudnnStatus_t run(const descriptor &operation, int64_t wanted_engine = -1) {
        descriptor plan = plan_for(operation, wanted_engine);
        return cudnnBackendExecute(handle(), plan.raw, pack_for(plan).raw);
    }

    /* Of the heuristics' first offer that yields a plan, or their first of that engine. */
    descriptor plan_for(const descriptor &operation, int64_t wanted_engine = -1) {
        earlier.push_back(operation);
        descriptor whole(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
        whole.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle())
            .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, earlier)
            .finalize();
        for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
            descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
            heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, whole)
                .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                .finalize();
            std::vector<descriptor> offers;
            for (int i = 0; i < 200; i++) offers.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
            int64_t count = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                           offers.size(), offers.data());
            for (int64_t i = 0; i < count; i++) {
                descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR),
                    plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
                int64_t index = 0;
                cudnnBackendNumericalNote_t all[32];
                offers[i].get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine.raw);
                engine.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
                notes = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 32, all);
                plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle())
                    .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, offers[i]);
                if ((wanted_engine >= 0 && index != wanted_engine) || cudnnBackendFinalize(plan.raw))
                    continue;
                printf("engine %d, with %d numerical notes\n", (int)index, (int)notes);
                return plan;
            }
        }
        printf("no engine takes the graph\n");
        exit(2);
    }

    descriptor pack_for(const descriptor &plan) {
        int64_t bytes = 0;
        plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
        descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
        pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, filled<char>(bytes + 1, 0))
            .finalize();
        return pack;
    }
};

/* c = a b, computed in f32. */
inline descriptor matmul(const descriptor &a, const descriptor &b, const descriptor &c) {
    descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT).finalize();
    return descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_MATMUL_DESC, settings)
        .link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
        .link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
        .link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c)
        .finalize();
}

/* y = f(x), or f(x, b), computed in f32. */
inline descriptor pointwise(cudnnPointwiseMode_t f, const descriptor &y, const descriptor &x,
                            const descriptor *b = nullptr) {
    descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
        operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    settings.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, f)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finalize();
    if (b) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *b);
    return operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)
        .finalize();
}

/* Of a 2-D convolution that is computed in f32. The groups follow from the shapes. */
inline descriptor window(sizes before, sizes after, sizes strides = {1, 1}) {
    return descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t(2))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, strides)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, sizes{1, 1})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, before)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, after)
        .finalize();
}

inline descriptor convolution(const descriptor &window, const descriptor &x, const descriptor &weight,
                              const descriptor &y) {
    return descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weight)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, one)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, zero)
        .finalize();
}

inline descriptor data_gradient(const descriptor &window, const descriptor &grad_x, const descriptor &weight,
                                const descriptor &grad_y) {
    return descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, grad_x)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weight)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, grad_y)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, one)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, zero)
        .finalize();
}

inline descriptor filter_gradient(const descriptor &window, const descriptor &x,
                                  const descriptor &grad_weight, const descriptor &grad_y) {
    return descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, window)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, x)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, grad_weight)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, grad_y)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, one)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, zero)
        .finalize();
}
