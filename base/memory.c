#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t read_limit(const char *path) {
    char line[32] = "", *end;
    FILE *file = fopen(path, "re");
    if (!file) return SIZE_MAX;
    bool has_line = fgets(line, sizeof line, file);
    fclose(file);
    size_t limit = strtoull(line, &end, 10);
    return has_line && end != line ? limit : SIZE_MAX; /* or it says "max" */
}

/* A batch scheduler sets its limit on a parent, and a container sees only the root. Cuts up `group`. */
static size_t limit_along(const char *root, const char *hierarchy, char *group, const char *name) {
    size_t limit = SIZE_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        snprintf(path, sizeof path, "%s%s%s/%s", root, hierarchy, group, name);
        limit = smaller(limit, read_limit(path));
    }
    return limit;
}

size_t oj_cgroup_memory(const char *membership, const char *root) {
    size_t limit = SIZE_MAX;
    FILE *file = fopen(membership, "re");
    if (!file) return limit;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *version_1 = strstr(line, ":memory:");
        if (strncmp(line, "0::", 3) == 0)
            limit = smaller(limit, limit_along(root, "", line + 3, "memory.max"));
        else if (version_1)
            limit = smaller(limit, limit_along(root, "/memory", version_1 + 8, "memory.limit_in_bytes"));
    }
    fclose(file);
    return limit;
}

size_t oj_machine_memory(void) {
    size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return smaller(physical, oj_cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup"));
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
