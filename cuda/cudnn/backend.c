/* The backend `cudnn`: cuDNN's legacy API and its graph API, given the caller's tensors as they are. */
#include "cuda/cudnn/graph/defined.h"
#include "cuda/cudnn/graph/engines.h"
#include "cuda/cudnn_families.h"
#include "cuda/library.h"

#define DECLARE(family) extern const oj_kernel oj_cudnn_##family[];
#define LIST(family) oj_cudnn_##family,
OJ_CUDNN_FAMILIES(DECLARE)
static const oj_kernel *const families[] = {OJ_CUDNN_FAMILIES(LIST) NULL};

enum { MOST_DESCRIPTORS = 32, LEAST_RANK = 4, LEAST_ALIGNMENT = 4 };

cudnnHandle_t oj_cudnn;

static cudnnTensorDescriptor_t descriptors[MOST_DESCRIPTORS];
static int descriptors_used;
static bool planning;

oj_status oj_cudnn_status(const oj_args *args, cudnnStatus_t status, const char *function) {
    if (status == CUDNN_STATUS_SUCCESS) return OJ_OK;
    bool unsupported = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
    if (planning && unsupported)
        return oj_refuse(args->call, OJ_DECLINED, "%s: %s", function, cudnnGetErrorString(status));
    char detail[256] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    detail[strcspn(detail, "\n")] = '\0';
    return oj_refuse(args->call, OJ_ERROR, "%s: %s%s%s", function, cudnnGetErrorString(status),
                     detail[0] ? ": " : "", detail);
}

cudnnDataType_t oj_cudnn_dtype(oj_dtype dtype) {
    static const cudnnDataType_t types[OJ_DTYPE_COUNT] = {
        [OJ_F32] = CUDNN_DATA_FLOAT,     [OJ_F64] = CUDNN_DATA_DOUBLE,  [OJ_F16] = CUDNN_DATA_HALF,
        [OJ_BF16] = CUDNN_DATA_BFLOAT16, [OJ_I32] = CUDNN_DATA_INT32,   [OJ_I64] = CUDNN_DATA_INT64,
        [OJ_U8] = CUDNN_DATA_UINT8,      [OJ_BOOL] = CUDNN_DATA_BOOLEAN};
    return types[dtype];
}

/* What keeps a view out of a descriptor, or null. */
static const char *obstacle(const oj_view *view, size_t alignment) {
    int64_t span = 1;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] == 0) return "is empty";
        if (view->shape[axis] > 1 && view->strides[axis] <= 0) return "has a stride that is not positive";
        span += (view->shape[axis] - 1) * view->strides[axis];
    }
    if (span > INT32_MAX) return "spans 2^31 elements or more";
    return alignment < LEAST_ALIGNMENT ? "is not aligned to 4 bytes" : NULL;
}

oj_status oj_cudnn_describe(const oj_args *args, const char *name, oj_view view,
                            cudnnTensorDescriptor_t *descriptor) {
    const char *reason = obstacle(&view, args->call->alignment);
    if (reason) return oj_refuse(args->call, OJ_DECLINED, "cuDNN takes no tensor that %s (%s)", reason, name);
    while (view.rank < LEAST_RANK) oj_view_insert(&view, view.rank);

    /* The stride of an axis of size 1 addresses nothing, but cuDNN reads the layout from it. */
    int shape[OJ_MAX_RANK], strides[OJ_MAX_RANK];
    int64_t inner = 1;
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        shape[axis] = (int)view.shape[axis];
        strides[axis] = (int)(view.shape[axis] == 1 ? oj_min(inner, INT32_MAX) : view.strides[axis]);
        inner = oj_max(inner, view.shape[axis] * strides[axis]);
    }

    if (descriptors_used == MOST_DESCRIPTORS)
        return oj_refuse(args->call, OJ_ERROR, "a call has at most %d descriptors", MOST_DESCRIPTORS);
    cudnnTensorDescriptor_t *slot = &descriptors[descriptors_used++];
    if (!*slot) OJ_CUDNN(args, cudnnCreateTensorDescriptor, slot);
    OJ_CUDNN(args, cudnnSetTensorNdDescriptor, *slot, oj_cudnn_dtype(view.dtype), view.rank, shape, strides);
    *descriptor = *slot;
    return OJ_OK;
}

static oj_status start(oj_note *note) {
    cudnnStatus_t status = cudnnCreate(&oj_cudnn);
    if (status != CUDNN_STATUS_SUCCESS) {
        snprintf(note->text, note->capacity, "cudnnCreate: %s", cudnnGetErrorString(status));
        return OJ_ERROR;
    }
    size_t version = cudnnGetVersion();
    snprintf(note->text, note->capacity, "cudnn=%zu.%zu.%zu\n", version / 10000, version / 100 % 100,
             version % 100);
    return OJ_OK;
}

static oj_status set_stream(const oj_call *call) {
    OJ_CUDNN(&(oj_args){.call = call}, cudnnSetStream, oj_cudnn, call->stream);
    return OJ_OK;
}

static void begin(bool is_query) {
    planning = is_query;
    descriptors_used = 0;
}

const oj_cuda_library oj_library = {
    "cudnn", families, start, set_stream, begin, oj_cudnn_run_defined, oj_cudnn_variants};
