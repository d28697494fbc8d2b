/* A large chain of pointwise steps is many small ones, whose tensors stay in a core's cache. */
#ifndef OJ_REFERENCE_CHAIN_BLOCKS_H
#define OJ_REFERENCE_CHAIN_BLOCKS_H

#include "reference/chain.h"

/* A block is a range of one axis, with all of the later axes and one position of the earlier ones. The blocks
 * follow from the shape alone. */
typedef struct oj_blocking {
    oj_desc whole; /* to which all tensors broadcast */
    int axis;
    int64_t ranges; /* of that axis */
} oj_blocking;

/* False where the chain has to be evaluated at once. */
bool oj_find_blocking(const oj_chain_request *request, oj_blocking *blocking);

/* Calls oj_evaluate_chain on each block. */
bool oj_evaluate_blocks(const oj_chain_request *request, const oj_blocking *blocking, oj_error *error);

/* Of a primitive. */
bool oj_is_pointwise(const oj_op *op);

#endif
