/* Maps the memory that a worker has on this GPU. The driver's functions are looked up at run time, since a
 * module that links it does not load on a machine without one. */
#include "base/gpu_memory.h"
#include "engine/runtime.h"

#include <cuda.h>
#include <dlfcn.h>

#define DRIVER(function) ((__typeof__(function) *)dlsym(driver, #function))

static void *driver;

static bool map(CUdeviceptr start, size_t bytes, CUmemGenericAllocationHandle handle) {
    CUmemAllocationProp properties;
    if (DRIVER(cuMemGetAllocationPropertiesFromHandle)(&properties, handle) ||
        properties.location.id != oj_gpu_now()->ordinal || DRIVER(cuMemMap)(start, bytes, 0, handle, 0))
        return false;
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (DRIVER(cuMemSetAccess)(start, bytes, &access, 1) == CUDA_SUCCESS) return true;
    DRIVER(cuMemUnmap)(start, bytes);
    return false;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the driver's interface */
void *oj_engine_borrow(int fd, size_t bytes) {
    CUmemGenericAllocationHandle handle;
    CUdeviceptr start = 0;
    if (!driver) driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || DRIVER(cuMemImportFromShareableHandle)(&handle, (void *)(intptr_t)fd,
                                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR))
        return NULL;
    if (DRIVER(cuMemAddressReserve)(&start, bytes, 0, 0, 0) == CUDA_SUCCESS && !map(start, bytes, handle)) {
        DRIVER(cuMemAddressFree)(start, bytes);
        start = 0;
    }
    DRIVER(cuMemRelease)(handle); /* the mapping keeps the memory */
    return (void *)(uintptr_t)start;
}
/* NOLINTEND(performance-no-int-to-ptr) */

void oj_engine_give_back(void *memory, size_t bytes) {
    DRIVER(cuMemUnmap)((uintptr_t)memory, bytes);
    DRIVER(cuMemAddressFree)((uintptr_t)memory, bytes);
}

int oj_engine_ordinal(void) {
    return oj_gpu_now()->ordinal;
}
