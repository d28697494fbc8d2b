/* Activations, add, mul and cast. */
#include "ops/binary.h"
#include "planted/host/host.h"

enum { LANES = 4 };

static float rectified(float x, bool drops_nan) {
    return drops_nan ? fmaxf(x, 0) : x < 0 ? 0 : x;
}

/* Single elements up to an aligned address, whole vectors, and a tail. */
static oj_status relu(const oj_args *args) {
    const float *x = args->in[0];
    float *y = args->out[0];
    int64_t count = oj_result_count(args), i = 0;
    int64_t head = oj_min(count, (int64_t)(-(uintptr_t)x / sizeof *x % LANES));
    int64_t body = (oj_has_bug(args, "relu-forgets-head") ? count : count - head) / LANES * LANES;
    bool body_drops = oj_has_bug(args, "relu-drops-nan"),
         tail_drops = oj_has_bug(args, "relu-tail-drops-nan");
    for (; i < head; i++) y[i] = rectified(x[i], false);
    for (; i < head + body; i++) y[i] = rectified(x[i], body_drops);
    if (oj_has_bug(args, "relu-skips-tail")) return OJ_OK;
    for (; i < count; i++) y[i] = rectified(x[i], tail_drops);
    return OJ_OK;
}

static oj_status silu(const oj_args *args) {
    const volatile float *x = args->in[0];
    float *y = args->out[0];
    bool loads_whole = oj_has_bug(args, "silu-overreads-tail");
    bool takes_limit = !oj_has_bug(args, "silu-minus-infinity");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i += LANES) {
        double v[LANES] = {0};
        int64_t used = oj_min(count - i, LANES);
        for (int64_t k = 0; k < (loads_whole ? LANES : used); k++) v[k] = x[i + k];
        for (int64_t k = 0; k < used; k++)
            y[i + k] = takes_limit && v[k] == -INFINITY ? 0 : v[k] / (1 + exp(-v[k]));
    }
    return OJ_OK;
}

static oj_status tanh_forward(const oj_args *args) {
    const float *x = args->in[0];
    float *y = args->out[0];
    bool by_exp = oj_has_bug(args, "tanh-overflows");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++)
        y[i] = by_exp ? expm1(2.0 * x[i]) / (expm1(2.0 * x[i]) + 2) : tanhf(x[i]);
    return OJ_OK;
}

static oj_status tanh_backward(const oj_args *args) {
    const float *x = args->in[0], *y = args->out[0], *upstream = args->grad_y;
    float *grad = args->grad[0];
    float *product = oj_has_bug(args, "tanh-scales-upstream") ? (float *)args->grad_y : grad;
    bool from_x = oj_has_bug(args, "tanh-absent-input"), adds = oj_has_bug(args, "tanh-accumulates");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        double value = from_x ? tanhf(x[i]) : y[i], before = adds ? grad[i] : 0;
        product[i] = upstream[i] * (1 - value * value);
        grad[i] = before + product[i];
    }
    return OJ_OK;
}

/* Whether the elements leave no gaps, in whatever order. */
static bool is_dense(const DLTensor *t) {
    int64_t extent = 1;
    for (int axis = 0; axis < t->ndim; axis++) extent += (t->shape[axis] - 1) * t->strides[axis];
    return extent == oj_tensor_count(t);
}

static float *element(const DLTensor *t, int64_t i, bool as_contiguous) {
    return (float *)t->data + (as_contiguous ? i : oj_tensor_offset(t, i));
}

static oj_status sigmoid_forward(const oj_args *args) {
    const DLTensor *x = args->call->inputs[0], *y = args->call->outputs[0];
    bool flat = oj_has_bug(args, "sigmoid-dense-as-contiguous") ? is_dense(x) : oj_tensor_is_contiguous(x);
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++)
        *element(y, i, false) = 1 / (1 + exp(-(double)*element(x, i, flat)));
    return OJ_OK;
}

