/* Attention, by the rules of reference/attention_rules.h. Some heads take a strip of their queries at a time.
 * All its scores are held, and the products take them a block of keys at a time. */
#ifndef OJ_ENGINE_ATTENTION_CUH
#define OJ_ENGINE_ATTENTION_CUH

#include "engine/product_sums.cuh"

extern "C" {
#include "reference/attention_rules.h"
}

/* It stands beside the inputs, as a tensor with a matrix for each batch. */
constexpr int UPSTREAM = MASK + 1;

/* What all strips share. */
struct oj_attention_call {
    oj_ref *ref;
    oj_attention at;
    const double *largest_q, *largest_k; /* finite magnitudes, by matrix */
    bool skips_keys;                     /* that lie outside the band */
    oj_regularity of_rows[UPSTREAM + 1], of_columns[UPSTREAM + 1];

    const oj_balls &tensor(int input) const { return input == UPSTREAM ? ref->upstream[0] : ref->in[input]; }
};

/* A batch, by the matrix that it takes of each tensor. */
struct oj_head {
    int64_t matrix[UPSTREAM + 1];
};

/* Some of a strip's heads. */
struct oj_some_heads {
    int64_t count, first = 0, step = 1;

    __host__ __device__ int64_t operator[](int64_t m) const { return first + m * step; }
};

struct oj_run {
    int64_t first, count;

    __host__ __device__ int64_t end() const { return first + count; }

    /* As much of it from `from` on as `most` allows. */
    oj_run part(int64_t from, int64_t most) const { return {from, oj_min(most, end() - from)}; }
};

/* A query's weights are found from its scores whenever they are needed, which costs less than to hold them.
 */
struct oj_weighing {
    oj_score_range range;
    oj_ball reciprocal; /* of the raw weights' sum */
    oj_query_softmax softmax;

    __device__ oj_ball lowered(const oj_rounding *how, oj_ball score) const {
        return oj_has_softmax(range) ? oj_lowered_score(how, score, range.top) : oj_exact(-INFINITY);
    }

    __device__ oj_ball weight(const oj_rounding *how, double lowered_score) const {
        return oj_has_softmax(range)
                   ? oj_normalized_weight(how, oj_raw_weight(how, lowered_score), reciprocal)
                   : oj_lost_weight(range);
    }
};

/* A row is a query of a head. */
struct oj_strip {
    const oj_attention_call *call; /* on the host, as is `listed` */
    const oj_head *heads, *listed;
    int64_t head_count;
    oj_run queries, keys;
    int64_t keys_at_once;
    oj_rounding how;

    oj_planes scores, cap_tanh; /* by row and key; the second only with a cap */
    oj_weighing *weighings;     /* by row */
    oj_planes y;                /* by row and column */

    __host__ __device__ int64_t rows() const { return head_count * queries.count; }

    /* Of a row's ball for a key. */
    __host__ __device__ int64_t place(int64_t row, int64_t key) const {
        return row * keys.count + (key - keys.first);
    }
};

/* ---- attention_strip.cu ---- */

/* Some rows of a tensor's matrices, as factors: each a line, or with `as_terms` each a term of all lines. */
oj_factors oj_rows_as_factors(const oj_strip &strip, int input, oj_some_heads heads, oj_run rows,
                              bool as_terms);

/* The products of `left`, which has a line for each query, and the keys' rows of k or v. */
void oj_multiply_by_keys(const oj_strip &strip, oj_window left, int input, const oj_planes &to);

/* The first fills in all but `y`, and the second that. */
void oj_weigh_keys(oj_strip &strip, oj_scratch &memory);
void oj_mix_values(oj_strip &strip, oj_scratch &memory);

/* Puts those rows of the heads' matrices of a result, which are like those of `input`. */
void oj_put_rows(const oj_strip &strip, int result, int input, oj_some_heads heads, oj_run rows,
                 int64_t height, int64_t width, const oj_planes &planes);

/* ---- attention_pulls.cu ---- */

/* What the scores' errors do to y: see reference/pulls.h. */
class oj_strip_pulls {
  public:
    explicit oj_strip_pulls(const oj_strip &strip);

    /* `values` are those keys' rows of v, as terms. */
    void add(oj_run keys, const oj_factor_view &values);

    /* Changes the strip's y. */
    void apply();

  private:
    const oj_strip &strip;
    oj_scratch memory;
    int64_t parts;
    oj_planes sums; /* by part of the keys, and element of y */
};

/* ---- attention_backward.cu ---- */

/* Once a strip is differentiated, its `scores` are the weights of backward. */
struct oj_score_grads {
    oj_planes planes; /* dS, or else its factor */
    oj_ball *means;   /* by row: sum(P dP) */
};

oj_score_grads oj_differentiate(const oj_strip &strip, bool as_factors, oj_scratch &memory);

/* The sums of some rows of a gradient, in `count` matrices. Each `add` takes as many heads. */
class oj_gradient {
  public:
    oj_gradient(const oj_attention_call &call, int input, int64_t count, oj_run rows);
    void add(const oj_strip &strip, const oj_score_grads &grads, oj_some_heads heads);

    /* After all strips of those heads. `shifts` has OJ_WARP parts for each head: see oj_common_gain. */
    void end_heads(const oj_strip &strip, oj_some_heads heads, const double *shifts);

    void put(const oj_strip &strip, oj_some_heads heads);

  private:
    int input;
    int64_t count;
    oj_run rows;
    int64_t height, width;
    bool is_shared;
    oj_scratch memory;
    oj_sums sums;
    oj_sum *elements = nullptr;   /* instead, for the mask */
    double *variances = nullptr;  /* for q: more of them, by element */
    oj_key_gain *gains = nullptr; /* for k and v, by row */
};

void oj_add_shifts(const oj_strip &strip, double *shifts);

#endif
