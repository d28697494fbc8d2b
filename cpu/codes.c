#include "cpu/codes.h"

#include "cpu/threads.h"

/* Of one element, in elements read or written. */
enum { COST = 16 };

oj_status oj_cpu_convert(oj_conversion conversion) {
    OJ_PARALLEL_FOR(COST * conversion.count)
    for (int64_t i = 0; i < conversion.count; i++) oj_convert(&conversion, i);
    return OJ_OK;
}
