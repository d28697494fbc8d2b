/* Each family's file defines `const oj_op oj_ops_FAMILY[]`, which ends at an entry without a name. */
#include "ops/op.h"

#include "base/arena.h"
#include "families.h"

#define DECLARE(family) extern const oj_op oj_ops_##family[];
OJ_FAMILIES(DECLARE)

#define LIST(family) oj_ops_##family,
static const oj_op *const families[] = {OJ_FAMILIES(LIST) NULL};

static const oj_op empty = {OJ_INPUTS({0}), OJ_ATTRS({0})};
static oj_op *ops;
static size_t op_count;

__attribute__((constructor)) static void list_ops(void) {
    size_t capacity = 0;
    for (const oj_op *const *family = families; *family; family++)
        for (const oj_op *row = *family; row->name; row++) {
            ops = oj_grow(ops, op_count, &capacity, sizeof *ops);
            oj_op *op = &ops[op_count++];
            *op = *row;
            if (!op->inputs) op->inputs = empty.inputs;
            if (!op->attrs) op->attrs = empty.attrs;
            op->input_count = oj_input_count(op);
            op->output_count = oj_output_count(op);
            op->attr_count = oj_attr_count(op);
        }
}

int oj_op_count(void) {
    return (int)op_count;
}

const oj_op *oj_op_at(int position) {
    return position >= 0 && position < oj_op_count() ? &ops[position] : NULL;
}

int oj_op_position(const oj_op *op) {
    return (int)(op - ops);
}

const oj_op *oj_op_find(const char *name) {
    for (size_t i = 0; i < op_count; i++)
        if (ops[i].name[0] == name[0] && strcmp(ops[i].name, name) == 0) return &ops[i];
    return NULL;
}
