/* Runs a kernel's blocks one after another, and the threads of a block as fibers. */
#ifndef OJ_EMULATOR_BLOCK_H
#define OJ_EMULATOR_BLOCK_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EMULATED_WARP = 32, EMULATED_MOST_THREADS = 1024 };

typedef struct uint3 {
    unsigned x, y, z;
} uint3;

#pragma GCC visibility push(hidden)

/* Those of the running thread. */
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
extern int emulated_lane;
extern void *emulated_shared_memory;

typedef void (*emulated_kernel)(void);

typedef struct emulated_grid {
    emulated_kernel kernel;
    void **arguments;
    void (*run)(const struct emulated_grid *grid); /* calls the kernel, as one thread */
    uint3 blocks, threads;
    size_t shared_bytes;
} emulated_grid;

cudaError_t emulated_launch(const emulated_grid *grid);
cudaError_t emulated_allow_shared(emulated_kernel kernel, int bytes);

/* Runs the block `blockIdx`, its last thread first if `backward`. False if its threads deadlock. */
bool emulated_run_block(const emulated_grid *grid, bool backward);

/* Waits for the block's threads that have not ended, and returns the sum of their votes. */
int emulated_meet_block(int vote);

typedef enum emulated_exchange {
    EMULATED_SHUFFLE, /* the word of lane `source`; all ones if that lane takes no part */
    EMULATED_BALLOT,  /* the lanes whose word is not 0 */
    EMULATED_MATCH,   /* the lanes with the same word */
} emulated_exchange;

/* Waits for the lanes in `mask` that have not ended. */
uint64_t emulated_meet_warp(emulated_exchange exchange, unsigned mask, uint64_t word, int source);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
