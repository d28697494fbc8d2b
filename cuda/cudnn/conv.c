/* Convolutions and their transposes, which take cuDNN's forward and backward-data directions the other way
 * round.
 *
 * The variant `heuristic` leaves the algorithms and their math to cuDNN, and `heuristic_fma` only
 * forbids tensor cores. Every other variant fixes the algorithm of one direction, on tensor cores if
 * its name ends in _tensor, and declines a call that does not go in that direction. Its other
 * directions take the best algorithm without a transform or tensor cores. The graph API's variants follow
 * these.
 *
 * The gradient of the bias is a sum of our own, as it is in PyTorch. cudnnConvolutionBackwardBias does
 * not depend on the algorithm, so it is judged once, by the variant `bias`. */
#include "cuda/cudnn/conv.h"
#include "cuda/cudnn/graph/engines.h"

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS };

typedef enum direction { FWD, BWD_DATA, BWD_FILTER, BWD_BIAS, ANY } direction;

enum traits { TENSOR_CORES = 1, TRANSFORM = 2, ATOMICS = 4 };

/* All that cuDNN implements. Its manual names the two in each direction that can use tensor cores. */
#define ALGORITHMS(X)                                                                         \
    X("forward_implicit_gemm", FWD, IMPLICIT_GEMM, 0)                                         \
    X("forward_precomp_gemm", FWD, IMPLICIT_PRECOMP_GEMM, 0)                                  \
    X("forward_precomp_gemm_tensor", FWD, IMPLICIT_PRECOMP_GEMM, TENSOR_CORES)                \
    X("forward_gemm", FWD, GEMM, 0)                                                           \
    X("forward_fft", FWD, FFT, TRANSFORM)                                                     \
    X("forward_fft_tiling", FWD, FFT_TILING, TRANSFORM)                                       \
    X("forward_winograd", FWD, WINOGRAD, TRANSFORM)                                           \
    X("forward_winograd_nonfused", FWD, WINOGRAD_NONFUSED, TRANSFORM)                         \
    X("forward_winograd_nonfused_tensor", FWD, WINOGRAD_NONFUSED, TRANSFORM | TENSOR_CORES)   \
    X("data_0", BWD_DATA, 0, ATOMICS)                                                         \
    X("data_1", BWD_DATA, 1, 0)                                                               \
    X("data_1_tensor", BWD_DATA, 1, TENSOR_CORES)                                             \
    X("data_fft", BWD_DATA, FFT, TRANSFORM)                                                   \
    X("data_fft_tiling", BWD_DATA, FFT_TILING, TRANSFORM)                                     \
    X("data_winograd", BWD_DATA, WINOGRAD, TRANSFORM)                                         \
    X("data_winograd_nonfused", BWD_DATA, WINOGRAD_NONFUSED, TRANSFORM)                       \
    X("data_winograd_nonfused_tensor", BWD_DATA, WINOGRAD_NONFUSED, TRANSFORM | TENSOR_CORES) \
    X("filter_0", BWD_FILTER, 0, ATOMICS)                                                     \
    X("filter_1", BWD_FILTER, 1, 0)                                                           \
    X("filter_1_tensor", BWD_FILTER, 1, TENSOR_CORES)                                         \
    X("filter_3", BWD_FILTER, 3, ATOMICS)                                                     \
    X("filter_fft", BWD_FILTER, FFT, TRANSFORM)                                               \
    X("filter_fft_tiling", BWD_FILTER, FFT_TILING, TRANSFORM)                                 \
    X("filter_winograd_nonfused", BWD_FILTER, WINOGRAD_NONFUSED, TRANSFORM)                   \
    X("filter_winograd_nonfused_tensor", BWD_FILTER, WINOGRAD_NONFUSED, TRANSFORM | TENSOR_CORES)

typedef struct variant {
    direction direction;
    int algorithm;
    unsigned traits;
} variant;

