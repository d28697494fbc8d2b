/* Loads a backend's module, and the hooks of its device. */
#ifndef OJ_HARNESS_WORKER_MODULE_H
#define OJ_HARNESS_WORKER_MODULE_H

#include "base/error.h"

#include <opjudge/backend.h>

/* The name, in a folder of backend modules, of the one that has their device's hooks. */
#define OJ_DEVICE_MODULE "device.so"

/* A further export beside a CUDA device's hooks, opjudge_lend_memory. It gives a descriptor with which
 * another process can map what `map` returned, or -1. Such a device's `upload_late` takes transfers without a
 * `host`, whose data is in place. */
typedef int (*oj_lend_memory)(void *memory);

typedef struct oj_module {
    const oj_backend *table;
    const char *(*launch_error)(void); /* optional: see backend.h */
    oj_lend_memory lend;               /* optional */
} oj_module;

/* Where the folder has a device module, asks that for a device first, since a vendor's libraries
 * are slow to load. */
bool oj_module_load(oj_module *module, const char *path, oj_error *error);

/* opjudge's own hooks for a kind of device, from under the folder `modules`. */
const oj_device *oj_device_hooks(const char *modules, DLDeviceType type, oj_lend_memory *lend,
                                 oj_error *error);

/* With the reason, 0 where there is none and -1 where one cannot be used. */
int oj_device_count(const oj_device *device, oj_error *error);

#endif
