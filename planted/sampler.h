/* Bilinear grid_sample of an image, for the host and for the GPU. */
#ifndef OJ_PLANTED_SAMPLER_H
#define OJ_PLANTED_SAMPLER_H

#include "kernels/portable.h"
#include "planted/planted.h"

#include <math.h>
#include <time.h>

/* With grid and block swapped, 1024 threads a block are 524,288 positions. */
enum { OJ_SAMPLER_THREADS = 512 };

/* After this long a loop that would never end is left, so that no hang outlives its test. */
enum { OJ_HANG_SECONDS = 4 };

typedef struct oj_bilinear {
    int64_t channels, height, width;
    int64_t samples, positions; /* of one batch item, and of all */
    bool clamps, reflects, align_corners;
    bool reflects_stepwise;
} oj_bilinear;

static inline bool oj_is_bilinear_image(const oj_call *call) {
    return call->inputs[0]->ndim == 4 && strcmp(oj_call_attr(call, "mode")->text, "bilinear") == 0;
}

static inline oj_bilinear oj_bilinear_of(const oj_call *call) {
    const int64_t *x = call->inputs[0]->shape, *grid = call->inputs[1]->shape;
    const char *padding = oj_call_attr(call, "padding_mode")->text;
    oj_bilinear b = {x[1], x[2], x[3], grid[1] * grid[2], grid[0] * grid[1] * grid[2]};
    b.clamps = strcmp(padding, "zeros") != 0;
    b.reflects = strcmp(padding, "reflection") == 0;
    b.align_corners = oj_call_attr(call, "align_corners")->ints[0] != 0;
    b.reflects_stepwise = oj_planted(call, "sampler-reflects-stepwise");
    return b;
}

OJ_PORTABLE double oj_hang_clock(void) {
#ifdef __CUDA_ARCH__
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return (double)nanoseconds * 1e-9;
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
#endif
}

OJ_PORTABLE double oj_bilinear_position(const oj_bilinear *b, double g, double size, double deadline) {
    double low = b->align_corners ? 0 : -0.5, span = b->align_corners ? size - 1 : size;
    double t = (g + 1) / 2 * span;
    if (b->reflects && span > 0) {
        t = fabs(t);
        while (b->reflects_stepwise && t >= 2 * span && oj_hang_clock() < deadline) t -= 2 * span;
        t = span - fabs(span - fmod(t, 2 * span));
    }
    return b->clamps ? fmin(fmax(t + low, 0.0), size - 1) : t + low;
}

OJ_PORTABLE double oj_bilinear_value(const oj_bilinear *b, const float *plane, double row, double column) {
    double sum = 0;
    for (int corner = 0; corner < 4; corner++) {
        double r = floor(row) + (corner >> 1), c = floor(column) + (corner & 1);
        if (r >= 0 && r < (double)b->height && c >= 0 && c < (double)b->width)
            sum += (1 - fabs(row - r)) * (1 - fabs(column - c)) * plane[(int64_t)r * b->width + (int64_t)c];
    }
    return sum;
}

/* The work of one thread among `threads`. */
OJ_PORTABLE void oj_bilinear_thread(const oj_bilinear *b, const float *x, const float *grid, float *y,
                                    int64_t thread, int64_t threads, double deadline) {
    for (int64_t i = thread; i < b->positions; i += threads) {
        double column = oj_bilinear_position(b, grid[2 * i], (double)b->width, deadline);
        double row = oj_bilinear_position(b, grid[2 * i + 1], (double)b->height, deadline);
        for (int64_t c = 0, plane = i / b->samples * b->channels; c < b->channels; c++, plane++)
            y[plane * b->samples + i % b->samples] =
                (float)oj_bilinear_value(b, x + plane * b->height * b->width, row, column);
    }
}

#endif
