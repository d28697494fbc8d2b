/* More of the engine's memory, for tensors that stay on the GPU between calls. */
#ifndef OJ_BASE_GPU_MEMORY_H
#define OJ_BASE_GPU_MEMORY_H

#include "base/gpu.h"

/* Of the GPU that was entered, as of the outermost oj_gpu_enter. */
OJ_ENGINE_EXPORT int oj_engine_ordinal(void);
OJ_ENGINE_EXPORT size_t oj_engine_free_bytes(void);

/* Host memory that a GPU copies to at the full speed of its bus. It takes long to get, so keep it. The first
 * is for between oj_gpu_enter and oj_gpu_leave. It gives null where there is none, which is no failure. */
OJ_ENGINE_EXPORT void *oj_engine_pin(size_t bytes);
OJ_ENGINE_EXPORT void oj_engine_unpin(void *memory);

/* Maps what another process has on the GPU that was entered. Null where it cannot, which is no failure. */
OJ_ENGINE_EXPORT void *oj_engine_borrow(int fd, size_t bytes);
OJ_ENGINE_EXPORT void oj_engine_give_back(void *memory, size_t bytes);

#endif
