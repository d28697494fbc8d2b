/* A kernel may start processes that leave its worker's process group. A process that adopts orphans
 * can still find them. */
#ifndef OJ_HARNESS_WORKER_CHILDREN_H
#define OJ_HARNESS_WORKER_CHILDREN_H

/* From now on this process inherits its descendants' orphans. Only for a process of opjudge's own. */
void oj_adopt_orphans(void);

/* Kills every descendant, but for the children that the process had before it adopted any: a shell
 * leaves it the reader of `> >(tee log)`. */
void oj_end_descendants(void);

#endif
