/* A kernel that makes many copies, because a launch costs what a single cudaMemcpyAsync does, and one
 * that holds a stream back. */
#include "cuda/device/device.h"

namespace {

constexpr unsigned THREADS = 256, MOST_BLOCKS = 512;

/* In host memory: the number of the last gate that was opened. */
volatile unsigned *opened;
unsigned closed;

__global__ void copy_batch(oj_batch batch) {
    auto copy = batch.copies[blockIdx.y];
    size_t thread = blockIdx.x * THREADS + threadIdx.x;
    size_t head = min(-(size_t)copy.to % OJ_COPY_UNIT, copy.bytes);
    size_t units = (copy.bytes - head) / OJ_COPY_UNIT, body = units * OJ_COPY_UNIT;
    unsigned word = copy.pattern * 0x10001U;
    for (size_t i = thread; i < units; i += gridDim.x * THREADS)
        ((uint4 *)(copy.to + head))[i] =
            copy.from ? ((const uint4 *)(copy.from + head))[i] : uint4{word, word, word, word};
    size_t odd = thread < head ? thread : thread + body;
    if (odd < copy.bytes)
        copy.to[odd] = copy.from ? copy.from[odd] : (char)(word >> (size_t)(copy.to + odd) % 2 * 8);
}

__device__ uint64_t nanoseconds() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void wait_at_gate(const volatile unsigned *last_opened, unsigned gate, uint64_t limit_ns) {
    uint64_t start = nanoseconds();
    while ((int)(gate - *last_opened) > 0 && nanoseconds() - start < limit_ns) __nanosleep(500);
}

void append(oj_batch *batch, void *to, const void *from, size_t bytes, uint16_t pattern) {
    if (bytes == 0) return;
    batch->copies[batch->count++] = {(char *)to, (const char *)from, bytes, pattern};
    if (batch->count == OJ_BATCH_COPIES) oj_batch_flush(batch);
}

} // namespace

cudaError_t oj_kernels_open(void) {
    cudaFuncAttributes attributes;
    cudaError_t error = cudaFuncGetAttributes(&attributes, copy_batch);
    if (!error) error = cudaFuncGetAttributes(&attributes, wait_at_gate);
    if (!error) error = cudaHostAlloc((void **)&opened, sizeof *opened, cudaHostAllocMapped);
    if (!error) *opened = closed;
    return error;
}

void oj_batch_add(oj_batch *batch, void *to, const void *from, size_t bytes) {
    append(batch, to, from, bytes, 0);
}

void oj_batch_fill(oj_batch *batch, void *to, uint16_t pattern, size_t bytes) {
    append(batch, to, nullptr, bytes, pattern);
}

void oj_batch_flush(oj_batch *batch) {
    if (batch->count == 0) return;
    size_t longest = 0;
    for (int i = 0; i < batch->count; i++) longest = max(longest, batch->copies[i].bytes);
    unsigned blocks = (unsigned)min(longest / (THREADS * OJ_COPY_UNIT) + 1, (size_t)MOST_BLOCKS);
    copy_batch<<<dim3(blocks, batch->count), THREADS, 0, batch->stream>>>(*batch);
    batch->count = 0;
}

void oj_gate_close(cudaStream_t stream, unsigned limit_us) {
    wait_at_gate<<<1, 1, 0, stream>>>(opened, ++closed, limit_us * UINT64_C(1000));
}

void oj_gate_open(void) {
    *opened = closed;
}
