/* Large blocks of memory, recycled. Fresh pages cost more than the arithmetic on a tensor does, and
 * one check after another needs blocks of the same sizes. */
#ifndef OJ_BASE_BLOCKS_H
#define OJ_BASE_BLOCKS_H

#include <stddef.h>

/* At least *bytes, and sets *bytes to the size. Null where there is no memory. */
void *oj_block_take(size_t *bytes);
void oj_block_give(void *block, size_t bytes);

/* How many bytes of free blocks may be kept; none until this is called. */
void oj_blocks_keep(size_t bytes);

#endif
