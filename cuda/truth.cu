/* any and all from the least and the greatest of the elements' bits, so that one kernel serves every dtype of
 * a width. The bits are turned left by one, which puts a floating zero of either sign below 2. */
#include "cuda/sweep.cuh"

extern "C" {
#include "ops/truth.h"
}

namespace {

template <class Unit> struct extremes {
    using word = std::conditional_t<sizeof(Unit) == 8, uint64_t, uint32_t>;
    struct state {
        word least, greatest;
    };
    bool *y;
    bool is_any;
    word largest_zero;

    OJ_DEVICE static state empty() { return {~word(0), 0}; }

    OJ_DEVICE static void add(state &all, Unit term, int64_t /* offset */) {
        word turned = Unit(term << 1 | term >> (8 * sizeof(Unit) - 1));
        all = {min(all.least, turned), max(all.greatest, turned)};
    }

    OJ_DEVICE state operator()(state a, state b) const {
        return {min(a.least, b.least), max(a.greatest, b.greatest)};
    }
    OJ_DEVICE void finish(int64_t i, state all) const {
        y[i] = (is_any ? all.greatest : all.least) > largest_zero;
    }
};

template <class Unit> oj_status truth_of(const oj_args *args) {
    oj_sweep sweep = oj_reducing_sweep(args->p);
    extremes<Unit> reducer = {(bool *)args->out[0], args->p->op->tag == OJ_ANY,
                              oj_is_floating(args->p->in[OJ_REDUCE_X].dtype)};
    return oj_sweep_reduce(args, sweep, oj_elements<Unit>{{sweep, 0, args->in[OJ_REDUCE_X]}}, reducer);
}

oj_status truth(const oj_args *args) {
    switch (oj_dtypes[args->p->in[OJ_REDUCE_X].dtype].bytes) {
    case 1: return truth_of<uint8_t>(args);
    case 2: return truth_of<uint16_t>(args);
    case 4: return truth_of<uint32_t>(args);
    default: return truth_of<uint64_t>(args);
    }
}

oj_status plan(const oj_args *args, oj_support *support) {
    support->workspace_bytes = oj_sweep_workspace<extremes<uint64_t>>(oj_reducing_sweep(args->p));
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_truth[] = {
    {"any", truth, nullptr, plan, OJ_AS_STORED}, {"all", truth, nullptr, plan, OJ_AS_STORED}, {}};
