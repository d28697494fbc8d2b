/* Splits a run between machines. */
#ifndef OJ_HARNESS_PLAN_SHARD_H
#define OJ_HARNESS_PLAN_SHARD_H

#include "harness/plan/plan.h"

/* Keeps the items of one shard, in their order, and returns how many. Which shard gets an item
 * depends on the set of ids and costs, not on their order. `shard` is from 1. */
size_t oj_keep_shard(oj_item *items, size_t count, int shard, int shard_count);

#endif
