/* The hooks through which a worker drives an accelerator. opjudge brings those for CUDA, so only
 * the backend of another kind of device fills this table in. */
#ifndef OPJUDGE_DEVICE_H
#define OPJUDGE_DEVICE_H

#include <opjudge/call.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where a hook writes a reason or a description. */
typedef struct oj_note {
    size_t size;
    char *text;
    size_t capacity;
} oj_note;

typedef struct oj_transfer {
    size_t size;
    void *host;
    void *device;
    size_t bytes;
} oj_transfer;

typedef struct oj_device {
    size_t size;
    /* The number of devices, or -1 where there is one that cannot be used. With none, the note says
     * why. Starts no context. */
    int (*count)(oj_note *note);
    /* Selects a device for this process. The note gets "key=value" lines, or the reason. In
     * libopjudge's caller it runs again before each check, on that check's thread. */
    oj_status (*open)(int ordinal, oj_note *note);
    /* Maps at least *bytes between two unmapped ranges, and sets *bytes to the size. Null if full. */
    void *(*map)(size_t *bytes);
    void (*unmap)(void *memory, size_t bytes);
    /* Work queued afterwards on the default stream sees the data. Errors surface in `check`. */
    void (*upload)(const oj_transfer *list, int count);
    /* Returns once the data is in host memory. */
    void (*download)(const oj_transfer *list, int count);
    /* Waits for all work, and reports any error since the last check. */
    oj_status (*check)(oj_note *note);
    /* The rest is optional. Without the next two there is no stream probe; without the timers a
     * benchmark takes the host's time; without `fill` the workspace is not poisoned. */

    /* Like `upload`, but only the returned non-blocking stream sees the data, and only after
     * `release_late` or a short time. Until then the destinations hold NaNs. */
    void *(*upload_late)(const oj_transfer *list, int count);
    /* Lets work on other streams finish, then lets the late data arrive. */
    void (*release_late)(void);
    /* Device time between the two calls, in seconds, on the default stream. */
    void (*start_timer)(void);
    double (*stop_timer)(void);
    /* Repeats a 16-bit pattern over an even number of bytes, on the default stream. */
    void (*fill)(void *memory, uint16_t pattern, size_t bytes);
} oj_device;

/* The one export of a device module. */
const oj_device *opjudge_device(void);

#ifdef __cplusplus
}
#endif
#endif
