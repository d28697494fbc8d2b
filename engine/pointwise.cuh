/* The walks of the pointwise families, over inputs that broadcast. */
#ifndef OJ_ENGINE_POINTWISE_CUH
#define OJ_ENGINE_POINTWISE_CUH

#include "engine/family.cuh"

extern "C" {
#include "reference/broadcast.h"
#include "reference/pointwise.h"
}

/* The operands of a call, for a kernel to capture. */
struct oj_operands {
    oj_rounding how;
    oj_balls in[OJ_MAX_OPERANDS] = {}, upstream = {};

    explicit oj_operands(const oj_ref *ref) : how(*ref->how) {
        for (int k = 0; k < ref->p->op->input_count; k++) in[k] = ref->in[k];
        if (ref->wanted & OJ_BACKWARD_RESULTS) upstream = ref->upstream[0];
    }
};

/* Positions along some axes of y, in row-major order. Each axis costs a division, so those that all operands
 * cross evenly are merged. */
class oj_positions {
    int rank = 0;
    int64_t sizes[OJ_MAX_RANK]; /* the innermost first */
    oj_elements steps[OJ_MAX_RANK] = {};

    bool continues(const oj_elements &step) const {
        bool even = rank > 0 && step.y == steps[rank - 1].y * sizes[rank - 1];
        for (int k = 0; even && k < OJ_MAX_OPERANDS; k++)
            even = step.in[k] == steps[rank - 1].in[k] * sizes[rank - 1];
        return even;
    }

  public:
    int64_t count = 1;

    explicit oj_positions(const oj_problem *p, unsigned axes = ~0U) {
        const oj_operand_walk walk = oj_operand_walk_of(p);
        const oj_desc *y = &p->out[0];
        for (int axis = y->rank - 1; axis >= 0; axis--) {
            if (!(axes & OJ_BIT(axis)) || y->shape[axis] == 1) continue;
            oj_elements step = {oj_span(y, axis + 1, y->rank)};
            for (int k = 0; k < OJ_MAX_OPERANDS; k++) step.in[k] = walk.strides[k][axis];
            if (!continues(step)) steps[rank] = step, sizes[rank++] = 1;
            sizes[rank - 1] *= y->shape[axis];
            count *= y->shape[axis];
        }
    }

    __device__ oj_elements at(int64_t i, oj_elements from = {}) const {
#pragma unroll 1
        for (int axis = 0; axis < rank; axis++) {
            const int64_t rest = axis + 1 < rank ? i / sizes[axis] : 0, index = i - rest * sizes[axis];
            from.y += index * steps[axis].y;
            for (int k = 0; k < OJ_MAX_OPERANDS; k++) from.in[k] += index * steps[axis].in[k];
            i = rest;
        }
        return from;
    }
};

/* What oj_put_integers does on the host. */
void oj_put_all_integers(oj_ref *ref);

#endif
