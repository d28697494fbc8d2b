/* The words of the case format, for its reader, its writer and its schema. Lists end with null. */
#ifndef OJ_HARNESS_CASE_SPELLING_H
#define OJ_HARNESS_CASE_SPELLING_H

#include "harness/case/case.h"

/* In the order of oj_fill_kind. */
extern const char *const oj_fill_names[];

/* opjudge's name for a dtype as a framework spells it ("torch.float32", "half"); else `word` itself. */
const char *oj_dtype_spelling(const char *word);

/* Compact JSON, as in a check's id. Where `with_kind` is false, only the patches. */
void oj_add_fill(oj_text *text, const oj_fill *fill, bool with_kind);

#endif
