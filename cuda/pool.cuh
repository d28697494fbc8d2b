/* The windows of a pooling operator, as its kernels find them. */
#ifndef OJ_CUDA_POOL_CUH
#define OJ_CUDA_POOL_CUH

#include "cuda/common.cuh"

extern "C" {
#include "ops/pool.h"
}

/* `count` positions from `first`, and what a mean over them divides by. */
struct pool_span {
    int first, count, terms;
};

struct pool_axis {
    int size, windows, extent, stride, padding, dilation, padding_end;
    bool adaptive, counts_padding;
    oj_divider by_size, by_windows, by_stride, by_dilation;

    pool_axis(const oj_pooling &pool, const oj_pooling_axis &a)
        : size(a.size), windows(a.windows), extent((a.kernel - 1) * a.dilation + 1), stride(a.stride),
          padding(a.padding), dilation(a.dilation), padding_end(a.padding_end), adaptive(pool.adaptive),
          counts_padding(pool.counts_padding), by_size(a.size), by_windows(a.windows), by_stride(a.stride),
          by_dilation(a.dilation) {}

    /* The elements of x in a window. They lie `dilation` apart. */
    OJ_DEVICE pool_span window(int i) const {
        if (adaptive) {
            int first = by_windows.quotient((int64_t)i * size);
            int count = by_windows.quotient((int64_t)i * size + (size + windows - 1)) - first;
            return {first, count, count};
        }
        int start = i * stride - padding, end = min(start + extent, size);
        if (dilation == 1) {
            int first = max(start, 0);
            return {first, end - first,
                    counts_padding ? min(extent, size + padding_end - start) : end - first};
        }
        int first = start + by_dilation.quotient(max(dilation - 1 - start, 0)) * dilation;
        return {first, by_dilation.quotient(end - first + dilation - 1), 0};
    }

    /* The windows that reach into positions [first, last] of x. There may be none. */
    OJ_DEVICE pool_span windows_over(int first, int last) const {
        int begin, end;
        if (adaptive) {
            begin = by_size.quotient((int64_t)first * windows);
            end = by_size.quotient((int64_t)last * windows + (windows + size - 1));
        } else {
            begin = by_stride.quotient(max(first + padding - extent + stride, 0));
            end = by_stride.quotient(last + padding) + 1;
        }
        return {begin, min(end, windows) - begin, 0};
    }
};

struct pool_windows {
    int64_t planes;
    pool_axis layers, rows, columns;
    bool deep; /* else the one layer is its own window, which kernels need not work out */

    explicit pool_windows(const oj_pooling &pool)
        : planes(pool.planes), layers(pool, pool.layers), rows(pool, pool.rows), columns(pool, pool.columns),
          deep(pool.layers.size != 1 || pool.layers.windows != 1 || pool.layers.kernel > 1) {}
};

oj_status oj_pool_backward(const oj_args *args);

#endif
