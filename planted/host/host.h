/* What the kernels of the backend `planted` share. They are plain loops over staged f32 tensors, and
 * most are forward only. Each file ends with its table. */
#ifndef OJ_PLANTED_HOST_HOST_H
#define OJ_PLANTED_HOST_HOST_H

#include "kernels/kernel.h"
#include "ops/batches.h"
#include "planted/planted.h"

#define OJ_BUGS(...) .variants = ((const char *const[]){OJ_CONTROL, __VA_ARGS__, NULL})

extern const oj_kernel oj_planted_elementwise[], oj_planted_pointwise[], oj_planted_reductions[],
    oj_planted_norms[], oj_planted_products[], oj_planted_sampling[], oj_planted_selection[],
    oj_planted_movement[], oj_planted_statistics[];

/* What tells one module's backend from the other's. */
typedef struct oj_planted_table {
    const char *name;
    uint32_t dtypes;
    const oj_kernel *families[12]; /* ends with null */
} oj_planted_table;

extern const oj_planted_table oj_planted_backend;

static inline bool oj_has_bug(const oj_args *args, const char *bug) {
    return oj_planted(args->call, bug);
}

/* For a `plan`. */
static inline oj_status oj_takes_if(const oj_args *args, bool condition) {
    return condition ? OJ_OK
                     : oj_refuse(args->call, OJ_DECLINED, "has no kernel for this %s", args->call->op);
}

static inline oj_status oj_takes_floats(const oj_args *args, oj_support *support) {
    (void)support;
    return oj_takes_if(args, oj_has_floating_tensor(args->call));
}

static inline int64_t oj_result_count(const oj_args *args) {
    return oj_count(&args->p->out[0]);
}

#endif
