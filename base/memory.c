#include "base/memory.h"

#include "base/cgroup.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

size_t oj_machine_memory(void) {
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (size_t)fmin(physical, oj_cgroup_limit(OJ_CGROUP_BYTES, NULL, NULL));
}

oj_short_text oj_bytes_text(size_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < OJ_LENGTH(units); unit++) amount /= 1024;
    oj_short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, amount, units[unit]);
    return out;
}
