/* grid_sample, affine_grid, interpolate and pad. */
#include "ops/affine_grid.h"
#include "ops/grid_sample.h"
#include "ops/interpolate.h"
#include "ops/pad.h"
#include "planted/host/host.h"
#include "planted/sampler.h"

/* A GPU's limits, which the launches here have too. */
enum { MOST_THREADS = 1024, MOST_GRID_ROWS = 65535 };

/* The cpu backend's own kernel does the sampler's backward. */
extern const oj_kernel oj_cpu_grid_sample_f32_portable[];

/* Like a launch on a GPU, it does nothing if a block is too large. */
static void launch_sampler(const oj_args *args, const oj_bilinear *b, int64_t blocks, int64_t threads) {
    if (threads > MOST_THREADS) return;
    double deadline = oj_hang_clock() + OJ_HANG_SECONDS;
    for (int64_t thread = 0; thread < blocks * threads; thread++)
        oj_bilinear_thread(b, args->in[OJ_SAMPLER_X], args->in[OJ_SAMPLER_GRID], args->out[0], thread,
                           blocks * threads, deadline);
}

static oj_status sampler_forward(const oj_args *args) {
    oj_bilinear b = oj_bilinear_of(args->call);
    int64_t blocks = oj_ceil_div(b.positions, OJ_SAMPLER_THREADS);
    if (oj_has_bug(args, "sampler-swapped-launch"))
        launch_sampler(args, &b, OJ_SAMPLER_THREADS, blocks);
    else
        launch_sampler(args, &b, blocks, OJ_SAMPLER_THREADS);
    return OJ_OK;
}

static oj_status sampler_backward(const oj_args *args) {
    for (int input = OJ_SAMPLER_X; input <= OJ_SAMPLER_GRID; input++) {
        float *grad = args->grad[input];
        if (!grad && !oj_has_bug(args, "sampler-unwanted-gradient")) continue;
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the planted bug. */
        for (int64_t i = 0, count = oj_count(&args->p->in[input]); i < count; i++) grad[i] = 0;
    }
    return oj_cpu_grid_sample_f32_portable->backward(args);
}

static oj_status plan_sampler(const oj_args *args, oj_support *support) {
    const oj_kernel *real = oj_cpu_grid_sample_f32_portable;
    oj_status status = real->plan ? real->plan(args, support) : OJ_OK;
    return status == OJ_OK ? oj_takes_if(args, oj_is_bilinear_image(args->call)) : status;
}

static oj_status affine_grid(const oj_args *args) {
    oj_affine a = oj_affine_of(args->p);
    bool centres_single = !oj_has_bug(args, "affine-grid-single-pixel");
    float *y = args->out[0];
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        int64_t point = i / a.axes % a.points, row = i / a.axes / a.points * a.axes + i % a.axes;
        const float *theta = (const float *)args->in[OJ_AFFINE_THETA] + row * (a.axes + 1);
        double sum = theta[a.axes];
        for (int axis = 0; axis < a.axes; point /= a.size[axis++]) {
            double size = a.size[axis], twice_offset = 2.0 * (point % a.size[axis]) + 1 - size;
            sum += theta[axis] * (size == 1 && centres_single ? 0 : twice_offset / (size - a.align_corners));
        }
        y[i] = sum;
    }
    return OJ_OK;
}

/* The element of x that is nearest to element i of y. */
static int64_t nearest(const oj_resize *resize, int64_t i, bool in_f32) {
    int64_t source = 0, step = 1;
    for (const oj_resized_axis *axis = resize->axes + 2; axis >= resize->axes; axis--) {
        int64_t at = i % axis->out;
        double position = in_f32 ? (float)at * (float)(axis->in_steps / axis->out_steps)
                                 : at * axis->in_steps / axis->out_steps;
        source += oj_min((int64_t)position, axis->in - 1) * step;
        step *= axis->in;
        i /= axis->out;
    }
    return source + i * step;
}

static oj_resize resize_of(const oj_args *args) {
    oj_resize resize = oj_resize_of(args->p);
    for (int axis = 0; axis < 3 && oj_has_bug(args, "resize-recomputes-scale"); axis++) {
        resize.axes[axis].in_steps = resize.axes[axis].in;
        resize.axes[axis].out_steps = resize.axes[axis].out;
    }
    return resize;
}

static oj_status resize_forward(const oj_args *args) {
    oj_resize resize = resize_of(args);
    const float *x = args->in[0];
    float *y = args->out[0];
    bool in_f32 = oj_has_bug(args, "resize-other-side-of-tie");
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) y[i] = x[nearest(&resize, i, in_f32)];
    return OJ_OK;
}

static oj_status resize_backward(const oj_args *args) {
    oj_resize resize = resize_of(args);
    const float *upstream = args->grad_y;
    float *grad = args->grad[0];
    oj_dtype accumulator = oj_has_bug(args, "resize-half-gradient") ? args->p->dtype : OJ_F32;
    memset(grad, 0, (size_t)oj_count(&args->p->in[0]) * sizeof *grad);
    for (int64_t i = 0, count = oj_result_count(args); i < count; i++) {
        float *sum = &grad[nearest(&resize, i, false)];
        *sum = oj_round_to(accumulator, *sum + upstream[i]);
    }
    return OJ_OK;
}

static oj_status takes_nearest(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args, strcmp(oj_call_attr(args->call, "mode")->text, "nearest") == 0);
}

/* The element of x that element i of y mirrors. `edge` is 1 where the outermost element is repeated. */
static int64_t mirrored(const oj_padding *padding, int64_t i, int edge) {
    int64_t source = 0, step = 1;
    for (const oj_padded_axis *axis = padding->axes; axis < padding->axes + padding->rank; axis++) {
        int64_t at = i % axis->out - axis->before, last = axis->in - 1;
        source += (at < 0 ? -at - edge : at > last ? 2 * last - at + edge : at) * step;
        step *= axis->in;
        i /= axis->out;
    }
    return source;
}

static oj_status pad(const oj_args *args) {
    oj_padding padding = oj_padding_of(args->p);
    int64_t width = padding.axes[0].out, rows = oj_result_count(args) / width;
    if (rows > MOST_GRID_ROWS && oj_has_bug(args, "pad-too-many-rows"))
        return oj_refuse(args->call, OJ_ERROR, "invalid configuration argument");
    int64_t columns = oj_has_bug(args, "pad-16-bit-width") ? (uint16_t)width : width;
    int edge = oj_has_bug(args, "pad-repeats-edge");
    const float *x = args->in[0];
    float *y = args->out[0];
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = row * width; i < row * width + columns; i++) y[i] = x[mirrored(&padding, i, edge)];
    return OJ_OK;
}

static oj_status takes_reflection(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args,
                       oj_has_floating_tensor(args->call) && oj_int(args->p, OJ_PAD_MODE) == OJ_PAD_REFLECT);
}

const oj_kernel oj_planted_sampling[] = {
    {"grid_sample", sampler_forward, sampler_backward, plan_sampler,
     OJ_BUGS("sampler-unwanted-gradient", "sampler-swapped-launch", "sampler-reflects-stepwise")},
    {"affine_grid", affine_grid, OJ_BUGS("affine-grid-single-pixel")},
    {"interpolate", resize_forward, resize_backward, takes_nearest,
     OJ_BUGS("resize-other-side-of-tie", "resize-recomputes-scale", "resize-half-gradient")},
    {"pad", pad, NULL, takes_reflection,
     OJ_BUGS("pad-repeats-edge", "pad-too-many-rows", "pad-16-bit-width")},
    {0},
};
