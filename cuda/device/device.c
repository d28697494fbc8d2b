/* The hooks that every backend on a CUDA device gets: finding the GPU, errors and timers. */
#include "cuda/device/device.h"

#include <opjudge/backend.h>
#include <stdlib.h>
#include <unistd.h>

/* A timed stream is held until all its work is queued, so that the host's time does not count. */
enum { TIMER_LIMIT_US = 20000 };

static cudaEvent_t timer_start, timer_stop;

#define WRITE(note, ...) snprintf((note)->text, (note)->capacity, __VA_ARGS__)
#define VERSION_PARTS(version) (version) / 1000, (version) % 1000 / 10

static int count(oj_note *note) {
    int devices = 0, driver = 0;
    cudaError_t error = cudaGetDeviceCount(&devices);
    if (error == cudaSuccess && devices > 0) return devices;
    cudaDriverGetVersion(&driver);
    bool has_node = access("/dev/nvidiactl", F_OK) == 0;
    if (driver == 0 && has_node && error != cudaErrorNoDevice)
        WRITE(note, "there is an NVIDIA GPU, but its driver's libcuda.so.1 does not load");
    else if (driver == 0)
        WRITE(note, "no NVIDIA driver");
    else if (error == cudaErrorInsufficientDriver)
        WRITE(note, "the NVIDIA driver is for CUDA %d.%d, and this build needs %d", VERSION_PARTS(driver),
              CUDART_VERSION / 1000);
    else if (error == cudaSuccess || error == cudaErrorNoDevice)
        WRITE(note, "no NVIDIA GPU");
    else
        WRITE(note, "%s", cudaGetErrorString(error));
    return error == cudaSuccess || error == cudaErrorNoDevice || (driver == 0 && !has_node) ? 0 : -1;
}

static oj_status open_first(int ordinal, oj_note *note) {
    struct cudaDeviceProp gpu;
    int driver = 0, runtime = 0;
    cudaError_t error = cudaSetDevice(ordinal);
    if (!error) error = cudaGetDeviceProperties(&gpu, ordinal);
    if (!error) error = cudaDriverGetVersion(&driver);
    if (!error) error = cudaRuntimeGetVersion(&runtime);
    if (!error) error = oj_kernels_open();
    if (!error) error = oj_transfer_open();
    if (!error) error = cudaEventCreate(&timer_start);
    if (!error) error = cudaEventCreate(&timer_stop);
    const char *obstacle = error ? cudaGetErrorString(error) : oj_memory_open(ordinal);
    if (error || obstacle) {
        WRITE(note, "GPU %d: %s", ordinal, obstacle);
        return OJ_DEVICE_ERROR;
    }
    WRITE(note, "gpu=%s\ncompute_capability=%d.%d\ncuda=%d.%d\ncuda_driver=%d.%d\n", gpu.name, gpu.major,
          gpu.minor, VERSION_PARTS(runtime), VERSION_PARTS(driver));
    return OJ_OK;
}

/* The streams and buffers are those of one GPU, for the life of the process. */
static oj_status open_device(int ordinal, oj_note *note) {
    static char description[1024];
    static int opened = -1;
    oj_status status = OJ_OK;
    if (opened < 0)
        status = open_first(ordinal, &(oj_note){sizeof(oj_note), description, sizeof description});
    if (opened < 0 && status == OJ_OK) opened = ordinal;
    if (status == OJ_OK && opened != ordinal) {
        WRITE(note, "this process checks on GPU %d; a kernel on GPU %d needs a worker", opened, ordinal);
        return OJ_ERROR;
    }
    if (status == OJ_OK) cudaSetDevice(ordinal);
    WRITE(note, "%s", description);
    return status;
}

static bool is_bad_address(cudaError_t error) {
    return error == cudaErrorIllegalAddress || error == cudaErrorMisalignedAddress;
}

/* A refused launch shows only as the last error, and a kernel's fault only after waiting for it. */
static oj_status check(oj_note *note) {
    cudaError_t error = cudaGetLastError(), waited = oj_synchronize(), last = cudaGetLastError();
    if (!error || is_bad_address(waited)) error = waited ? waited : last;
    if (!error) return OJ_OK;
    WRITE(note, "%s: %s", cudaGetErrorName(error), cudaGetErrorString(error));
    return is_bad_address(error) ? OJ_BAD_ADDRESS : OJ_DEVICE_ERROR;
}

static void start_timer(void) {
    oj_gate_close(cudaStreamLegacy, TIMER_LIMIT_US);
    cudaEventRecord(timer_start, cudaStreamLegacy);
}

static double stop_timer(void) {
    float milliseconds = 0;
    cudaEventRecord(timer_stop, cudaStreamLegacy);
    oj_gate_open();
    cudaEventSynchronize(timer_stop);
    cudaEventElapsedTime(&milliseconds, timer_start, timer_stop);
    return milliseconds * 1e-3;
}

OJ_EXPORT const oj_device *opjudge_device(void) {
    static oj_device hooks = {
        .size = sizeof hooks,
        .count = count,
        .open = open_device,
        .map = oj_memory_map,
        .unmap = oj_memory_unmap,
        .upload = oj_upload,
        .download = oj_download,
        .check = check,
        .upload_late = oj_upload_late,
        .release_late = oj_release_late,
        .start_timer = start_timer,
        .stop_timer = stop_timer,
        .fill = oj_fill,
    };
    /* A blocking launch returns only once the late inputs are there, so no stream would be the wrong one. */
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    if (blocking && *blocking && strcmp(blocking, "0") != 0) hooks.upload_late = NULL;
    return &hooks;
}
