/* How much memory there is. */
#ifndef OJ_BASE_MEMORY_H
#define OJ_BASE_MEMORY_H

#include "base/text.h"

/* In bytes: the machine's, or the least that a cgroup around this process allows. */
size_t oj_machine_memory(void);

/* "1.5 GiB" */
oj_short_text oj_bytes_text(size_t bytes);

#endif
