/* What the fused attention kernels share. A warpgroup keeps 64 rows of its own in shared memory, while tiles
 * of the other side pass by: queries and keys, or for the gradients of k and v the other way round. The
 * scores of one tile live in registers, and are never stored. */
#ifndef OJ_CUDA_TENSOR_ATTENTION_CUH
#define OJ_CUDA_TENSOR_ATTENTION_CUH

#include "cuda/attention.cuh"
#include "cuda/tensor/target.cuh"

constexpr int OJ_PANEL_HALVES = OJ_PANEL_ROW / 2;

/* Turns products into scores. Without a mask or a cap a positive scale is left out of them, and is part of
 * the factor that the exponential needs anyway. */
struct oj_scoring {
    int own_count, other_count;
    int lowest, highest; /* of other - own */
    bool is_plain;
    float scale, cap;
    float to_binary; /* a weight is 2^(to_binary (score - lse)) */
    oj_walked_matrices mask;

    explicit oj_scoring(const oj_attention_call &call)
        : own_count((int)call.at.queries), other_count((int)call.at.keys), lowest((int)call.at.band.lowest),
          highest((int)call.at.band.highest),
          is_plain(!call.args->p->in[OJ_ATTENTION_MASK].present && call.at.softcap == 0 &&
                   call.at.scale > 1e-9 && call.at.scale < 1e9),
          scale((float)call.at.scale), cap((float)call.at.softcap),
          to_binary((float)((is_plain ? call.at.scale : 1) * M_LOG2E)), mask(call.mask()) {}

    oj_scoring of_keys() const {
        oj_scoring s = *this;
        s.own_count = other_count, s.other_count = own_count;
        s.lowest = -highest, s.highest = -lowest;
        s.mask.row = mask.column, s.mask.column = mask.row;
        return s;
    }

    /* The band leaves own row i the others in [first, end). */
    OJ_DEVICE int first_other(int i) const { return max(i + lowest, 0); }
    OJ_DEVICE int end_other(int i) const { return min(i + highest + 1, other_count); }

    /* The scale and the cap. `through_cap` is told the slope of each. */
    template <int COUNT, class F> OJ_DEVICE void shape(float (&scores)[COUNT], F through_cap) const {
        if (is_plain) return;
#pragma unroll
        for (int n = 0; n < COUNT; n++) scores[n] *= scale;
        if (cap == 0) return;
        float reciprocal = 1 / cap;
#pragma unroll
        for (int n = 0; n < COUNT; n++) {
            float t = tanhf(scores[n] * reciprocal);
            scores[n] = cap * t;
            through_cap(n, 1 - t * t);
        }
    }

    template <class M, int COUNT>
    OJ_DEVICE void apply_mask(float (&scores)[COUNT], int batch, int own, int other) const {
        const M *corner =
            static_cast<const M *>(mask.data) + mask.batches.offset(batch) + other * mask.column;
        const M *rows[] = {corner + min(own, own_count - 1) * mask.row,
                           corner + min(own + 8, own_count - 1) * mask.row};
#pragma unroll
        for (int n = 0; n < COUNT; n++) {
            if (oj_column_of(n) >= other_count - other) continue;
            M entry = rows[oj_row_of(n) / 8][oj_column_of(n) * mask.column];
            if constexpr (sizeof(M) == 1)
                scores[n] = entry ? scores[n] : -INFINITY;
            else
                scores[n] += oj_to_compute(entry);
        }
    }

    /* The mask and the band, for a tile of the block's ROWS rows that starts at these two. */
    template <class T, int ROWS, int COUNT>
    OJ_DEVICE void hide(float (&scores)[COUNT], int batch, int own_start, int other_start) const {
        int own = own_start + oj_own_row(), other = other_start + oj_own_column();
        if (mask.data && mask.dtype == OJ_BOOL)
            apply_mask<uint8_t>(scores, batch, own, other);
        else if (mask.data && mask.dtype == OJ_F32)
            apply_mask<float>(scores, batch, own, other);
        else if (mask.data)
            apply_mask<T>(scores, batch, own, other);
        if (other_start >= first_other(own_start + ROWS - 1) &&
            other_start + 2 * COUNT <= end_other(own_start))
            return;
#pragma unroll
        for (int n = 0; n < COUNT; n++) {
            int row = own + oj_row_of(n);
            if (oj_column_of(n) < first_other(row) - other || oj_column_of(n) >= end_other(row) - other)
                scores[n] = -INFINITY;
        }
    }
};

OJ_DEVICE void oj_swap(uint32_t &a, uint32_t &b) {
    uint32_t first = a;
    a = b;
    b = first;
}

/* Loads ROWS rows of DEPTH halves at a time. */
template <int ROWS, int DEPTH, int THREADS>
struct oj_row_loader : oj_tile_loader<oj_dense, ROWS, DEPTH / OJ_PANEL_HALVES, THREADS> {
    OJ_DEVICE oj_row_loader(const oj_dense &of, int batch) : oj_row_loader::oj_tile_loader(of, batch) {
        this->seek_chunk(0);
    }

    OJ_DEVICE void load_from(int first, uint32_t tile) {
        this->seek_row(first);
        this->load(tile);
    }
};

/* Starts products = own other', for this warpgroup's part of OWN rows. */
template <class T, int OWN, int DEPTH, int COUNT>
OJ_DEVICE void oj_score_async(float (&products)[COUNT], uint32_t own, uint32_t other) {
    if (OWN > OJ_GROUP_ROWS) own += threadIdx.x / OJ_WARPGROUP * OJ_GROUP_ROWS * OJ_PANEL_ROW;
#pragma unroll
    for (int step = 0; step < DEPTH / 16; step++)
        oj_multiply_async<T, true, true>(products, oj_descriptor<OWN, true>(own, step),
                                         oj_descriptor<2 * COUNT, true>(other, step), step > 0);
}

template <class T, int COUNT>
OJ_DEVICE void oj_round_to_pairs(uint32_t (&pairs)[COUNT], const float (&values)[2 * COUNT]) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) pairs[n] = oj_narrow_two<T>(values[2 * n], values[2 * n + 1]);
    oj_pin(pairs);
}

/* Starts sums += weights other. */
template <class T, int COUNT, int PAIRS>
OJ_DEVICE void oj_mix_async(float (&sums)[COUNT], const uint32_t (&weights)[PAIRS], uint32_t other) {
#pragma unroll
    for (int step = 0; step < PAIRS / 4; step++)
        oj_multiply_pairs_async<T>(sums, weights + 4 * step, oj_descriptor<4 * PAIRS, false>(other, step));
}

/* A call that the fused kernels take. Forward saves each query's lse, in the unit of the scores. It is +inf
 * for a query that sees no key, and in the padding, so that the weights come out as 0. */
struct oj_fused_attention : oj_attention_call {
    oj_steps *steps;
    int64_t batches, padded_queries;
    oj_dense q, k, v;

    explicit oj_fused_attention(oj_steps *of)
        : oj_attention_call(of), steps(of), batches(oj_count(&at.batches)),
          padded_queries(oj_ceil_div(at.queries, 128) * 128) {}

    bool is_shallow() const { return oj_max(at.depth, at.value_depth) <= 64; }
    size_t statistics_bytes() const { return batches * padded_queries * sizeof(float); }

    oj_status operand_of(const oj_matrices &m, int64_t rows, int64_t columns, oj_dense *operand) const {
        return oj_operand_of(steps, oj_source_of(m, extent, rows, columns), operand);
    }
};

oj_status oj_fused_attention_backward(const oj_fused_attention &call);

#endif
