/* A call as a backend receives it, and the backend's answers about it. */
#ifndef OJ_HARNESS_WORKER_CALL_H
#define OJ_HARNESS_WORKER_CALL_H

#include "harness/worker/server.h"

/* A pointer to its first member leads back to it. */
typedef struct oj_whole_call {
    oj_call call;
    const oj_server *server;
    const oj_problem *problem;
    bool by_steps; /* the worker makes a call for each step of the definition */
} oj_whole_call;

/* `tensors` is by slot, with null for those that the call does not have. The caller adds the phase, the
 * variant and the buffers. */
oj_whole_call oj_call_new(oj_arena *arena, const oj_server *server, const oj_problem *p,
                          const DLTensor *const *tensors);

/* Null for an absent tensor. With null `strides` it is contiguous. */
const DLTensor *oj_tensor_new(oj_arena *arena, const oj_server *server, const oj_desc *desc,
                              const int64_t *strides, void *data);

/* Asks the table, and then the backend's hook, about the call's phase. */
oj_status oj_call_supported(const oj_whole_call *w, oj_support *support);

/* `finish` also frees what `prepare` made, so it runs after a failure, whose message then stands. */
oj_status oj_call_finish(const oj_server *server, const oj_call *call, bool has_failed);

#endif
