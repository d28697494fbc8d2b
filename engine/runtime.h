/* What the engine's kernels need of the GPU, beside base/gpu.h. The emulator has a runtime of its own. */
#ifndef OJ_ENGINE_RUNTIME_H
#define OJ_ENGINE_RUNTIME_H

#include "base/gpu.h"

#include <cuda_runtime_api.h>

enum { OJ_MOST_GPUS = 64, OJ_MAILBOX_BYTES = 1 << 15 };

typedef struct oj_engine_gpu {
    cudaStream_t stream;
    int ordinal, multiprocessors;
    size_t shared_bytes; /* the most that one block can have */
    size_t budget;       /* what one step may hold beside its operands */
    void *mailbox;       /* host memory that kernels can write, which spares a small result its copy */
} oj_engine_gpu;

/* The one that was entered. */
const oj_engine_gpu *oj_gpu_now(void);

/* These stand around every launch or library call. The first is false after a failure. */
bool oj_before_launch(void);
void oj_after_launch(cudaError_t error);

/* Records the first failure. */
OJ_PRINTF(1, 2) void oj_engine_fail(const char *format, ...);

/* Waits for the work that is queued. */
void oj_engine_wait(void);

#endif
