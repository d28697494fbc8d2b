/* The limits that control groups, of version 1 or 2, set on this process. */
#ifndef OJ_BASE_CGROUP_H
#define OJ_BASE_CGROUP_H

typedef enum oj_cgroup_resource { OJ_CGROUP_BYTES, OJ_CGROUP_CORES } oj_cgroup_resource;

/* The least limit of the cgroups in `membership`, a file like /proc/self/cgroup, whose hierarchies are
 * mounted at `root`, and of their parents. Infinity without one. Null stands for this process's own. */
double oj_cgroup_limit(oj_cgroup_resource resource, const char *membership, const char *root);

#endif
