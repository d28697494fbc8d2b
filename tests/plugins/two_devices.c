/* A relu on two make-believe devices with memory of their own, through the table's `hooks`. Each call
 * appends its device's number to the file $CALLS. A call with 13 elements breaks the device for good. */
#include <opjudge/backend.h>

#include <stdlib.h>

#ifndef DEVICES
#define DEVICES 2
#endif

static int opened = -1;
static bool broken;

static int count(oj_note *note) {
    (void)note;
    return DEVICES;
}

static oj_status open_device(int ordinal, oj_note *note) {
    opened = ordinal;
    snprintf(note->text, note->capacity, "device=make-believe\n");
    return OJ_OK;
}

static void *map(size_t *bytes) {
    return aligned_alloc(256, *bytes);
}

static void unmap(void *memory, size_t bytes) {
    (void)bytes;
    free(memory);
}

static void upload(const oj_transfer *list, int length) {
    for (int i = 0; i < length; i++) memcpy(list[i].device, list[i].host, list[i].bytes);
}

static void download(const oj_transfer *list, int length) {
    for (int i = 0; i < length; i++) memcpy(list[i].host, list[i].device, list[i].bytes);
}

static oj_status check(oj_note *note) {
    if (broken) snprintf(note->text, note->capacity, "the device is lost");
    return broken ? OJ_DEVICE_ERROR : OJ_OK;
}

static oj_status forward(const oj_call *call) {
    const DLTensor *input = call->inputs[0];
    if (input->device.device_id != opened) return oj_refuse(call, OJ_ERROR, "x is on another device");
    const float *x = input->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0; i < oj_tensor_count(input); i++) y[i] = x[i] < 0 ? 0 : x[i];
    broken |= oj_tensor_count(input) == 13;
    FILE *calls = fopen(getenv("CALLS"), "a");
    if (!calls) return oj_refuse(call, OJ_ERROR, "cannot open $CALLS");
    fprintf(calls, "%d\n", opened);
    fclose(calls);
    return OJ_OK;
}

const oj_backend *opjudge_backend(void) {
    static const oj_device hooks = {sizeof hooks, count, open_device, map, unmap, upload, download, check};
    static const oj_backend backend = {.size = sizeof backend,
                                       .abi_version = OJ_ABI_VERSION,
                                       .name = "two_devices",
                                       .dtypes = OJ_BIT(OJ_F32),
                                       .flags = OJ_CONTIGUOUS_ONLY,
                                       .device = kDLExtDev,
                                       .forward = forward,
                                       .hooks = &hooks};
    return &backend;
}
