/* What operators have gained since revision 1, of which a backend written for that one knows nothing. */
#ifndef OJ_OPS_REVISION_H
#define OJ_OPS_REVISION_H

#include "ops/op.h"

/* How many of the attributes, from the first, a backend of that revision is shown. */
int oj_attrs_in_revision(const oj_op *op, uint32_t revision);

/* The name of something in a call, valid or not, that this revision lacks; or null. */
const char *oj_beyond_revision(const oj_op *op, const oj_attr *attrs, const oj_desc *in, uint32_t revision);

#endif
