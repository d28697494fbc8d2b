/* The workspace of a row of steps, and sums over axes. A long sum is cut into pieces, which a second
 * launch adds up, so there are no atomics. */
#include "cuda/steps.cuh"

namespace {

constexpr int THREADS = 256, LEAST_TERMS_A_THREAD = 8, IN_FLIGHT = 4, PACK = 4;

using walk = oj_walk<OJ_MAX_RANK>;

struct summation {
    const void *from;
    void *to;
    oj_dtype from_dtype, to_dtype;
    walk results, firsts, terms; /* offsets in `to`, of each sum in `from`, and within a sum */
    /* A block takes `width` sums, with THREADS / width lanes for each. Neighbouring threads take
     * neighbouring terms of one sum, or else neighbouring sums. */
    int width;
    bool along_terms;
    oj_divider pieces;
    int64_t piece_length, piece_stride, tasks;
};

/* Neighbouring elements are read together: as one term, or as a term of each of PACK sums. */
enum packing { SINGLY, ALONG_TERMS, ALONG_SUMS };

template <class T, packing HOW> __global__ void __launch_bounds__(THREADS) sum_pieces(summation s) {
    using C = oj_compute<T>;
    constexpr int READ = HOW == SINGLY ? 1 : PACK, SUMS = HOW == ALONG_SUMS ? PACK : 1;
    __shared__ oj_pack<C, SUMS> partial[THREADS];
    int lanes = THREADS / s.width, apart = s.along_terms ? 1 : s.width;
    int lane = threadIdx.x / apart % lanes,
        slot = s.along_terms ? threadIdx.x / lanes : threadIdx.x % s.width;
    for (int64_t task = blockIdx.x; task < s.tasks; task += gridDim.x) {
        int64_t group = task, piece = s.pieces.peel(group), result = (group * s.width + slot) * SUMS;
        bool exists = result < s.results.count;
        int64_t end = !exists ? 0 : min(s.terms.count, (piece + 1) * s.piece_length);
        const T *first = static_cast<const T *>(s.from) + (exists ? s.firsts.offset(result) : 0);
        oj_pack<C, SUMS> sums = {};
#pragma unroll 1
        for (int64_t term = piece * s.piece_length + lane; term < end; term += IN_FLIGHT * lanes) {
            int64_t offsets[IN_FLIGHT];
            oj_pack<T, READ> terms[IN_FLIGHT];
#pragma unroll
            for (int u = 0; u < IN_FLIGHT; u++) offsets[u] = s.terms.offset(min(term + u * lanes, end - 1));
#pragma unroll
            for (int u = 0; u < IN_FLIGHT; u++)
                terms[u] = *reinterpret_cast<const oj_pack<T, READ> *>(first + offsets[u]);
#pragma unroll
            for (int n = 0; n < IN_FLIGHT * READ; n++)
                if (term + n / READ * lanes < end)
                    sums.at[n % SUMS] += oj_to_compute(terms[n / READ].at[n % READ]);
        }
        for (int half = lanes / 2; half > 0; half /= 2) {
            if (lane >= half && lane < 2 * half) partial[threadIdx.x] = sums;
            __syncthreads();
#pragma unroll
            for (int n = 0; n < SUMS; n++)
                if (lane < half) sums.at[n] += partial[threadIdx.x + half * apart].at[n];
        }
        int64_t to = piece * s.piece_stride + s.results.offset(result);
#pragma unroll
        for (int n = 0; n < SUMS; n++)
            if (exists && lane == 0)
                oj_store_any(s.to, s.to_dtype, to + n * s.results.strides[0], sums.at[n]);
        __syncthreads();
    }
}

int power_of_two_for(int64_t count, int most) {
    int power = 1;
    while (power < most && power < count) power *= 2;
    return power;
}

void arrange(summation &s) {
    s.along_terms = s.terms.rank > 0 && (s.firsts.rank == 0 || s.terms.strides[0] < s.firsts.strides[0]);
    int most_lanes = s.along_terms ? THREADS : THREADS / power_of_two_for(s.results.count, OJ_WARP);
    s.width = THREADS / power_of_two_for(oj_ceil_div(s.terms.count, 4), most_lanes);
}

/* Whether the elements along `inner` come in whole packs, each a whole number of packs from the first. */
bool lies_in_packs(const walk &inner, const walk &other) {
    bool whole = inner.rank > 0 && inner.strides[0] == 1 && inner.sizes[0].divisor % PACK == 0;
    for (int axis = 1; axis < inner.rank; axis++) whole &= inner.strides[axis] % PACK == 0;
    for (int axis = 0; axis < other.rank; axis++) whole &= other.strides[axis] % PACK == 0;
    return whole;
}

packing packing_of(const summation &s) {
    if (s.from_dtype == OJ_F64 || (uintptr_t)s.from % (PACK * oj_dtypes[s.from_dtype].bytes) != 0)
        return SINGLY;
    if (lies_in_packs(s.terms, s.firsts)) return ALONG_TERMS;
    return lies_in_packs(s.firsts, s.terms) && s.results.sizes[0].divisor % PACK == 0 ? ALONG_SUMS : SINGLY;
}

template <class T> auto kernel_for(packing how) {
    return how == SINGLY        ? sum_pieces<T, SINGLY>
           : how == ALONG_TERMS ? sum_pieces<T, ALONG_TERMS>
                                : sum_pieces<T, ALONG_SUMS>;
}

oj_status launch(const oj_steps *steps, summation s, int64_t pieces) {
    packing how = packing_of(s);
    if (how == ALONG_TERMS) {
        s.terms.count /= PACK;
        s.terms.sizes[0] = oj_divider(s.terms.sizes[0].divisor / PACK);
        s.terms.strides[0] = PACK;
    }
    s.pieces = oj_divider(pieces);
    s.piece_length = oj_ceil_div(s.terms.count, pieces);
    s.tasks = oj_ceil_div(s.results.count, s.width * (how == ALONG_SUMS ? PACK : 1)) * pieces;
    auto kernel = s.from_dtype == OJ_F64   ? sum_pieces<double, SINGLY>
                  : s.from_dtype == OJ_F32 ? kernel_for<float>(how)
                  : s.from_dtype == OJ_F16 ? kernel_for<oj_f16>(how)
                                           : kernel_for<oj_bf16>(how);
    return oj_steps_launch(steps, kernel, {oj_blocks(s.tasks), THREADS}, s);
}

oj_status sum(oj_steps *steps, summation s) {
    arrange(s);
    int64_t pieces = oj_min((s.along_terms ? 8 : 8 * PACK) * oj_gpu.multiprocessors /
                                oj_ceil_div(s.results.count, s.width),
                            s.terms.count / (THREADS / s.width * LEAST_TERMS_A_THREAD));
    if (pieces < 4) return launch(steps, s, 1);

    oj_extent extent = {pieces, s.results.count};
    oj_matrices partial = oj_steps_take_matrices(steps, oj_compute_dtype(s.from_dtype), &extent);
    summation rest = {partial.data, s.to, partial.dtype, s.to_dtype, s.results};
    rest.firsts.add(s.results.count, 1);
    rest.terms.add(pieces, s.results.count);
    arrange(rest);
    s.to = partial.data;
    s.to_dtype = partial.dtype;
    s.results = rest.firsts;
    s.piece_stride = s.results.count;
    OJ_TRY(launch(steps, s, pieces));
    return launch(steps, rest, 1);
}

void add_axis(summation &s, int64_t size, int64_t to, int64_t from) {
    if (to != 0) s.results.add(size, to);
    (to != 0 ? s.firsts : s.terms).add(size, from);
}

} // namespace

