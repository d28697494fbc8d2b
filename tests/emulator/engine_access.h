/* What a test's own "kernels" need of the emulated engine. */
#ifndef OJ_TESTS_EMULATOR_ENGINE_ACCESS_H
#define OJ_TESTS_EMULATOR_ENGINE_ACCESS_H

#include "base/gpu.h"

/* Whether the host may touch the GPU's memory. */
OJ_ENGINE_EXPORT void oj_emulated_access(bool open);

/* As an error that sticks to the process does. */
OJ_ENGINE_EXPORT void oj_emulated_lose_gpu(void);

#endif
