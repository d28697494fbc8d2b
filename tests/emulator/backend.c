/* The backend `emulated`: the table of the cuda backend, with its tensors on the host. */
#define opjudge_backend cuda_backend
#include "cuda/backend.c" /* NOLINT(bugprone-suspicious-include) */
#undef opjudge_backend

OJ_EXPORT const oj_backend *opjudge_backend(void);

const oj_backend *opjudge_backend(void) {
    static oj_backend backend;
    backend = *cuda_backend();
    backend.name = "emulated";
    backend.device = kDLCPU;
    return &backend;
}
