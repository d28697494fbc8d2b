/* One text against many globs, at a cost that hardly grows with their number. */
#ifndef OJ_REPORTS_GLOBS_H
#define OJ_REPORTS_GLOBS_H

#include <stddef.h>

/* `globs` are in the order of strcmp. Calls `found`, once or more, with the position of each that matches. */
void oj_match_globs(const char *const *globs, size_t count, const char *text,
                    void (*found)(void *context, size_t position), void *context);

#endif
