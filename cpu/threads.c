/* Keeps omp.h, which belongs to one compiler, out of the headers. */
#include "cpu/threads.h"

int omp_get_max_threads(void);
int omp_get_thread_num(void);

int oj_cpu_max_threads(void) {
    return omp_get_max_threads();
}

int oj_cpu_thread(void) {
    return omp_get_thread_num();
}
