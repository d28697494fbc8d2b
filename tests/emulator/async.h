/* Hopper's asynchronous copies to shared memory, and the products of its tensor cores. */
#ifndef OJ_EMULATOR_ASYNC_H
#define OJ_EMULATOR_ASYNC_H

#include "tests/emulator/block.h"

#include <opjudge/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

typedef enum emulated_queue { EMULATED_COPIES, EMULATED_PRODUCTS } emulated_queue;

typedef struct emulated_factor {
    uint64_t descriptor; /* 0 for a factor in registers */
    bool along_depth;
} emulated_factor;

/* One thread's part of a warpgroup's product. */
typedef struct emulated_product {
    float *sums;
    int count;
    oj_dtype dtype;
    bool adds;
    emulated_factor a, b;
} emulated_product;

uint32_t emulated_shared_address(const void *pointer);

/* A null `from` gives zeros. */
void emulated_start_copy(uint32_t to, const void *from, int bytes);

/* `pairs` are the thread's four registers of `a`, or null. With them the whole warp calls it. */
void emulated_start_product(const emulated_product *product, const uint32_t *pairs);

void emulated_commit(emulated_queue queue);

/* Does all of this thread's work but that of its last `pending` commits. */
void emulated_await(emulated_queue queue, int pending);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
