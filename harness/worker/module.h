/* Loads a backend's module, and the hooks of its device. */
#ifndef OJ_HARNESS_WORKER_MODULE_H
#define OJ_HARNESS_WORKER_MODULE_H

#include "base/error.h"

#include <opjudge/backend.h>

/* The name, in a folder of backend modules, of the one that has their device's hooks. */
#define OJ_DEVICE_MODULE "device.so"

typedef struct oj_module {
    const oj_backend *table;
    const char *(*launch_error)(void); /* optional: see backend.h */
} oj_module;

/* Where the folder has a device module, asks that for a device first, since a vendor's libraries
 * are slow to load. */
bool oj_module_load(oj_module *module, const char *path, oj_error *error);

/* opjudge's own hooks for a kind of device, from under the folder `modules`. */
const oj_device *oj_device_hooks(const char *modules, DLDeviceType type, oj_error *error);

/* With the reason, 0 where there is none and -1 where one cannot be used. */
int oj_device_count(const oj_device *device, oj_error *error);

#endif
