/* The operators that a run knows: the primitives, and tables of definitions laid over them. */
#ifndef OJ_OPS_TABLE_H
#define OJ_OPS_TABLE_H

#include "ops/op.h"

/* A name in a table hides the same one in those under it. */
typedef struct oj_op_table {
    const struct oj_op_table *under;
    const oj_op **ops;
    int count;
} oj_op_table;

/* Family by family. */
const oj_op_table *oj_primitives(void);

/* Null where there is none. */
const oj_op *oj_table_find(const oj_op_table *table, const char *name);

static inline const oj_op *oj_op_find(const char *primitive) {
    return oj_table_find(oj_primitives(), primitive);
}

/* All that are not hidden, from the lowest table up, as a table with none under it. */
oj_op_table oj_table_flatten(const oj_op_table *table, oj_arena *arena);

/* The names of a table's own operators, ending with null. */
const char **oj_table_names(const oj_op_table *table, oj_arena *arena);

#endif
