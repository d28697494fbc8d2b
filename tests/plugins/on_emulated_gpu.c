/* The host backend in the module $INNER as one on a CUDA device, whose memory is that of the emulated engine
 * $OPJUDGE_ENGINE. It appends the bytes of each transfer to the file $TRAFFIC, and loses the GPU in the call
 * that has the number $LOST_IN. It needs $IN_PROCESS where it is in no worker, and with $REFUSES it lends no
 * memory. */
#define _GNU_SOURCE
#include "tests/emulator/engine_access.h"

#include <opjudge/backend.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *engine;
static const oj_backend *inner;
static bool lost;

#define ENGINE(function) ((__typeof__(function) *)dlsym(engine, #function))

static int count(oj_note *note) {
    (void)note;
    return 1;
}

static oj_status open_device(int ordinal, oj_note *note) {
    (void)ordinal;
    (void)note;
    return OJ_OK;
}

/* A worker's memory is in files, which the supervisor's engine can map. */
static struct {
    void *memory;
    int fd;
} files[1024];
static int file_count;

static bool is_worker(void) {
    return !getenv("IN_PROCESS");
}

static void *map(size_t *bytes) {
    oj_error error;
    if (is_worker()) {
        const int fd = memfd_create("slot", MFD_CLOEXEC);
        if (ftruncate(fd, (off_t)*bytes) != 0) return NULL;
        files[file_count].fd = fd;
        return files[file_count++].memory = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    ENGINE(oj_engine_enter)(NULL, &error);
    void *memory = ENGINE(oj_engine_allocate)(*bytes);
    return ENGINE(oj_engine_leave)(&error) ? memory : NULL;
}

static void unmap(void *memory, size_t bytes) {
    (void)bytes;
    if (!is_worker()) ENGINE(oj_engine_release)(memory);
}

int opjudge_lend_memory(void *memory) {
    for (int i = 0; i < file_count && !getenv("REFUSES"); i++)
        if (files[i].memory == memory) return dup(files[i].fd);
    return -1;
}

static void transfer(const oj_transfer *list, int length, bool up) {
    FILE *traffic = fopen(getenv("TRAFFIC"), "a");
    ENGINE(oj_emulated_access)(true);
    for (const oj_transfer *t = list; t < list + length; t++) {
        memcpy(up ? t->device : t->host, up ? t->host : t->device, t->bytes);
        fprintf(traffic, "%zu\n", t->bytes);
    }
    ENGINE(oj_emulated_access)(false);
    fclose(traffic);
}

static void upload(const oj_transfer *list, int length) {
    transfer(list, length, true);
}

static void download(const oj_transfer *list, int length) {
    transfer(list, length, false);
}

static oj_status check(oj_note *note) {
    if (lost) snprintf(note->text, note->capacity, "the GPU is lost");
    return lost ? OJ_DEVICE_ERROR : OJ_OK;
}

static oj_status run(const oj_call *call) {
    static int calls;
    lost |= getenv("LOST_IN") && ++calls == atoi(getenv("LOST_IN"));
    if (lost) ENGINE(oj_emulated_lose_gpu)();
    ENGINE(oj_emulated_access)(true);
    oj_status status = (call->phase == OJ_FORWARD ? inner->forward : inner->backward)(call);
    ENGINE(oj_emulated_access)(false);
    return status;
}

const oj_backend *opjudge_backend(void) {
    static const oj_device hooks = {sizeof hooks, count, open_device, map, unmap, upload, download, check};
    static oj_backend backend;
    engine = dlopen(getenv("OPJUDGE_ENGINE"), RTLD_NOW);
    inner = ((const oj_backend *(*)(void))dlsym(dlopen(getenv("INNER"), RTLD_NOW), "opjudge_backend"))();
    backend = *inner;
    backend.flags &= ~OJ_STEP_BY_STEP;
    backend.device = kDLCUDA;
    backend.hooks = &hooks;
    backend.forward = run;
    backend.backward = inner->backward ? run : NULL;
    return &backend;
}
