/* The scan behind base/json.h: from a file's bytes to strict JSON and the place of each value. */
#ifndef OJ_BASE_JSON_SCAN_H
#define OJ_BASE_JSON_SCAN_H

#include "base/json.h"

typedef struct oj_json_mark {
    int line;
    unsigned column : 31;
    unsigned is_nan : 1; /* JSON has no spelling for it, so the text has a zero of the same sign */
} oj_json_mark;

/* Starts as {0}. The caller frees `text.data` and `marks`, after a failure too. */
typedef struct oj_json_scan {
    oj_text text;
    oj_json_mark *marks; /* one for each value, in the order in which they begin */
    size_t count, capacity;
} oj_json_scan;

bool oj_scan_json(oj_json_scan *out, const char *path, const unsigned char *bytes, size_t size,
                  const oj_json_limits *limits, oj_error *error);

/* The value of nan, inf or infinity, with any sign and letter case. */
bool oj_special_number(const char *word, size_t length, double *value);

#endif
