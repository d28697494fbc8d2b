/* Each family's file defines `const oj_op oj_ops_FAMILY[]`, which ends at an entry without a name. */
#include "ops/op.h"

#include "families.h"

#define DECLARE(family) extern const oj_op oj_ops_##family[];
OJ_FAMILIES(DECLARE)

#define LIST(family) oj_ops_##family,
static const oj_op *const families[] = {OJ_FAMILIES(LIST) NULL};

enum { MOST_OPS = 256 };
static const oj_op *ops[MOST_OPS];
static int op_count;

__attribute__((constructor)) static void list_ops(void) {
    for (const oj_op *const *family = families; *family; family++)
        for (const oj_op *op = *family; op->name && op_count < MOST_OPS; op++) ops[op_count++] = op;
}

int oj_op_count(void) {
    return op_count;
}

const oj_op *oj_op_at(int position) {
    return position >= 0 && position < op_count ? ops[position] : NULL;
}

int oj_op_position(const oj_op *op) {
    int position = 0;
    while (position < op_count && ops[position] != op) position++;
    return position;
}

const oj_op *oj_op_find(const char *name) {
    for (int i = 0; i < op_count; i++)
        if (ops[i]->name[0] == name[0] && strcmp(ops[i]->name, name) == 0) return ops[i];
    return NULL;
}
