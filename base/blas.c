/* OpenBLAS starts a pool of spinning threads as it loads, unless the environment says otherwise by
 * then. That is why it is opened here and not linked. */
#include "base/blas.h"

#include "base/parallel.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define SONAME "libopenblas.so.0"

oj_blas_table oj_blas;

static oj_error failure;

/* On a processor newer than itself OpenBLAS falls back on narrower kernels. Null leaves it the choice. */
static const char *core_type(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
#endif
    return NULL;
}

/* The process may be someone else's, so its environment is put back. */
static void *load(void) {
    const char *given = getenv("OPENBLAS_NUM_THREADS"),
               *core = getenv("OPENBLAS_CORETYPE") ? NULL : core_type();
    char *threads = given ? strdup(given) : NULL;
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    if (core) setenv("OPENBLAS_CORETYPE", core, 1);
    void *library = dlopen(OJ_OPENBLAS_DIR "/" SONAME, RTLD_LAZY);
    if (!library) library = dlopen(SONAME, RTLD_LAZY);
    if (core) unsetenv("OPENBLAS_CORETYPE");
    if (threads)
        setenv("OPENBLAS_NUM_THREADS", threads, 1);
    else
        unsetenv("OPENBLAS_NUM_THREADS");
    free(threads);
    return library;
}

static __typeof__(cblas_sgemm) *plain_sgemm;

/* The AVX2 kernel prefetches up to 100 KB beyond a packed panel. Where no product has yet touched those pages
 * of its buffer, each prefetch walks the page tables, and in a virtual machine that takes three quarters of
 * the time. A product with more columns than one block has does touch them. */
static void touch_buffer(void) {
    enum { LINES = 96, WIDTH = 800, DEPTH = 320 };
    float *zeros = calloc((size_t)(DEPTH + LINES) * WIDTH, sizeof *zeros);
    if (zeros)
        plain_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, LINES, WIDTH, DEPTH, 1, zeros, DEPTH, zeros,
                    WIDTH, 0, zeros + (size_t)DEPTH * WIDTH, WIDTH);
    free(zeros);
}

static void sgemm(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE a_form, enum CBLAS_TRANSPOSE b_form, blasint m,
                  blasint n, blasint k, float alpha, const float *a, blasint lda, const float *b, blasint ldb,
                  float beta, float *c, blasint ldc) {
    /* Threads come and go, while the buffers stay: one for each product that runs at the same time. */
    static _Thread_local bool is_used;
    static atomic_int users;
    if (!is_used && (double)m * n * k >= 0x1p16) {
        is_used = true;
        if (users < 2 * oj_core_count()) {
            users++;
            touch_buffer();
        }
    }
    plain_sgemm(order, a_form, b_form, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

static void open_once(void) {
    void *library = load();
    if (library) {
        dlerror();
        plain_sgemm = dlsym(library, "cblas_sgemm");
        oj_blas = (oj_blas_table){sgemm,
                                  dlsym(library, "cblas_dgemm"),
                                  dlsym(library, "cblas_sgemv"),
                                  dlsym(library, "cblas_dgemv"),
                                  dlsym(library, "openblas_get_config"),
                                  dlsym(library, "openblas_get_corename")};
    }
    const char *problem = dlerror();
    if (problem) oj_error_set(&failure, "cannot load OpenBLAS: %s", problem);
}

bool oj_blas_open(oj_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return !*failure.text || oj_fail(error, "%s", failure.text);
}