#define NAME(name, direction, algorithm, traits) name,
#define ROW(name, direction, algorithm, traits) \
    {direction, CUDNN_CONVOLUTION_##direction##_ALGO_##algorithm, traits},
static const char *const names[] = {"heuristic", "heuristic_fma", "bias",
                                    ALGORITHMS(NAME) OJ_CUDNN_CONV_VARIANTS, NULL};
static const variant variants[] = {{ANY, 0, TENSOR_CORES}, {ANY, 0, 0}, {BWD_BIAS}, ALGORITHMS(ROW)};

static const variant *variant_of(const oj_call *call) {
    for (int i = 0; i < OJ_LENGTH(variants); i++)
        if (strcmp(call->variant, names[i]) == 0) return &variants[i];
    return variants;
}

/* TRANSFORM and ATOMICS. */
static unsigned traits_of(direction d, int algorithm) {
    for (int i = 0; i < OJ_LENGTH(variants); i++)
        if (variants[i].direction == d && variants[i].algorithm == algorithm)
            return variants[i].traits & ~TENSOR_CORES;
    return 0;
}

/* All that the choice of an algorithm depends on. It has no padding, so that it compares as bytes. */
typedef struct request {
    int64_t direction, variant, dtype, groups, filter_format;
    oj_conv_axis d, h, w;
    int64_t shapes[2][5], strides[2][5]; /* of the image and the response */
} request;

typedef struct choice {
    bool made;
    int algorithm;
    cudnnMathType_t math;
    size_t workspace_bytes;
} choice;

/* One direction, described for cuDNN. */
typedef struct convolution {
    request request;
    cudnnTensorDescriptor_t image, response;
    choice choice;
} convolution;

/* Set anew for each direction. */
static cudnnFilterDescriptor_t filter;
static cudnnConvolutionDescriptor_t window;

static oj_status describe_filter(const oj_args *args, const DLTensor *weight, bool image_channels_last,
                                 request *r) {
    oj_view view = oj_cudnn_conv_view(args, weight);
    bool packed = oj_tensor_is_contiguous(weight), channels_last = oj_is_channels_last(view);
    if (!packed && !channels_last)
        return oj_refuse(args->call, OJ_DECLINED,
                         "cuDNN takes only a weight that is contiguous or channels-last");
    if (oj_tensor_count(weight) > INT32_MAX)
        return oj_refuse(args->call, OJ_DECLINED, "cuDNN takes no weight of 2^31 elements or more");
    r->filter_format =
        channels_last && (image_channels_last || !packed) ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    if (!filter) OJ_CUDNN(args, cudnnCreateFilterDescriptor, &filter);
    int shape[OJ_MAX_RANK];
    for (int axis = 0; axis < view.rank; axis++) shape[axis] = (int)view.shape[axis];
    OJ_CUDNN(args, cudnnSetFilterNdDescriptor, filter, oj_cudnn_dtype(view.dtype),
             (cudnnTensorFormat_t)r->filter_format, view.rank, shape);
    return OJ_OK;
}

static oj_status check_axis(const oj_call *call, const oj_conv_axis *a) {
    if (a->padding != a->padding_end)
        return oj_refuse(call, OJ_DECLINED, "cuDNN's legacy API pads both sides alike");
    if (!oj_conv_sizes_agree(a))
        return oj_refuse(call, OJ_DECLINED, "cuDNN takes no output_padding that reaches the stride");
    if (oj_max(oj_max(a->stride, a->dilation), oj_conv_padded_size(a)) > INT32_MAX)
        return oj_refuse(call, OJ_DECLINED, "cuDNN takes no stride, dilation or padded size of 2^31 or more");
    return OJ_OK;
}

static oj_status describe_window(const oj_args *args, const oj_conv *c) {
    if (c->mode != OJ_CONV_ZEROS) return oj_refuse(args->call, OJ_DECLINED, "cuDNN pads only with zeros");
    const oj_conv_axis *axes[] = {&c->d, &c->h, &c->w};
    int padding[OJ_CONV_AXES], stride[OJ_CONV_AXES], dilation[OJ_CONV_AXES], first = c->axes == 3 ? 0 : 1;
    for (int i = 0; i < OJ_CONV_AXES; i++) {
        OJ_TRY(check_axis(args->call, axes[i]));
        padding[i] = (int)axes[i]->padding;
        stride[i] = (int)axes[i]->stride;
        dilation[i] = (int)axes[i]->dilation;
    }
    if (!window) OJ_CUDNN(args, cudnnCreateConvolutionDescriptor, &window);
    OJ_CUDNN(args, cudnnSetConvolutionNdDescriptor, window, OJ_CONV_AXES - first, padding + first,
             stride + first, dilation + first, CUDNN_CROSS_CORRELATION,
             oj_cudnn_dtype(oj_compute_dtype(args->p->dtype)));
    OJ_CUDNN(args, cudnnSetConvolutionGroupCount, window, (int)c->groups);
    return OJ_OK;
}

/* The input whose gradient a direction yields, or -1 for y. */
static int input_of(const oj_problem *p, direction d) {
    if (d == BWD_FILTER) return WEIGHT;
    return (d == FWD) == !(p->op->tag & OJ_CONV_TRANSPOSED) ? -1 : X;
}

static oj_status describe(const oj_args *args, direction d, convolution *conv) {
    const oj_call *call = args->call;
    oj_conv c = oj_conv_of(args->p);
    int input = input_of(args->p, d);
    oj_view x = oj_cudnn_conv_view(args, input == X ? call->grad_inputs[X] : call->inputs[X]);
    oj_view y = oj_cudnn_conv_view(args, input < 0 || !call->grad_outputs[0] ? call->outputs[0]
                                                                             : call->grad_outputs[0]);
    oj_view sides[] = {c.transposed ? y : x, c.transposed ? x : y};
    OJ_TRY(oj_cudnn_describe(args, c.transposed ? "y" : "x", sides[0], &conv->image));
    OJ_TRY(oj_cudnn_describe(args, c.transposed ? "x" : "y", sides[1], &conv->response));

    request *r = &conv->request;
    *r = (request){d, variant_of(call) - variants, args->p->dtype, c.groups, 0, c.d, c.h, c.w};
    for (int side = 0; side < 2; side++) {
        memcpy(r->shapes[side], sides[side].shape, sizeof r->shapes[side]);
        memcpy(r->strides[side], sides[side].strides, sizeof r->strides[side]);
    }
    bool channels_last = sides[0].shape[1] > 1 && c.pixels > 1 && oj_is_channels_last(sides[0]);
    OJ_TRY(describe_filter(args, input == WEIGHT ? call->grad_inputs[WEIGHT] : call->inputs[WEIGHT],
                           channels_last, r));
    return describe_window(args, &c);
}

enum { MOST_CANDIDATES = 32 };

/* cuDNN's three types of results differ only in the type of `algo`. */
#define LIST_CANDIDATES(type, function, ...)                                                    \
    do {                                                                                        \
        type results[MOST_CANDIDATES];                                                          \
        OJ_CUDNN(args, function, oj_cudnn, __VA_ARGS__, MOST_CANDIDATES, count, results);       \
        for (int i = 0; i < *count; i++)                                                        \
            list[i] = (choice){results[i].status == CUDNN_STATUS_SUCCESS, (int)results[i].algo, \
                               results[i].mathType};                                            \
    } while (0)

/* The best first. */
static oj_status list_candidates(const oj_args *args, const convolution *c, choice *list, int *count) {
    if (c->request.direction == FWD)
        LIST_CANDIDATES(cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7, c->image,
                        filter, window, c->response);
    else if (c->request.direction == BWD_DATA)
        LIST_CANDIDATES(cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                        filter, c->response, window, c->image);
    else
        LIST_CANDIDATES(cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                        c->image, c->response, window, filter);
    return OJ_OK;
}

/* This is also how cuDNN tells whether the algorithm takes the problem. */
static oj_status measure(const oj_args *args, const convolution *c, choice *chosen) {
    size_t *bytes = &chosen->workspace_bytes;
    OJ_CUDNN(args, cudnnSetConvolutionMathType, window, chosen->math);
    if (c->request.direction == FWD)
        OJ_CUDNN(args, cudnnGetConvolutionForwardWorkspaceSize, oj_cudnn, c->image, filter, window,
                 c->response, chosen->algorithm, bytes);
    else if (c->request.direction == BWD_DATA)
        OJ_CUDNN(args, cudnnGetConvolutionBackwardDataWorkspaceSize, oj_cudnn, filter, c->response, window,
                 c->image, chosen->algorithm, bytes);
    else
        OJ_CUDNN(args, cudnnGetConvolutionBackwardFilterWorkspaceSize, oj_cudnn, c->image, c->response,
                 window, filter, chosen->algorithm, bytes);
    return OJ_OK;
}

static oj_status choose(const oj_args *args, convolution *c) {
    const variant *v = variant_of(args->call);
    direction d = (direction)c->request.direction;
    /* Never CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, with which f32 may be computed in f16. */
    bool tensor_cores = (v->traits & TENSOR_CORES) && (v->direction == d || v->direction == ANY);
    cudnnMathType_t math = tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
    if (v->direction == d) {
        c->choice = (choice){true, v->algorithm, math};
        return measure(args, c, &c->choice);
    }
    choice list[MOST_CANDIDATES];
    int count = 0;
    OJ_CUDNN(args, cudnnSetConvolutionMathType, window, math);
    OJ_TRY(list_candidates(args, c, list, &count));
    for (int i = 0; i < count; i++) {
        if (!list[i].made || (v->direction != ANY && (traits_of(d, list[i].algorithm) & TRANSFORM))) continue;
        c->choice = list[i];
        if (math == CUDNN_FMA_MATH || list[i].math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION)
            c->choice.math = math;
        if (measure(args, c, &c->choice) == OJ_OK) return OJ_OK;
    }
    return oj_refuse(args->call, OJ_DECLINED, "cuDNN has no algorithm for these layouts, dtype and math");
}

/* Describes a direction and chooses its algorithm. The heuristics take far longer than a small kernel. */
static oj_status set_up(const oj_args *args, direction d, convolution *c) {
    static struct {
        request request;
        choice choice;
    } recent[16];
    static unsigned next;
    OJ_TRY(describe(args, d, c));
    for (int i = 0; i < OJ_LENGTH(recent); i++)
        if (recent[i].choice.made && memcmp(&recent[i].request, &c->request, sizeof c->request) == 0) {
            c->choice = recent[i].choice;
            return OJ_OK;
        }
    OJ_TRY(choose(args, c));
    next = (next + 1) % OJ_LENGTH(recent);
    recent[next].request = c->request;
    recent[next].choice = c->choice;
    return OJ_OK;
}

static bool phase_takes(const oj_args *args, direction d) {
    int input = input_of(args->p, d);
    return args->call->phase == OJ_FORWARD ? input < 0 : input >= 0 && (args->wanted & OJ_BIT(input));
}

static void declare(const convolution *c, oj_support *support) {
    unsigned traits = traits_of((direction)c->request.direction, c->choice.algorithm);
    if (traits & TRANSFORM) support->arithmetic |= OJ_TRANSFORM;
    if (traits & ATOMICS) support->uses_atomics = true;
    /* CUDNN_DEFAULT_MATH permits tensor cores too. */
    if (c->choice.math != CUDNN_FMA_MATH && c->request.dtype != OJ_F64)
        support->arithmetic |= c->request.dtype == OJ_F32 ? OJ_TF32 | OJ_TRUNCATES : OJ_TRUNCATES;
    if (c->choice.workspace_bytes > support->workspace_bytes)
        support->workspace_bytes = c->choice.workspace_bytes;
}

static oj_status describe_bias(const oj_args *args, const DLTensor *y, const DLTensor *bias,
                               cudnnTensorDescriptor_t *y_descriptor,
                               cudnnTensorDescriptor_t *bias_descriptor) {
    oj_view view = oj_view_of(bias);
    oj_view_insert(&view, 0);
    while (view.rank < args->p->in[WEIGHT].rank) oj_view_insert(&view, view.rank);
    OJ_TRY(oj_cudnn_describe(args, "bias", view, bias_descriptor));
    return oj_cudnn_describe(args, "y", oj_cudnn_conv_view(args, y), y_descriptor);
}

/* With a `plan`, this function and the next only plan. */
static oj_status add_bias(const oj_args *args, oj_support *plan) {
    if (!args->p->in[BIAS].present) return OJ_OK;
    cudnnTensorDescriptor_t y = NULL, bias = NULL;
    OJ_TRY(describe_bias(args, args->call->outputs[0], args->call->inputs[BIAS], &y, &bias));
    const void *one = oj_one(args->p->dtype);
    if (plan)
        plan->arithmetic |= OJ_ROUNDS_STAGES;
    else
        OJ_CUDNN(args, cudnnAddTensor, oj_cudnn, one, bias, args->in[BIAS], one, y, args->out[0]);
    return OJ_OK;
}

static oj_status sum_bias_gradient(const oj_args *args, oj_support *plan) {
    if (!(args->wanted & OJ_BIT(BIAS))) return OJ_OK;
    const DLTensor *upstream = args->call->grad_outputs[0], *gradient = args->call->grad_inputs[BIAS];
    oj_dtype dtype = args->p->dtype;
    cudnnTensorDescriptor_t y = NULL, bias = NULL;
    OJ_TRY(describe_bias(args, upstream, gradient, &y, &bias));
    if (variant_of(args->call)->direction == BWD_BIAS) {
        if (!plan)
            OJ_CUDNN(args, cudnnConvolutionBackwardBias, oj_cudnn, oj_one(dtype), y, args->grad_y,
                     oj_zero(dtype), bias, args->grad[BIAS]);
        return OJ_OK;
    }
    return oj_conv_bias_gradient(&(oj_steps){args, OJ_AS_GIVEN, .plan = plan});
}

static oj_status check_bias_variant(const oj_args *args) {
    if (args->wanted != OJ_BIT(BIAS))
        return oj_refuse(args->call, OJ_DECLINED,
                         "this variant takes calls for the gradient of the bias alone");
    if (args->p->dtype == OJ_BF16)
        return oj_refuse(args->call, OJ_DECLINED, "cudnnConvolutionBackwardBias takes no bf16");
    return OJ_OK;
}

/* Forward already declines a call whose backward could not take the variant's algorithm. Otherwise the
 * check would pass under the name of an algorithm that never ran. */
static oj_status check_variant(const oj_args *args) {
    direction d = variant_of(args->call)->direction;
    if (d == ANY) return OJ_OK;
    if (d == BWD_BIAS) return check_bias_variant(args);
    int input = input_of(args->p, d);
    if (input < 0 ? args->call->phase != OJ_FORWARD : !(args->wanted & OJ_BIT(input)))
        return oj_refuse(args->call, OJ_DECLINED,
                         "this variant is about a direction that the call does not take");
    convolution c = {0};
    return set_up(args, d, &c);
}

static oj_status plan_algorithms(const oj_args *args, oj_support *support) {
    OJ_TRY(check_variant(args));
    for (direction d = FWD; d <= BWD_FILTER; d++) {
        if (!phase_takes(args, d)) continue;
        convolution c = {0};
        OJ_TRY(set_up(args, d, &c));
        declare(&c, support);
    }
    return OJ_OK;
}

static oj_status convolve(const oj_args *args, direction d) {
    convolution c = {0};
    OJ_TRY(set_up(args, d, &c));
    OJ_CUDNN(args, cudnnSetConvolutionMathType, window, c.choice.math);
    const void *one = oj_one(args->p->dtype), *zero = oj_zero(args->p->dtype);
    bool forward = args->call->phase == OJ_FORWARD, transposed = args->p->op->tag & OJ_CONV_TRANSPOSED;
    const void *image = transposed ? args->grad_y : args->in[X],
               *response = transposed ? args->in[X] : args->grad_y;
    void *result = forward ? args->out[0] : args->grad[input_of(args->p, d)];
    size_t bytes = c.choice.workspace_bytes;
    if (d == FWD)
        OJ_CUDNN(args, cudnnConvolutionForward, oj_cudnn, one, c.image, image, filter, args->in[WEIGHT],
                 window, c.choice.algorithm, args->workspace, bytes, zero, c.response, result);
    else if (d == BWD_DATA)
        OJ_CUDNN(args, cudnnConvolutionBackwardData, oj_cudnn, one, filter, args->in[WEIGHT], c.response,
                 response, window, c.choice.algorithm, args->workspace, bytes, zero, c.image, result);
    else
        OJ_CUDNN(args, cudnnConvolutionBackwardFilter, oj_cudnn, one, c.image, image, c.response, response,
                 window, c.choice.algorithm, args->workspace, bytes, zero, filter, result);
    return OJ_OK;
}

static oj_status run_algorithms(const oj_args *args) {
    for (direction d = FWD; d <= BWD_FILTER; d++)
        if (phase_takes(args, d)) OJ_TRY(convolve(args, d));
    return OJ_OK;
}

/* Without a `support` it runs. */
static oj_status plan(const oj_args *args, oj_support *support) {
    if (oj_cudnn_is_graph_variant(args->call->variant))
        OJ_TRY(oj_cudnn_run_phase(args, oj_cudnn_conv_graphs, support));
    else
        OJ_TRY(support ? plan_algorithms(args, support) : run_algorithms(args));
    return (args->call->phase == OJ_FORWARD ? add_bias : sum_bias_gradient)(args, support);
}

static oj_status run(const oj_args *args) {
    return plan(args, NULL);
}

const oj_kernel oj_cudnn_conv[] = {
    {"conv1d", run, run, plan, OJ_AS_GIVEN, .variants = names},
    {"conv2d", run, run, plan, OJ_AS_GIVEN, .variants = names},
    {"conv3d", run, run, plan, OJ_AS_GIVEN, .variants = names},
    {"conv_transpose1d", run, run, plan, OJ_AS_GIVEN, .variants = names},
    {"conv_transpose2d", run, run, plan, OJ_AS_GIVEN, .variants = names},
    {"conv_transpose3d", run, run, plan, OJ_AS_GIVEN, .variants = names},
    {0},
};
