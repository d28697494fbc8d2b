/* Device memory between unmapped ranges. cudaMalloc packs blocks together, so an access past the end of
 * one goes unnoticed; the driver's virtual memory functions can leave a hole there. They are looked up
 * at run time, since a module that links the driver does not load on a machine without one. */
#include "cuda/device/device.h"

#include <cuda.h>
#include <dlfcn.h>
#include <opjudge/backend.h>

/* Address space costs nothing, and a wide hole also catches an index that is off by many rows. */
static const size_t HOLE_BYTES = (size_t)256 << 20;

#define DRIVER_FUNCTIONS(X)          \
    X(cuMemGetAllocationGranularity) \
    X(cuMemAddressReserve)           \
    X(cuMemAddressFree)              \
    X(cuMemCreate)                   \
    X(cuMemRelease)                  \
    X(cuMemMap)                      \
    X(cuMemUnmap)                    \
    X(cuMemSetAccess)                \
    X(cuMemRetainAllocationHandle)   \
    X(cuMemExportToShareableHandle)

#define MEMBER(name) __typeof__(name) *(name);
static struct { DRIVER_FUNCTIONS(MEMBER) } driver;

static CUmemAllocationProp properties;
static size_t granule;

const char *oj_memory_open(int ordinal) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return dlerror();
#define RESOLVE(name)                                        \
    driver.name = (__typeof__(name) *)dlsym(library, #name); \
    if (!driver.name) return "the NVIDIA driver lacks " #name;
    DRIVER_FUNCTIONS(RESOLVE)
    properties = (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}};
    if (driver.cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
        return "this GPU has no virtual memory management, which the fences need";
    return NULL;
}

static bool back_with_memory(CUdeviceptr start, size_t bytes) {
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp lendable = properties; /* which not every driver has */
    lendable.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    if (driver.cuMemCreate(&handle, bytes, &lendable, 0) &&
        driver.cuMemCreate(&handle, bytes, &properties, 0))
        return false;
    CUresult failed = driver.cuMemMap(start, bytes, 0, handle, 0);
    driver.cuMemRelease(handle); /* the mapping keeps the memory */
    if (failed) return false;
    CUmemAccessDesc access = {.location = properties.location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    failed = driver.cuMemSetAccess(start, bytes, &access, 1);
    if (failed) driver.cuMemUnmap(start, bytes);
    return !failed;
}

void *oj_memory_map(size_t *bytes) {
    size_t size = *bytes == 0 ? granule : (*bytes + granule - 1) / granule * granule;
    CUdeviceptr range;
    if (driver.cuMemAddressReserve(&range, size + 2 * HOLE_BYTES, granule, 0, 0)) return NULL;
    if (!back_with_memory(range + HOLE_BYTES, size)) {
        driver.cuMemAddressFree(range, size + 2 * HOLE_BYTES);
        return NULL;
    }
    *bytes = size;
    return (void *)(uintptr_t)(range + HOLE_BYTES); /* NOLINT(performance-no-int-to-ptr) */
}

void oj_memory_unmap(void *memory, size_t bytes) {
    CUdeviceptr start = (uintptr_t)memory;
    oj_synchronize();
    driver.cuMemUnmap(start, bytes);
    driver.cuMemAddressFree(start - HOLE_BYTES, bytes + 2 * HOLE_BYTES);
}

OJ_EXPORT int opjudge_lend_memory(void *memory) {
    CUmemGenericAllocationHandle handle;
    int fd = -1;
    if (driver.cuMemRetainAllocationHandle(&handle, memory)) return -1;
    CUresult failed =
        driver.cuMemExportToShareableHandle(&fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    driver.cuMemRelease(handle);
    return failed ? -1 : fd;
}
