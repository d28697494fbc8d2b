/* Each family's file defines `const oj_op oj_ops_FAMILY[]`, which ends at an entry without a name. */
#include "ops/op.h"

#include "families.h"

#define DECLARE(family) extern const oj_op oj_ops_##family[];
OJ_FAMILIES(DECLARE)

#define LIST(family) oj_ops_##family,
static const oj_op *const families[] = {OJ_FAMILIES(LIST) NULL};

const oj_op *oj_op_at(int position) {
    for (const oj_op *const *family = families; *family; family++)
        for (const oj_op *op = *family; op->name; op++)
            if (position-- == 0) return op;
    return NULL;
}

/* The position of the operator of that name, or the number of operators. */
static int position_of(const char *name) {
    int position = 0;
    for (const oj_op *const *family = families; *family; family++)
        for (const oj_op *op = *family; op->name; op++, position++)
            if (op->name == name || strcmp(op->name, name) == 0) return position;
    return position;
}

int oj_op_count(void) {
    return position_of("");
}

int oj_op_position(const oj_op *op) {
    return position_of(op->name);
}

const oj_op *oj_op_find(const char *name) {
    return oj_op_at(position_of(name));
}
