/* CUDA's runtime API on the host, with the limits that a GPU puts on a launch. */
#include "base/random.h"
#include "tests/emulator/block.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { FREE_SHARED_BYTES = 48 * 1024, MOST_BLOCK_DEPTH = 64, MOST_GRID_SIDE = 65535 };

enum { TURING_SHARED_BYTES = 64 * 1024, HOPPER_SHARED_BYTES = 227 * 1024, PAGE_BYTES = 64 * 1024 };

/* Few, so that small tensors reach the loops over more work than a grid has threads. */
enum { DEFAULT_MULTIPROCESSORS = 2 };

void *emulated_shared_memory;

/* The last cudaFuncSetAttribute. */
static emulated_kernel allowed_kernel;
static size_t allowed_bytes;

const char *cudaGetErrorName(cudaError_t error) {
    static const char *const names[] = {"cudaSuccess", "cudaErrorInvalidValue", "cudaErrorMemoryAllocation",
                                        "cudaErrorIllegalAddress", "cudaErrorLaunchFailure"};
    return names[error];
}

const char *cudaGetErrorString(cudaError_t error) {
    return cudaGetErrorName(error);
}

cudaError_t cudaGetDevice(int *device) {
    *device = 0;
    return cudaSuccess;
}

/* Otherwise it is Turing, which has the lowest limits among the GPUs that the backend is built for. */
static bool is_hopper(void) {
    return getenv("OPJUDGE_EMULATED_HOPPER") != NULL;
}

static int most_shared_bytes(void) {
    return is_hopper() ? HOPPER_SHARED_BYTES : TURING_SHARED_BYTES;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    const char *count = getenv("OPJUDGE_EMULATED_MULTIPROCESSORS");
    if (attribute == cudaDevAttrMultiProcessorCount)
        *value = count ? (int)strtol(count, NULL, 10) : DEFAULT_MULTIPROCESSORS;
    else if (attribute == cudaDevAttrComputeCapabilityMajor)
        *value = is_hopper() ? 9 : 7;
    else
        *value = most_shared_bytes();
    return device == 0 && *value > 0 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
    (void)flags;
    *memory = malloc(bytes);
    return *memory ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    (void)stream;
    if (bytes > 0) memset(memory, value, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    (void)kind;
    (void)stream;
    if (bytes > 0) memcpy(to, from, bytes);
    return cudaSuccess;
}

cudaError_t emulated_allow_shared(emulated_kernel kernel, int bytes) {
    if (bytes < 0 || bytes > most_shared_bytes()) return cudaErrorInvalidValue;
    allowed_kernel = kernel;
    allowed_bytes = (size_t)bytes;
    return cudaSuccess;
}

static uint64_t volume(uint3 size) {
    return (uint64_t)size.x * size.y * size.z;
}

static bool within_limits(const emulated_grid *grid) {
    size_t most_shared = grid->kernel == allowed_kernel ? allowed_bytes : FREE_SHARED_BYTES;
    return volume(grid->threads) > 0 && volume(grid->threads) <= EMULATED_MOST_THREADS &&
           grid->threads.z <= MOST_BLOCK_DEPTH && volume(grid->blocks) > 0 && grid->blocks.x <= INT32_MAX &&
           grid->blocks.y <= MOST_GRID_SIDE && grid->blocks.z <= MOST_GRID_SIDE &&
           grid->shared_bytes <= most_shared;
}

/* Dynamic shared memory ends against unmapped pages. Null if there is no room. */
static char *shared_memory_end(void) {
    static char *end;
    if (end) return end;
    size_t bytes = (size_t)(HOPPER_SHARED_BYTES / PAGE_BYTES + 1) * PAGE_BYTES;
    char *range = mmap(NULL, 3 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range != MAP_FAILED && mprotect(range + bytes, bytes, PROT_READ | PROT_WRITE) == 0)
        end = range + 2 * bytes;
    return end;
}

cudaError_t emulated_launch(const emulated_grid *grid) {
    if (!within_limits(grid)) return cudaErrorInvalidValue;
    char *end = shared_memory_end();
    if (!end) return cudaErrorMemoryAllocation;
    size_t shared_bytes = (grid->shared_bytes + 15) / 16 * 16;
    emulated_shared_memory = end - shared_bytes;
    gridDim = grid->blocks;
    blockDim = grid->threads;

    /* A GPU promises no order, so it changes from launch to launch. That lets the repeat probe find
     * races, and atomics that were not declared. */
    static uint64_t launches;
    bool backward = oj_random(0, launches++) & 1;
    for (uint64_t turn = 0, count = volume(gridDim); turn < count; turn++) {
        uint64_t number = backward ? count - 1 - turn : turn, row = number / gridDim.x;
        blockIdx = (uint3){number % gridDim.x, row % gridDim.y, row / gridDim.y};
        memset(emulated_shared_memory, 0xff, shared_bytes);
        if (emulated_run_block(grid, backward)) continue;
        fprintf(stderr, "the threads of block (%u, %u, %u) wait for one another at different places\n",
                blockIdx.x, blockIdx.y, blockIdx.z);
        return cudaErrorLaunchFailure;
    }
    return cudaSuccess;
}