void *oj_steps_take(oj_steps *steps, size_t bytes) {
    void *memory = oj_carve(steps->args->workspace, &steps->used, bytes);
    if (steps->plan && steps->used > steps->plan->workspace_bytes) steps->plan->workspace_bytes = steps->used;
    return memory;
}

oj_matrices oj_steps_take_matrices(oj_steps *steps, oj_dtype dtype, const oj_extent *extent) {
    size_t count = oj_extent_batches(extent) * extent->rows * extent->columns;
    return oj_matrices_packed(oj_steps_take(steps, count * oj_dtypes[dtype].bytes), dtype, extent);
}

oj_status oj_steps_sum(oj_steps *steps, const oj_extent *extent, const oj_matrices *to,
                       const oj_matrices *from) {
    summation s = {from->data, to->data, from->dtype, to->dtype};
    add_axis(s, extent->columns, to->column, from->column);
    add_axis(s, extent->rows, to->row, from->row);
    for (int axis = 0; axis < extent->batch_rank; axis++)
        add_axis(s, extent->batches[axis], to->batch[axis], from->batch[axis]);
    size_t used = steps->used;
    oj_status status = sum(steps, s);
    steps->used = used;
    return status;
}

oj_status oj_steps_multiply(oj_steps *steps, const oj_gemm *gemm) {
    size_t used = steps->used;
    oj_gemm g = oj_gemm_simplified(gemm);
    oj_matrices total = g.c;
    bool sums = oj_gemm_sums_batches(&g);
    if (sums) g.c = oj_steps_take_matrices(steps, oj_compute_dtype(total.dtype), &g.size);
    OJ_TRY(steps->multiply(steps, &g));
    if (sums) OJ_TRY(oj_steps_sum(steps, &g.size, &total, &g.c));
    steps->used = used;
    return OJ_OK;
}

oj_status oj_matmul_steps(oj_steps *steps) {
    enum { A, B, BIAS };
    const oj_args *args = steps->args;
    if (args->call->phase == OJ_FORWARD) {
        oj_gemm gemm = oj_matmul_gemm(args, steps->staging);
        return oj_count(&args->p->out[0]) > 0 ? oj_steps_multiply(steps, &gemm) : OJ_OK;
    }
    for (int input = A; input <= B; input++) {
        if (!oj_fills_gradient(args, input)) continue;
        oj_gemm gemm = oj_matmul_gradient_gemm(args, steps->staging, input);
        OJ_TRY(oj_steps_multiply(steps, &gemm));
    }
    if (!oj_fills_gradient(args, BIAS)) return OJ_OK;
    oj_extent extent = oj_extent_of(&args->p->out[0]);
    oj_matrices upstream = oj_matrices_of(args->call->grad_outputs[0], args->grad_y, steps->staging);
    oj_matrices gradient = oj_matrices_of(args->call->grad_inputs[BIAS], args->grad[BIAS], steps->staging);
    return oj_steps_sum(steps, &extent, &gradient, &upstream);
}

oj_status oj_conv_bias_gradient(oj_steps *steps) {
    enum { WEIGHT = 1, BIAS };
    const oj_args *args = steps->args;
    if (!oj_fills_gradient(args, BIAS)) return OJ_OK;
    oj_extent extent = oj_extent_of(&args->p->out[0]);
    oj_matrices upstream = oj_matrices_of(args->call->grad_outputs[0], args->grad_y, steps->staging);
    oj_matrices given = oj_matrices_of(args->call->grad_inputs[BIAS], args->grad[BIAS], steps->staging);
    oj_matrices gradient = {given.data, given.dtype};
    int axes = args->p->in[WEIGHT].rank - 2;
    (axes == 1 ? gradient.row : gradient.batch[axes - 2]) = given.column;
    return oj_steps_sum(steps, &extent, &gradient, &upstream);
}
