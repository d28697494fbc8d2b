/* The factors of tensor-core products in global memory. They are read in chunks of 16 bytes, so a tensor
 * whose rows are not whole aligned chunks is first packed into the workspace. */
#ifndef OJ_CUDA_TENSOR_OPERAND_CUH
#define OJ_CUDA_TENSOR_OPERAND_CUH

#include "cuda/steps.cuh"

constexpr int OJ_CHUNK = 16;

/* No size or coordinate in these kernels is larger, so that an int holds a sum of a few. */
constexpr int64_t OJ_MOST_TENSOR_SIZE = 1 << 29;

using oj_line_walk = oj_walk<4>;

/* Matrices with any strides, whose rows may be made of several axes. */
struct oj_source {
    const void *data;
    oj_dtype dtype;
    oj_batch_walk batches;
    oj_line_walk rows;
    int64_t columns, column_stride;
};

oj_source oj_source_of(const oj_matrices &matrices, const oj_extent &batches, int64_t rows, int64_t columns);

/* Matrices of chunks, with strides in bytes. An operand is any type with these functions. Beyond
 * its rows and chunks it is 0. */
struct oj_dense {
    const char *data;
    oj_batch_walk batches;
    int64_t row_stride;
    int rows, chunks;

    struct Row {
        const char *start;
        bool present;
    };
    using Chunk = int;

    OJ_DEVICE const char *matrix(int batch) const { return data + batches.offset(batch); }
    OJ_DEVICE Row row(const char *start, int i) const { return {start + i * row_stride, i < rows}; }
    OJ_DEVICE Chunk chunk(int j) const { return j; }
    OJ_DEVICE bool find(const char *, Row r, Chunk j, const char *&address) const {
        address = r.start + (int64_t)j * OJ_CHUNK;
        return r.present && j < chunks;
    }
};

/* Whether the source can be an operand where it lies. */
bool oj_is_dense(const oj_steps *steps, const oj_source &source);

/* A copy in the workspace, whose rows are filled up with zeros to whole chunks and follow each other. */
oj_status oj_pack_operand(oj_steps *steps, const oj_source &source, oj_dense *operand);

/* The source itself, or else that copy. */
oj_status oj_operand_of(oj_steps *steps, const oj_source &source, oj_dense *operand);

#endif
