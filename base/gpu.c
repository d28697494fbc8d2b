#include "base/gpu.h"

#include "base/locate.h"
#include "config.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static void *module;
static oj_error failure;

static const char *asked_for(void) {
    const char *word = getenv("OPJUDGE_ENGINE");
    return word ? word : "";
}

bool oj_choose_engine(oj_engine_choice *choice, oj_error *error) {
    static const char *const names[] = {"", "scalar", "openblas", "cuda"};
    const char *word = strchr(asked_for(), '/') ? "cuda" : asked_for();
    for (*choice = OJ_ANY_ENGINE; *choice <= OJ_GPU_ENGINE; ++*choice)
        if (strcmp(word, names[*choice]) == 0) return true;
    return oj_fail(error, "OPJUDGE_ENGINE is \"%s\", expected scalar, openblas or cuda", word);
}

static void open_once(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/engine/" OJ_ENGINE_MODULE, oj_locate()->modules);
    module = dlopen(strchr(asked_for(), '/') ? asked_for() : path, RTLD_NOW);
    if (!module)
        oj_error_set(&failure, "%s", dlerror());
    else if (!oj_engine_symbol("oj_engine_open"))
        oj_error_set(&failure, "its module is no engine");
    else
        OJ_ENGINE(oj_engine_open)(OJ_VERSION, &failure);
}

bool oj_gpu_open(oj_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return !*failure.text || oj_fail(error, "the CUDA engine cannot start: %s", failure.text);
}

void *oj_engine_symbol(const char *name) {
    return dlsym(module, name);
}

bool oj_gpu_enter(const void *resident, oj_error *error) {
    return oj_gpu_open(error) && OJ_ENGINE(oj_engine_enter)(resident, error);
}

bool oj_gpu_leave(oj_error *error) {
    return OJ_ENGINE(oj_engine_leave)(error);
}

void *oj_room_on(bool on_gpu, oj_arena *arena, size_t bytes) {
    if (!on_gpu) return oj_alloc_uninitialized(arena, bytes);
    void **owned = oj_arena_own(arena, OJ_ENGINE(oj_engine_release));
    return *owned = OJ_ENGINE(oj_engine_allocate)(bytes);
}

void *oj_zeros_on(bool on_gpu, oj_arena *arena, size_t bytes) {
    if (!on_gpu) return oj_alloc(arena, bytes);
    void *memory = oj_room_on(true, arena, bytes);
    OJ_ENGINE(oj_engine_clear)(memory, bytes);
    return memory;
}

void *oj_copy_on(bool on_gpu, oj_arena *arena, const void *data, size_t bytes) {
    void *copy = oj_room_on(on_gpu, arena, bytes);
    (on_gpu ? OJ_ENGINE(oj_engine_upload) : OJ_ENGINE(oj_engine_download))(copy, data, bytes);
    return copy;
}

bool oj_array_move(oj_array *array, bool to_gpu, oj_arena *arena, oj_error *error) {
    if (!array->data || array->on_gpu == to_gpu) return true;
    if (!oj_gpu_enter(array->on_gpu ? array->data : NULL, error)) return false;
    void *copy = oj_copy_on(to_gpu, arena, array->data, oj_bytes(&array->desc));
    if (!oj_gpu_leave(error)) return false;
    *array = (oj_array){array->desc, copy, to_gpu};
    return true;
}
