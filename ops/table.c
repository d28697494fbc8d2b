/* Each family's file defines `const oj_op oj_ops_FAMILY[]`, which ends at an entry without a name. */
#include "ops/table.h"

#include "families.h"

#include <stdlib.h>

#define DECLARE(family) extern const oj_op oj_ops_##family[];
OJ_FAMILIES(DECLARE)

#define LIST(family) oj_ops_##family,
static const oj_op *const families[] = {OJ_FAMILIES(LIST) NULL};

static const oj_op empty = {OJ_INPUTS({0}), OJ_ATTRS({0})};
static oj_arena rows;
static oj_op_table primitives;

static void set_default(oj_problem *p, int attr) {
    const oj_attr_def *def = &p->op->attrs[attr];
    switch (def->kind) {
    case OJ_ATTR_BOOL: oj_set_int(p, attr, strcmp(def->fallback, "true") == 0); break;
    case OJ_ATTR_ENUM:
        for (int i = 0; def->choices[i]; i++)
            if (strcmp(def->choices[i], def->fallback) == 0) oj_set_int(p, attr, i);
        break;
    case OJ_ATTR_INT:
    case OJ_ATTR_INTS: oj_set_int(p, attr, strtoll(def->fallback, NULL, 10)); break;
    default: oj_set_float(p, attr, strtod(def->fallback, NULL)); break;
    }
}

static const oj_op *complete(const oj_op *row) {
    oj_op *op = oj_duplicate(&rows, row, sizeof *row);
    if (!op->inputs) op->inputs = empty.inputs;
    if (!op->attrs) op->attrs = empty.attrs;
    while (op->inputs[op->input_count].name) op->input_count++;
    while (op->outputs[op->output_count].name) op->output_count++;
    while (op->attrs[op->attr_count].name) op->attr_count++;
    oj_problem defaults = {op, .attrs = OJ_NEW(&rows, oj_attr, op->attr_count)};
    for (int i = 0; i < op->attr_count; i++) {
        defaults.attrs[i] = (oj_attr){sizeof(oj_attr), op->attrs[i].name, .kind = op->attrs[i].kind};
        if (op->attrs[i].fallback) set_default(&defaults, i);
    }
    op->defaults = defaults.attrs;
    return op;
}

__attribute__((constructor)) static void list_primitives(void) {
    int count = 0;
    for (const oj_op *const *family = families; *family; family++)
        for (const oj_op *row = *family; row->name; row++) count++;
    primitives.ops = OJ_NEW(&rows, const oj_op *, count);
    for (const oj_op *const *family = families; *family; family++)
        for (const oj_op *row = *family; row->name; row++) primitives.ops[primitives.count++] = complete(row);
}

const oj_op_table *oj_primitives(void) {
    return &primitives;
}

const oj_op *oj_table_find(const oj_op_table *table, const char *name) {
    for (; table; table = table->under)
        for (const oj_op *const *op = table->ops; op < table->ops + table->count; op++)
            if ((*op)->name[0] == name[0] && strcmp((*op)->name, name) == 0) return *op;
    return NULL;
}

static void add_visible(oj_op_table *all, const oj_op_table *top, const oj_op_table *table) {
    if (!table) return;
    add_visible(all, top, table->under);
    for (int i = 0; i < table->count; i++)
        if (oj_table_find(top, table->ops[i]->name) == table->ops[i]) all->ops[all->count++] = table->ops[i];
}

oj_op_table oj_table_flatten(const oj_op_table *table, oj_arena *arena) {
    int count = 0;
    for (const oj_op_table *t = table; t; t = t->under) count += t->count;
    oj_op_table all = {.ops = OJ_NEW(arena, const oj_op *, count)};
    add_visible(&all, table, table);
    return all;
}

const char **oj_table_names(const oj_op_table *table, oj_arena *arena) {
    const char **names = OJ_NEW(arena, const char *, table->count + 1);
    for (int i = 0; i < table->count; i++) names[i] = table->ops[i]->name;
    return names;
}
