/* The engine's streams and memory. It shares each GPU's primary context with its process, and leaves the
 * thread's current device and last error as it found them. */
#include "engine/runtime.h"

#include "base/gpu_memory.h"
#include "config.h"

#include <stdarg.h>
#include <stdio.h>

/* Of the memory that is free, a step takes this share for its tiles, and the pool keeps it for the next call.
 */
static const double SHARE = 0.25;

/* Larger tiles are no faster, and the process may want the rest. */
static const size_t LARGEST_BUDGET = (size_t)4 << 30, MOST_KEPT = (size_t)8 << 30;

typedef struct gpu {
    oj_engine_gpu shown;
    cudaMemPool_t pool;
    size_t free_bytes, kept_bytes;
} gpu;

static gpu gpus[OJ_MOST_GPUS], *now;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int depth, callers_device;
static oj_error failure;

/* Stands for memory that could not be had. */
static _Alignas(256) char nowhere;

const oj_engine_gpu *oj_gpu_now(void) {
    return &now->shown;
}

bool oj_engine_has_failed(void) {
    return *failure.text;
}

void oj_engine_fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!*failure.text) vsnprintf(failure.text, sizeof failure.text, format, args);
    va_end(args);
}

static bool succeeds(cudaError_t error) {
    if (error) {
        cudaGetLastError();
        oj_engine_fail("%s", cudaGetErrorString(error));
    }
    return !error;
}

bool oj_before_launch(void) {
    return !oj_engine_has_failed();
}

void oj_after_launch(cudaError_t error) {
    succeeds(error);
}

void oj_engine_wait(void) {
    succeeds(cudaStreamSynchronize(now->shown.stream));
}

bool oj_engine_open(const char *version, oj_error *error) {
    int count = 0;
    if (strcmp(version, OJ_VERSION) != 0) return oj_fail(error, "its module is that of version " OJ_VERSION);
    cudaError_t found = cudaGetDeviceCount(&count);
    if (found) cudaGetLastError();
    return count > 0 || oj_fail(error, "no NVIDIA GPU can be used (%s)", cudaGetErrorString(found));
}

static bool start(gpu *g, int ordinal) {
    int shared_bytes = 0;
    uint64_t never = UINT64_MAX;
    struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                          .location = {.type = cudaMemLocationTypeDevice, .id = ordinal}};
    bool ok =
        succeeds(
            cudaDeviceGetAttribute(&g->shown.multiprocessors, cudaDevAttrMultiProcessorCount, ordinal)) &&
        succeeds(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal)) &&
        succeeds(cudaMemPoolCreate(&g->pool, &properties)) &&
        succeeds(cudaMemPoolSetAttribute(g->pool, cudaMemPoolAttrReleaseThreshold, &never)) &&
        succeeds(cudaHostAlloc(&g->shown.mailbox, OJ_MAILBOX_BYTES, cudaHostAllocMapped)) &&
        succeeds(cudaStreamCreateWithFlags(&g->shown.stream, cudaStreamNonBlocking));
    g->shown.ordinal = ordinal;
    g->shown.shared_bytes = (size_t)shared_bytes;
    return ok;
}

/* What the pool holds and does not use counts as free. */
static bool measure(gpu *g) {
    size_t free_bytes = 0, total = 0;
    uint64_t reserved = 0, used = 0;
    if (!succeeds(cudaMemGetInfo(&free_bytes, &total)) ||
        !succeeds(cudaMemPoolGetAttribute(g->pool, cudaMemPoolAttrReservedMemCurrent, &reserved)) ||
        !succeeds(cudaMemPoolGetAttribute(g->pool, cudaMemPoolAttrUsedMemCurrent, &used)))
        return false;
    g->free_bytes = free_bytes + reserved - used;
    size_t share = (size_t)(SHARE * (double)g->free_bytes);
    g->kept_bytes = used + (share < MOST_KEPT ? share : MOST_KEPT);
    g->shown.budget = share < LARGEST_BUDGET ? share : LARGEST_BUDGET;
    return true;
}

static bool select_gpu(const void *resident) {
    struct cudaPointerAttributes place = {0};
    if (!succeeds(cudaGetDevice(&callers_device))) return false;
    place.device = callers_device;
    if (resident && !succeeds(cudaPointerGetAttributes(&place, resident))) return false;
    if (place.device < 0 || place.device >= OJ_MOST_GPUS) return succeeds(cudaErrorInvalidDevicePointer);
    now = &gpus[place.device];
    return succeeds(cudaSetDevice(place.device)) && (now->shown.stream || start(now, place.device)) &&
           measure(now);
}

static bool end(oj_error *error) {
    bool ok = !oj_engine_has_failed() || oj_fail(error, "the CUDA engine has failed: %s", failure.text);
    if (--depth == 0) {
        if (now && now->shown.ordinal != callers_device) cudaSetDevice(callers_device);
        *failure.text = '\0';
        now = NULL;
    }
    pthread_mutex_unlock(&lock);
    return ok;
}

bool oj_engine_enter(const void *resident, oj_error *error) {
    pthread_mutex_lock(&lock);
    return depth++ > 0 || select_gpu(resident) || end(error);
}

bool oj_engine_leave(oj_error *error) {
    oj_engine_wait();
    if (depth == 1) succeeds(cudaMemPoolTrimTo(now->pool, oj_engine_has_failed() ? 0 : now->kept_bytes));
    return end(error);
}

void *oj_engine_allocate(size_t bytes) {
    void *memory = &nowhere;
    if (oj_engine_has_failed()) return memory;
    return succeeds(cudaMallocFromPoolAsync(&memory, bytes ? bytes : 1, now->pool, now->shown.stream))
               ? memory
               : &nowhere;
}

void oj_engine_release(void *memory) {
    struct cudaPointerAttributes place;
    if (!memory || memory == &nowhere) return;
    if (cudaPointerGetAttributes(&place, memory) || place.device < 0 ||
        cudaFreeAsync(memory, gpus[place.device].shown.stream))
        cudaGetLastError();
}

void oj_engine_clear(void *memory, size_t bytes) {
    if (!oj_engine_has_failed()) succeeds(cudaMemsetAsync(memory, 0, bytes, now->shown.stream));
}

/* From memory that is not pinned, the copy has read it all when it returns. The caller's may be pinned. */
void oj_engine_upload(void *to, const void *from, size_t bytes) {
    if (oj_engine_has_failed()) return;
    succeeds(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, now->shown.stream));
    oj_engine_wait();
}

void oj_engine_download(void *to, const void *from, size_t bytes) {
    if (!oj_engine_has_failed() &&
        succeeds(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, now->shown.stream)))
        oj_engine_wait();
    if (oj_engine_has_failed()) memset(to, 0, bytes);
}

size_t oj_engine_free_bytes(void) {
    return now->free_bytes;
}

void *oj_engine_pin(size_t bytes) {
    void *memory = NULL;
    if (cudaHostAlloc(&memory, bytes, cudaHostAllocPortable) == cudaSuccess) return memory;
    cudaGetLastError();
    return NULL;
}

void oj_engine_unpin(void *memory) {
    if (cudaFreeHost(memory)) cudaGetLastError();
}
