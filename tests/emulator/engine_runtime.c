/* engine/runtime.c for the emulator. The "GPU's" memory ends against an unmapped page, starts as NaNs, and
 * can be touched only during a launch or a copy. OPJUDGE_EMULATED_MEMORY says how many bytes there are. */
#include "engine/runtime.h"

#include "base/gpu_memory.h"
#include "tests/emulator/engine_access.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, ALIGNMENT = 16 };

/* Small, so that small tensors take several tiles. */
enum { BUDGET = 1 << 20 };

typedef struct allocation {
    struct allocation *next;
    char *pages, *memory;
    size_t bytes;
} allocation;

static allocation *allocations;
static size_t allocated;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int depth;
static bool is_lost;
static oj_error failure;
static _Alignas(ALIGNMENT) char mailbox[OJ_MAILBOX_BYTES];
static oj_engine_gpu gpu = {.budget = BUDGET, .mailbox = mailbox};
static _Alignas(ALIGNMENT) char nowhere;

const oj_engine_gpu *oj_gpu_now(void) {
    if (depth == 0) abort();
    return &gpu;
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

static void protect(int protection) {
    for (const allocation *a = allocations; a; a = a->next) mprotect(a->pages, a->bytes, protection);
}

bool oj_before_launch(void) {
    if (!oj_gpu_now() || oj_engine_has_failed()) return false;
    protect(PROT_READ | PROT_WRITE);
    return true;
}

void oj_after_launch(cudaError_t error) {
    protect(PROT_NONE);
    if (error) oj_engine_fail("%s", cudaGetErrorString(error));
}

void oj_engine_wait(void) {}

bool oj_engine_open(const char *version, oj_error *error) {
    int shared_bytes = 0;
    cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    gpu.shared_bytes = (size_t)shared_bytes;
    return !cudaDeviceGetAttribute(&gpu.multiprocessors, cudaDevAttrMultiProcessorCount, 0) ||
           oj_fail(error, "no GPU for version %s", version);
}

bool oj_engine_enter(const void *resident, oj_error *error) {
    (void)resident;
    if (is_lost) return oj_fail(error, "the CUDA engine has failed: the GPU is lost");
    pthread_mutex_lock(&lock);
    depth++;
    return true;
}

bool oj_engine_leave(oj_error *error) {
    bool ok = !oj_engine_has_failed() || oj_fail(error, "the CUDA engine has failed: %s", failure.text);
    if (--depth == 0) *failure.text = '\0';
    pthread_mutex_unlock(&lock);
    return ok;
}

size_t oj_engine_free_bytes(void) {
    const char *most = getenv("OPJUDGE_EMULATED_MEMORY");
    size_t all = most ? strtoull(most, NULL, 10) : SIZE_MAX;
    return all > allocated ? all - allocated : 0;
}

static void *add_allocation(char *pages, char *memory, size_t bytes) {
    allocation *a = malloc(sizeof *a);
    if (!a) abort();
    *a = (allocation){allocations, pages, memory, bytes};
    allocations = a;
    allocated += bytes;
    return memory;
}

void *oj_engine_allocate(size_t bytes) {
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    size_t whole = (bytes / PAGE + 1) * PAGE;
    if (whole > oj_engine_free_bytes()) oj_engine_fail("out of memory");
    if (!oj_gpu_now() || oj_engine_has_failed()) return &nowhere;
    char *pages = mmap(NULL, whole + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) abort();
    memset(pages, 0xff, whole);
    mprotect(pages, whole + PAGE, PROT_NONE);
    return add_allocation(pages, pages + whole - bytes, whole);
}

void oj_engine_release(void *memory) {
    if (!memory || memory == &nowhere) return;
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while ((*link)->memory != memory) link = &(*link)->next;
    allocation *a = *link;
    *link = a->next;
    allocated -= a->bytes;
    pthread_mutex_unlock(&lock);
    munmap(a->pages, a->bytes + PAGE);
    free(a);
}

void oj_engine_clear(void *memory, size_t bytes) {
    if (oj_before_launch()) oj_after_launch(cudaMemsetAsync(memory, 0, bytes, NULL));
}

void oj_engine_upload(void *to, const void *from, size_t bytes) {
    if (oj_before_launch()) oj_after_launch(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, NULL));
}

void oj_engine_download(void *to, const void *from, size_t bytes) {
    oj_engine_upload(to, from, bytes);
    if (oj_engine_has_failed()) memset(to, 0, bytes);
}

void *oj_engine_pin(size_t bytes) {
    return malloc(bytes);
}

void oj_engine_unpin(void *memory) {
    free(memory);
}

int oj_engine_ordinal(void) {
    return 0;
}

/* The descriptor is that of a file. */
void *oj_engine_borrow(int fd, size_t bytes) {
    char *pages = mmap(NULL, bytes + PAGE, PROT_NONE, MAP_SHARED, fd, 0);
    return pages == MAP_FAILED ? NULL : add_allocation(pages, pages, bytes);
}

void oj_engine_give_back(void *memory, size_t bytes) {
    (void)bytes;
    oj_engine_release(memory);
}

void oj_emulated_access(bool open) {
    protect(open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void oj_emulated_lose_gpu(void) {
    is_lost = true;
}
