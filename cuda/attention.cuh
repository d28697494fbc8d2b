/* The tensors of an attention call as stacks of matrices, with grouped heads split as in ops/attention.h. */
#ifndef OJ_CUDA_ATTENTION_CUH
#define OJ_CUDA_ATTENTION_CUH

#include "cuda/steps.cuh"

extern "C" {
#include "ops/attention.h"
}

struct oj_attention_call {
    const oj_args *args;
    oj_staging staging;
    oj_attention at;
    oj_extent extent; /* of the scores */

    explicit oj_attention_call(const oj_steps *steps)
        : args(steps->args), staging(steps->staging), at(oj_attention_of(args->p)),
          extent(oj_extent_of(&at.scores)) {}

    oj_extent extent_of(int64_t rows, int64_t columns) const {
        oj_extent other = extent;
        other.rows = rows;
        other.columns = columns;
        return other;
    }

    oj_matrices input(int i) const { return split(args->call->inputs[i], args->in[i], is_shared(i)); }
    oj_matrices gradient(int i) const {
        return split(args->call->grad_inputs[i], args->grad[i], is_shared(i));
    }
    oj_matrices y() const {
        return split(args->call->outputs[OJ_ATTENTION_Y], args->out[OJ_ATTENTION_Y], false);
    }
    oj_matrices upstream() const {
        return split(args->call->grad_outputs[OJ_ATTENTION_Y], args->grad_y, false);
    }

    /* These two have no data where they are absent. */
    oj_walked_matrices mask() const {
        if (!args->p->in[OJ_ATTENTION_MASK].present) return {};
        return {input(OJ_ATTENTION_MASK), extent};
    }

    oj_walked_matrices lse() const {
        const DLTensor *tensor = args->call->outputs[OJ_ATTENTION_LSE];
        if (!tensor) return {};
        return {
            split(oj_with_one_column(oj_matrices_of(tensor, args->out[OJ_ATTENTION_LSE], staging)), false),
            extent};
    }

  private:
    static bool is_shared(int input) { return input == OJ_ATTENTION_K || input == OJ_ATTENTION_V; }

    oj_matrices split(oj_matrices m, bool shared) const {
        if (at.group == 1) return m;
        memmove(m.batch + 1, m.batch, sizeof m.batch - sizeof m.batch[0]);
        if (shared)
            m.batch[0] = 0;
        else
            m.batch[1] *= at.group;
        return m;
    }

    oj_matrices split(const DLTensor *tensor, const void *data, bool shared) const {
        return split(oj_matrices_of(tensor, data, staging), shared);
    }
};

#endif
