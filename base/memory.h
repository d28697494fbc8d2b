/* How much memory there is. */
#ifndef OJ_BASE_MEMORY_H
#define OJ_BASE_MEMORY_H

#include "base/text.h"

/* In bytes: the machine's, or the least that a cgroup around this process allows. */
size_t oj_machine_memory(void);

/* The least limit of the cgroups in `membership`, a file like /proc/self/cgroup, whose hierarchies are
 * mounted at `root`, and of their parents. SIZE_MAX without one. */
size_t oj_cgroup_memory(const char *membership, const char *root);

/* "1.5 GiB" */
oj_short_text oj_bytes_text(size_t bytes);

#endif
