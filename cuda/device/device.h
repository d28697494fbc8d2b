/* The parts of the CUDA device module. include/opjudge/device.h says what each hook does. */
#ifndef OJ_CUDA_DEVICE_DEVICE_H
#define OJ_CUDA_DEVICE_DEVICE_H

#include <cuda_runtime_api.h>
#include <opjudge/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* memory.c. The first returns null, or the reason why this device cannot have fences. */
const char *oj_memory_open(int ordinal);
void *oj_memory_map(size_t *bytes);
void oj_memory_unmap(void *memory, size_t bytes);

/* See oj_lend_memory in harness/worker/module.h. */
int opjudge_lend_memory(void *memory);

/* transfer.c */
cudaError_t oj_transfer_open(void);
void oj_upload(const oj_transfer *list, int count);
void oj_download(const oj_transfer *list, int count);
void *oj_upload_late(const oj_transfer *list, int count);
void oj_release_late(void);
void oj_fill(void *memory, uint16_t pattern, size_t bytes);

/* Waits for all work on the device. */
cudaError_t oj_synchronize(void);

/* kernels.cu */

enum { OJ_BATCH_COPIES = 32 };

/* Copies that one launch makes. It is queued when it is full, and by oj_batch_flush. */
typedef struct oj_batch {
    cudaStream_t stream;
    int count;
    struct {
        char *to;
        const char *from; /* null for a fill */
        size_t bytes;
        uint16_t pattern;
    } copies[OJ_BATCH_COPIES];
} oj_batch;

/* The two addresses must be equal modulo OJ_COPY_UNIT. */
enum { OJ_COPY_UNIT = 16 };
void oj_batch_add(oj_batch *batch, void *to, const void *from, size_t bytes);

/* Repeats `pattern`, whose first byte goes to even addresses. */
void oj_batch_fill(oj_batch *batch, void *to, uint16_t pattern, size_t bytes);

void oj_batch_flush(oj_batch *batch);

/* Loads the kernels, which shows whether this GPU can run them. */
cudaError_t oj_kernels_open(void);

/* Holds back the work that follows on a stream until oj_gate_open, or for `limit_us` at most. */
void oj_gate_close(cudaStream_t stream, unsigned limit_us);
void oj_gate_open(void);

#ifdef __cplusplus
}
#endif
#endif
