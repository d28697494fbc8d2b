#include "tests/emulator/async.h"

#include "base/dtype.h"

#include <string.h>

enum { MOST_THREADS = 256, MOST_WAITING = 128, DEPTH_BYTES = 32, ROW_BYTES = 128, SWIZZLE_128 = 1 };

typedef struct job {
    unsigned commit; /* the number of the one that it belongs to */
    char *to;
    const void *from;
    int bytes;
    emulated_product product;
    uint32_t rows[2][DEPTH_BYTES / 4]; /* of a left factor in registers */
} job;

typedef struct job_ring {
    unsigned started, done, commits;
    job jobs[MOST_WAITING];
} job_ring;

static job_ring rings[2][MOST_THREADS];

static void require(bool condition) {
    if (!condition) __builtin_trap();
}

/* Addresses keep the alignment that they have on the host, on which the swizzle depends. */
static char *shared_origin(void) {
    return (char *)emulated_shared_memory - (uintptr_t)emulated_shared_memory % 1024;
}

uint32_t emulated_shared_address(const void *pointer) {
    return (uint32_t)((const char *)pointer - shared_origin());
}

static job *new_job(emulated_queue queue) {
    require(threadIdx.x < MOST_THREADS);
    job_ring *ring = &rings[queue][threadIdx.x];
    require(ring->started - ring->done < MOST_WAITING);
    job *next = &ring->jobs[ring->started++ % MOST_WAITING];
    next->commit = ring->commits;
    return next;
}

void emulated_start_copy(uint32_t to, const void *from, int bytes) {
    require((to | (uintptr_t)from) % (unsigned)bytes == 0);
    job *copy = new_job(EMULATED_COPIES);
    copy->to = memset(shared_origin() + to, 0xff, (size_t)bytes);
    copy->from = from;
    copy->bytes = bytes;
}

void emulated_start_product(const emulated_product *product, const uint32_t *pairs) {
    job *multiplication = new_job(EMULATED_PRODUCTS);
    multiplication->product = *product;
    for (int word = 0; pairs && word < DEPTH_BYTES / 4; word++) {
        const uint32_t *own = pairs + (word < 4 ? 0 : 2);
        uint64_t both = emulated_meet_warp(EMULATED_SHUFFLE, UINT32_MAX, own[0] | (uint64_t)own[1] << 32,
                                           emulated_lane / 4 * 4 + word % 4);
        multiplication->rows[0][word] = (uint32_t)both;
        multiplication->rows[1][word] = (uint32_t)(both >> 32);
    }
}

static double value_at(const void *element, oj_dtype dtype) {
    static float f16_values[1 << 16];
    for (unsigned bits = 0, filled = f16_values[1] != 0; !filled && bits < 1 << 16; bits++)
        f16_values[bits] = (float)oj_f16_value((uint16_t)bits);
    if (dtype == OJ_F16) return f16_values[*(const uint16_t *)element];
    uint32_t bits = dtype == OJ_BF16 ? (uint32_t) * (const uint16_t *)element << 16
                                     : *(const uint32_t *)element & ~0x1fffU;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A row of the left factor, or a column of the right one. */
static void read_line(const emulated_factor *factor, oj_dtype dtype, unsigned line, double *values) {
    uint64_t d = factor->descriptor;
    require(d >> 62 == SWIZZLE_128);
    unsigned start = (d & 0x3fff) * 16, leading = (d >> 16 & 0x3fff) * 16, stride = (d >> 32 & 0x3fff) * 16;
    unsigned bytes = dtype == OJ_F32 ? 4 : 2;
    const char *origin = shared_origin();
    start += factor->along_depth ? line / 8 * stride + line % 8 * ROW_BYTES
                                 : line / 64 * leading + line % 64 * bytes;
    for (unsigned k = 0; k < DEPTH_BYTES / bytes; k++) {
        unsigned address = start + (factor->along_depth ? k * bytes : k / 8 * stride + k % 8 * ROW_BYTES);
        values[k] = value_at(origin + (address ^ (address >> 7 & 7) << 4), dtype);
    }
}

/* The products are exact, and their sum is cut toward zero once. The hardware also cuts each term. */
static float add_products(double sum, const double *a, const double *b, int depth) {
    for (int k = 0; k < depth; k++) sum += a[k] * b[k];
    float nearest = (float)sum;
    return fabsf(nearest) > fabs(sum) && isfinite(nearest) ? nextafterf(nearest, 0) : nearest;
}

static void multiply(const job *j) {
    const emulated_product *p = &j->product;
    unsigned thread = threadIdx.x % 128, row = thread / 32 * 16 + thread % 32 / 4;
    int depth = p->dtype == OJ_F32 ? 8 : 16;
    double a[2][16], b[16];
    for (unsigned half = 0; half < 2; half++) {
        if (p->a.descriptor) read_line(&p->a, p->dtype, row + 8 * half, a[half]);
        for (int k = 0; k < depth && !p->a.descriptor; k++)
            a[half][k] = value_at((const uint16_t *)j->rows[half] + k, p->dtype);
    }
    for (unsigned n = 0; n < (unsigned)p->count; n++) {
        if (n & 2) continue;
        read_line(&p->b, p->dtype, n / 4 * 8 + thread % 4 * 2 + n % 2, b);
        for (unsigned half = 0; half < 2; half++) {
            float *sum = &p->sums[n + 2 * half];
            *sum = add_products(p->adds ? *sum : 0, a[half], b, depth);
        }
    }
}

void emulated_commit(emulated_queue queue) {
    rings[queue][threadIdx.x].commits++;
}

void emulated_await(emulated_queue queue, int pending) {
    job_ring *ring = &rings[queue][threadIdx.x];
    for (; ring->done != ring->started; ring->done++) {
        const job *next = &ring->jobs[ring->done % MOST_WAITING];
        if (ring->commits - next->commit <= (unsigned)pending) break;
        if (queue == EMULATED_PRODUCTS)
            multiply(next);
        else if (next->from)
            memcpy(next->to, next->from, (size_t)next->bytes);
        else
            memset(next->to, 0, (size_t)next->bytes);
    }
}
