/* JSON as people save it, read with cJSON, and messages that give the line and the column.
 *
 * A scan in front of the parser mends what has one meaning (a BOM, UTF-16 and UTF-32, comments,
 * trailing commas, bare NaN and Infinity, True, 1. and .5) and refuses what has none or several: a
 * repeated key, text after the end, invalid UTF-8, \u0000, a number that a double cannot hold.
 * A node's `valueint` is taken for its place: use `valuedouble`. */
#ifndef OJ_BASE_JSON_H
#define OJ_BASE_JSON_H

#include "base/text.h"

#include <cJSON.h>

enum { OJ_JSON_MAX_DEPTH = 64 };

/* Every integer up to this size is a double. */
#define OJ_JSON_MAX_INTEGER (INT64_C(1) << 53)

/* A limit of 0 is none. */
typedef struct oj_json_limits {
    size_t bytes;
    size_t nodes;         /* values of every kind; each costs about 90 bytes */
    const char *bulk_key; /* the scalars under all members of this name are counted together */
    size_t bulk_values;
    const char *advice; /* ends the message of a refusal */
} oj_json_limits;

/* From 1. The column counts characters. */
typedef struct oj_place {
    const char *path;
    int line, column;
} oj_place;

typedef struct oj_json {
    const char *path;
    cJSON *root;
    oj_error *error;     /* where every function below leaves its message */
    const char *context; /* if set, it follows the place in messages: `case "name"` */
    struct oj_json_mark *marks;
} oj_json;

/* `limits` may be null. `path` and `error` must outlive `json`. A failure leaves nothing to free. */
bool oj_json_read(oj_json *json, const char *path, const oj_json_limits *limits, oj_error *error);
bool oj_json_parse(oj_json *json, const char *path, const void *bytes, size_t size,
                   const oj_json_limits *limits, oj_error *error);
void oj_json_free(oj_json *json);

/* Where a value begins; for a member of an object, where its key does. */
oj_place oj_json_place(const oj_json *json, const cJSON *node);

/* "PATH:LINE:COLUMN: CONTEXT: MESSAGE", as an expression that is false. */
OJ_PRINTF(3, 4) void oj_json_error(const oj_json *json, const cJSON *node, const char *format, ...);
#define oj_json_fail(...) (oj_json_error(__VA_ARGS__), false)

/* "KEY is FOUND, expected WHAT" */
#define oj_json_unexpected(json, node, what)                                                                \
    oj_json_fail(json, node, "%s is %s, expected %s", oj_json_subject(node).text, oj_json_found(node).text, \
                 what)

/* `unknown WHAT "word"; did you mean "other"?`, or the names that would do. `names` ends with null. */
void oj_json_error_unknown(const oj_json *json, const cJSON *node, const char *what, const char *word,
                           const char *const *names);
#define oj_json_unknown(...) (oj_json_error_unknown(__VA_ARGS__), false)

/* For messages, short and free of control characters: a string in quotes; a node's value; its key. */
oj_short_text oj_quoted(const char *string);
oj_short_text oj_json_found(const cJSON *node);
oj_short_text oj_json_subject(const cJSON *node);

/* By exact key. Null where the member is missing or is `null`, or `object` is null. */
const cJSON *oj_json_member(const cJSON *object, const char *key);

/* The same, where that is an error. */
bool oj_json_require(const oj_json *json, const cJSON *object, const char *key, const cJSON **member);

/* Each checks a node's type and range. A null `node` passes and leaves `*out` as it is, so that
 * oj_json_text(json, oj_json_member(object, "note"), &note) reads an optional member. */
bool oj_json_object(const oj_json *json, const cJSON *node, const char *const *keys); /* null: any keys */
bool oj_json_list(const oj_json *json, const cJSON *node);
bool oj_json_text(const oj_json *json, const cJSON *node, const char **out); /* points into the tree */
bool oj_json_bool(const oj_json *json, const cJSON *node, bool *out);
bool oj_json_number(const oj_json *json, const cJSON *node, double *out); /* also "nan", "-inf", "-0" */
bool oj_json_integer(const oj_json *json, const cJSON *node, int64_t low, int64_t high, int64_t *out);
bool oj_json_seed(const oj_json *json, const cJSON *node, uint64_t *out); /* also a string of digits */
/* The position of a string among `names`, in any letter case. `what` is for oj_json_unknown. */
bool oj_json_choice(const oj_json *json, const cJSON *node, const char *what, const char *const *names,
                    int *out);

/* The position of `word` among `names`, or else of the one name that differs in letter case only, or -1. */
int oj_find_word(const char *word, const char *const *names);

/* Writing. A number has the fewest digits that read back to it; "nan", "-nan", "inf", "-inf" and
 * "-0" are strings. */
void oj_json_add_string(oj_text *text, const char *string);
void oj_json_add_number(oj_text *text, double value);

#endif
