/* OpenBLAS starts a pool of spinning threads as it loads, unless the environment says otherwise by
 * then. That is why it is opened here and not linked. */
#include "cpu/blas.h"

#include "cpu/config.h"

#include <dlfcn.h>
#include <stdlib.h>

#define SONAME "libopenblas.so.0"

oj_blas_table oj_blas;

bool oj_blas_open(bool has_avx512, oj_error *error) {
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    /* On a processor newer than itself OpenBLAS falls back on narrower kernels. */
    if (has_avx512) setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
    void *library = dlopen(SONAME, RTLD_LAZY);
    if (!library) library = dlopen(OJ_OPENBLAS_DIR "/" SONAME, RTLD_LAZY);
    if (!library) return oj_fail(error, "cannot load OpenBLAS: %s", dlerror());
    dlerror();
    oj_blas = (oj_blas_table){dlsym(library, "cblas_sgemm"),         dlsym(library, "cblas_dgemm"),
                              dlsym(library, "cblas_sgemv"),         dlsym(library, "cblas_dgemv"),
                              dlsym(library, "openblas_get_config"), dlsym(library, "openblas_get_corename")};
    const char *missing = dlerror();
    return !missing || oj_fail(error, "cannot use OpenBLAS: %s", missing);
}
