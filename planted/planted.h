/* A planted bug is a variant of a backend, whose kernel takes one wrong turn under that name. The
 * variant "control" runs the same kernel without any. bugs.json says what each should be caught as. */
#ifndef OJ_PLANTED_PLANTED_H
#define OJ_PLANTED_PLANTED_H

#include <opjudge/backend.h>

#define OJ_CONTROL "control"

static inline bool oj_planted(const oj_call *call, const char *bug) {
    return strcmp(call->variant, bug) == 0;
}

#endif
