/* Small ranges pass through pinned host memory, which one kernel reads or writes for all of them.
 * Large ones are left to cudaMemcpy. A call that fails leaves its error for the next check. */
#include "cuda/device/device.h"

enum { SMALL_BYTES = 512 * 1024, PINNED_BYTES = 4 * 1024 * 1024 };

/* Enough for an interpreter to queue its kernels. A backend that waits for its stream loses this much. */
enum { LATE_LIMIT_US = 4000 };

enum { NAN_IN_EVERY_DTYPE = 0xffff };

static char *pinned;
static size_t pinned_used; /* queued kernels may still use this much */

static cudaStream_t late_stream;
static char *late_data; /* on the device: what the late stream will deliver */
static size_t late_capacity;

cudaError_t oj_transfer_open(void) {
    cudaError_t error = cudaHostAlloc((void **)&pinned, PINNED_BYTES, cudaHostAllocMapped);
    return error ? error : cudaStreamCreateWithFlags(&late_stream, cudaStreamNonBlocking);
}

cudaError_t oj_synchronize(void) {
    oj_gate_open();
    pinned_used = 0;
    return cudaDeviceSynchronize();
}

/* What a range takes in a buffer. */
static size_t room_for(const oj_transfer *range) {
    return (range->bytes / OJ_COPY_UNIT + 2) * OJ_COPY_UNIT;
}

/* The next place in a buffer that is aligned as the range is on the device. */
static char *take(char *buffer, size_t *used, const oj_transfer *range) {
    char *place = buffer + *used + (uintptr_t)range->device % OJ_COPY_UNIT;
    *used += room_for(range);
    return place;
}

static void upload_range(oj_batch *batch, const oj_transfer *range) {
    if (range->bytes == 0) return;
    if (range->bytes > SMALL_BYTES) {
        cudaMemcpy(range->device, range->host, range->bytes, cudaMemcpyHostToDevice);
        return;
    }
    if (pinned_used + room_for(range) > PINNED_BYTES) {
        oj_batch_flush(batch);
        oj_synchronize();
    }
    char *place = take(pinned, &pinned_used, range);
    memcpy(place, range->host, range->bytes);
    oj_batch_add(batch, range->device, place, range->bytes);
}

void oj_upload(const oj_transfer *list, int count) {
    oj_batch batch = {0};
    for (int i = 0; i < count; i++) upload_range(&batch, &list[i]);
    oj_batch_flush(&batch);
}

void oj_fill(void *memory, uint16_t pattern, size_t bytes) {
    oj_batch batch = {0};
    oj_batch_fill(&batch, memory, pattern, bytes);
    oj_batch_flush(&batch);
}

/* Downloads the small ranges from the start of the list, as far as they fit. Returns how far that is. */
static int download_small(const oj_transfer *list, int count) {
    oj_batch batch = {0};
    size_t start = pinned_used;
    int end = 0;
    for (; end < count; end++) {
        const oj_transfer *range = &list[end];
        if (range->bytes > SMALL_BYTES) continue;
        if (pinned_used + room_for(range) > PINNED_BYTES) break;
        oj_batch_add(&batch, take(pinned, &pinned_used, range), range->device, range->bytes);
    }
    oj_batch_flush(&batch);
    oj_synchronize();
    for (const oj_transfer *range = list; range < list + end; range++) {
        if (range->bytes > SMALL_BYTES) continue;
        const char *place = take(pinned, &start, range);
        if (range->bytes > 0) memcpy(range->host, place, range->bytes);
    }
    return end;
}

void oj_download(const oj_transfer *list, int count) {
    for (int done = 0; done < count;) done += download_small(list + done, count - done);
    for (int i = 0; i < count; i++)
        if (list[i].bytes > SMALL_BYTES)
            cudaMemcpy(list[i].host, list[i].device, list[i].bytes, cudaMemcpyDeviceToHost);
}

static bool reserve_late_data(size_t bytes) {
    if (bytes <= late_capacity) return true;
    cudaFree(late_data);
    late_capacity = bytes + PINNED_BYTES;
    if (cudaMalloc((void **)&late_data, late_capacity) == cudaSuccess) return true;
    cudaGetLastError(); /* not the backend's error */
    late_data = NULL;
    late_capacity = 0;
    return false;
}

/* Without room for a second copy of the data, this is a plain upload on the default stream. Either all ranges
 * have a `host`, or the data of all is on the device already. */
void *oj_upload_late(const oj_transfer *list, int count) {
    size_t used = 0;
    for (int i = 0; i < count; i++) used += room_for(&list[i]);
    if (!reserve_late_data(used)) {
        if (count && list->host) oj_upload(list, count);
        return NULL;
    }
    oj_batch batch = {0};
    used = 0;
    for (const oj_transfer *range = list; range < list + count; range++) {
        oj_transfer held = *range;
        held.device = take(late_data, &used, range);
        if (range->host)
            upload_range(&batch, &held);
        else
            cudaMemcpy(held.device, range->device, range->bytes, cudaMemcpyDeviceToDevice);
        oj_batch_fill(&batch, range->device, NAN_IN_EVERY_DTYPE, range->bytes);
    }
    oj_batch_flush(&batch);
    oj_synchronize();

    oj_gate_close(late_stream, LATE_LIMIT_US);
    batch.stream = late_stream;
    used = 0;
    for (const oj_transfer *range = list; range < list + count; range++)
        oj_batch_add(&batch, range->device, take(late_data, &used, range), range->bytes);
    oj_batch_flush(&batch);
    return late_stream;
}

/* A non-blocking stream of the backend's own cannot be waited for, but its work has had a head start. */
void oj_release_late(void) {
    cudaStreamSynchronize(cudaStreamLegacy);
    cudaStreamSynchronize(cudaStreamPerThread);
    oj_gate_open();
}