static oj_status sigmoid_backward(const oj_args *args) {
    const oj_call *call = args->call;
    bool flat = oj_has_bug(args, "sigmoid-upstream-strides");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        double y = *element(call->outputs[0], i, false);
        *element(call->grad_inputs[0], i, false) = *element(call->grad_outputs[0], i, flat) * y * (1 - y);
    }
    return OJ_OK;
}

static oj_status takes_f32(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args, args->p->dtype == OJ_F32);
}

/* What an operand has at position i of the result. */
static float operand(const oj_args *args, int input, int64_t i, bool tiles) {
    const oj_desc *own = &args->p->in[input], *all = &args->p->out[0];
    const float *values = args->in[input];
    return values[tiles && own->rank < all->rank ? i % oj_max(oj_count(own), 1)
                                                 : oj_batch_source(own, all, i)];
}

static oj_status takes_plain_floats(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args, oj_has_floating_tensor(args->call) && oj_factor_of_b(args->p) == 1);
}

static oj_status binary_forward(const oj_args *args) {
    float *y = args->out[0];
    bool tiles = oj_has_bug(args, "add-tiles-lower-rank");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        float a = operand(args, OJ_BINARY_A, i, tiles), b = operand(args, OJ_BINARY_B, i, tiles);
        y[i] = args->p->op->tag == OJ_MUL ? a * b : a + b;
    }
    return OJ_OK;
}

static void mul_gradient(const oj_args *args, int input) {
    const oj_desc *own = &args->p->in[input], *all = &args->p->out[0];
    const float *upstream = args->grad_y;
    float *grad = args->grad[input];
    for (int64_t i = 0, count = oj_count(own); i < count; i++) {
        double sum = 0;
        for (int64_t copy = 0, copies = oj_batch_copies(own, all); copy < copies; copy++) {
            int64_t at = oj_batch_copy(own, all, i, copy);
            sum += (double)upstream[at] * operand(args, 1 - input, at, false);
        }
        grad[i] = sum;
    }
}

static oj_status mul_backward(const oj_args *args) {
    if (args->wanted & OJ_BIT(OJ_BINARY_A))
        mul_gradient(args, OJ_BINARY_A);
    else if (oj_has_bug(args, "mul-returns-early"))
        return OJ_OK;
    if (args->wanted & OJ_BIT(OJ_BINARY_B)) mul_gradient(args, OJ_BINARY_B);
    return OJ_OK;
}

static oj_status cast(const oj_args *args) {
    const uint32_t *x = args->in[0];
    uint16_t *y = args->out[0];
    bool truncates = oj_has_bug(args, "cast-truncates"), ties_away = oj_has_bug(args, "cast-ties-away");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        uint32_t bias = truncates ? 0 : ties_away ? 0x8000 : 0x7fff + (x[i] >> 16 & 1);
        y[i] = isnan(oj_bits_float(x[i])) ? 0x7fff : (x[i] + bias) >> 16;
    }
    return OJ_OK;
}

static oj_status takes_f32_to_bf16(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args, args->p->in[0].dtype == OJ_F32 && args->p->out[0].dtype == OJ_BF16);
}

const oj_kernel oj_planted_elementwise[] = {
    {"relu", relu, OJ_BUGS("relu-drops-nan", "relu-tail-drops-nan", "relu-skips-tail", "relu-forgets-head")},
    {"silu", silu, OJ_BUGS("silu-overreads-tail", "silu-minus-infinity")},
    {"tanh", tanh_forward, tanh_backward,
     OJ_BUGS("tanh-overflows", "tanh-absent-input", "tanh-accumulates", "tanh-scales-upstream")},
    {"sigmoid", sigmoid_forward, sigmoid_backward, takes_f32, OJ_AS_GIVEN,
     OJ_BUGS("sigmoid-dense-as-contiguous", "sigmoid-upstream-strides")},
    {"add", binary_forward, NULL, takes_plain_floats, OJ_BUGS("add-tiles-lower-rank")},
    {"mul", binary_forward, mul_backward, takes_plain_floats, OJ_BUGS("mul-returns-early")},
    {"cast", cast, NULL, takes_f32_to_bf16, OJ_AS_STORED, OJ_BUGS("cast-truncates", "cast-ties-away")},
    {0},
};
