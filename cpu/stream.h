/* Passes over tensors that do not fit in the caches. An ordinary store first reads the line that it is
 * about to overwrite; a streaming one does not, which saves a third of an elementwise map's traffic. */
#ifndef OJ_CPU_STREAM_H
#define OJ_CPU_STREAM_H

#include "cpu/threads.h"
#include "cpu/vector.h"

/* Whether each thread's part of a result is more than a core's own cache would keep. */
static inline bool oj_should_stream(size_t bytes) {
    return bytes >> 21 >= (size_t)oj_cpu_max_threads();
}

/* Whether a result of `count` elements, written in runs of `length`, should bypass the cache. The cache
 * lines at a run's ends cannot, so short runs would gain nothing. */
static inline bool oj_streams_runs(int64_t count, int64_t length) {
    return length >= 512 && oj_should_stream((size_t)count * sizeof(real));
}

/* v_stream needs a vector's alignment. A thread calls v_finish_streams before others read the data. */
#if defined(OJ_AVX512) || defined(OJ_AVX2)
#define v_stream V_X86(stream)
#define v_finish_streams _mm_sfence
#else
#define v_stream v_store
#define v_finish_streams() ((void)0)
#endif

/* Asks for the same place in the next page, which the hardware's prefetcher does not enter. */
OJ_INLINE void v_look_ahead(const void *place) {
    __builtin_prefetch((const void *)((uintptr_t)place + 4096), 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* Stores `count` elements at `to`. `value` gives the `n` lanes from element `i`, and is compiled twice, as
 * in V_EACH_VECTOR. A run that streams begins with a part that reaches alignment. */
#define V_WRITE(to, count, streams, i, n, value)                                                     \
    for (int64_t i = 0, part = (streams) ? (int64_t)(-(uintptr_t)(to) % V_BYTES / sizeof(real)) : 0; \
         (i) < (count); part = V_LANES) {                                                            \
        if (part > 0) {                                                                              \
            const int64_t n = part < (count) - (i) ? part : (count) - (i);                           \
            v_store_part((to) + (i), value, n);                                                      \
            (i) += (n);                                                                              \
        }                                                                                            \
        for (const int64_t n = V_LANES; (i) + (n) <= (count); (i) += (n)) {                          \
            const vreal whole = (value);                                                             \
            (streams) ? v_stream((to) + (i), whole) : v_store((to) + (i), whole);                    \
        }                                                                                            \
    }

/* memcpy with streaming stores, for any alignment. */
static inline void oj_stream_bytes(char *to, const char *from, size_t bytes) {
    size_t done = -(uintptr_t)to % V_BYTES;
    if (done > bytes) done = bytes;
    memcpy(to, from, done);
    for (vreal v; done + V_BYTES <= bytes; done += V_BYTES) {
        v_look_ahead(from + done);
        memcpy(&v, from + done, V_BYTES);
        v_stream((real *)(to + done), v);
    }
    memcpy(to + done, from + done, bytes - done);
}

#endif
