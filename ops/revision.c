#include "ops/revision.h"

int oj_attrs_in_revision(const oj_op *op, uint32_t revision) {
    int count = 0;
    while (op->attrs[count].name && (revision >= 2 || !(op->attrs[count].flags & OJ_ADDED))) count++;
    return count;
}

static bool has_default(const oj_attr *attr, const oj_attr *fallback) {
    if (!attr->is_set || !fallback->is_set) return !attr->is_set;
    bool floating = attr->kind == OJ_ATTR_FLOAT || attr->kind == OJ_ATTR_FLOATS;
    for (int i = 0; i < attr->count; i++)
        if (floating ? attr->floats[i] != fallback->floats[0] : attr->ints[i] != fallback->ints[0])
            return false;
    return true;
}

const char *oj_beyond_revision(const oj_op *op, const oj_attr *attrs, const oj_desc *in, uint32_t revision) {
    for (int i = oj_attrs_in_revision(op, revision); op->attrs[i].name; i++)
        if (!has_default(&attrs[i], &op->defaults[i])) return op->attrs[i].name;
    if (revision >= 2) return NULL;
    for (int i = 0; i < op->input_count; i++)
        if ((op->inputs[i].flags & OJ_SAME_DTYPE) && in[i].present && !oj_is_floating(in[i].dtype))
            return oj_dtype_names[in[i].dtype];
    return op->added_inputs ? op->added_inputs(in) : NULL;
}
