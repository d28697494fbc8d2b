#include "harness/worker/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

/* ISO C has no conversion from the object pointer that dlsym returns to a function pointer. */
static bool find_function(void *handle, const char *name, void *function) {
    void *symbol = dlsym(handle, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static void *open_module(const char *path, const char *entry, void *function, oj_error *error) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        oj_error_set(error, "%s", dlerror());
    } else if (!find_function(handle, entry, function)) {
        oj_error_set(error, "%s does not export %s", path, entry);
        return NULL;
    }
    return handle;
}

static const oj_device *load_device(const char *path, oj_lend_memory *lend, oj_error *error) {
    const oj_device *(*entry)(void);
    void *handle = open_module(path, "opjudge_device", &entry, error);
    if (handle && lend) find_function(handle, "opjudge_lend_memory", lend);
    return handle ? entry() : NULL;
}

int oj_device_count(const oj_device *device, oj_error *error) {
    error->text[0] = '\0';
    int count = device->count(&(oj_note){sizeof(oj_note), error->text, sizeof error->text});
    if (count > 0) error->text[0] = '\0';
    return count;
}

bool oj_module_load(oj_module *module, const char *path, oj_error *error) {
    char sibling[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(sibling, sizeof sibling, "%.*s" OJ_DEVICE_MODULE, slash ? (int)(slash + 1 - path) : 0, path);
    const oj_device *device = access(sibling, F_OK) == 0 ? load_device(sibling, NULL, error) : NULL;
    if (device && oj_device_count(device, error) == 0) return false;

    const oj_backend *(*entry)(void);
    void *handle = open_module(path, "opjudge_backend", &entry, error);
    if (!handle) return false;
    find_function(handle, "opjudge_launch_error", &module->launch_error);
    find_function(handle, "opjudge_lend_memory", &module->lend);
    module->table = entry();
    return module->table || oj_fail(error, "opjudge_backend in %s returned null", path);
}

const oj_device *oj_device_hooks(const char *modules, DLDeviceType type, oj_lend_memory *lend,
                                 oj_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cuda/" OJ_DEVICE_MODULE, modules);
    if (type != kDLCUDA)
        oj_error_set(error, "opjudge has no hooks for DLPack device type %d; set `hooks` in the table",
                     (int)type);
    else if (access(path, F_OK) != 0)
        oj_error_set(error, "opjudge was built without the CUDA toolkit");
    else
        return load_device(path, lend, error);
    return NULL;
}
