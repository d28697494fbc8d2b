#include "base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A quota is divided by its period, which version 2 has on the same line. */
static const struct {
    const char *controller, *limit_v1, *period_v1, *limit_v2;
} resources[] = {[OJ_CGROUP_BYTES] = {"memory", "memory.limit_in_bytes", NULL, "memory.max"},
                 [OJ_CGROUP_CORES] = {"cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.max"}};

/* Infinity for a file that is missing, or says "max" or -1. */
static double read_limit(const char *folder, const char *name) {
    char path[PATH_MAX], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return INFINITY;
    if (!fgets(line, sizeof line, file)) *line = '\0';
    fclose(file);
    double limit = (double)strtoll(line, &rest, 10), period = (double)strtoll(rest, NULL, 10);
    return limit <= 0 ? INFINITY : period > 0 ? limit / period : limit;
}

/* A batch scheduler sets its limit on a parent, and a container sees only the root. Cuts up `group`. */
static double limit_along(const char *root, const char *hierarchy, char *group, const char *name,
                          const char *period) {
    double limit = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s/%s%s", root, hierarchy, group);
        double own = read_limit(folder, name) / (period ? read_limit(folder, period) : 1);
        if (own > 0) limit = fmin(limit, own);
    }
    return limit;
}

static bool lists(char *controllers, const char *name) {
    for (const char *each; (each = strsep(&controllers, ","));)
        if (strcmp(each, name) == 0) return true;
    return false;
}

double oj_cgroup_limit(oj_cgroup_resource resource, const char *membership, const char *root) {
    const char *controller = resources[resource].controller;
    double limit = INFINITY;
    FILE *file = fopen(membership ? membership : "/proc/self/cgroup", "re");
    if (!file) return limit;
    if (!root) root = "/sys/fs/cgroup";
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group && !*controllers)
            limit = fmin(limit, limit_along(root, "", group, resources[resource].limit_v2, NULL));
        else if (group && lists(controllers, controller))
            limit = fmin(limit, limit_along(root, controller, group, resources[resource].limit_v1,
                                            resources[resource].period_v1));
    }
    fclose(file);
    return limit;
}
