/* A node as a C value, or a message that says what would do. */
#include "base/json_scan.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_LIST_OF_NAMES = 560 };

int oj_find_word(const char *word, const char *const *names) {
    int found = -1, matches = 0;
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(names[i], word) != 0) continue;
        if (strcmp(names[i], word) == 0) return i;
        found = i;
        matches++;
    }
    return matches == 1 ? found : -1;
}

void oj_json_error_unknown(const oj_json *json, const cJSON *node, const char *what, const char *word,
                           const char *const *names) {
    const char *closest = oj_closest_word(word, names);
    oj_text advice = {0};
    if (closest)
        oj_text_add(&advice, "did you mean %s?", oj_quoted(closest).text);
    else
        oj_text_add(&advice, *names ? "expected " : "there are none");
    for (int i = 0; !closest && names[i]; i++) {
        bool is_cut = advice.length > LONGEST_LIST_OF_NAMES;
        const char *joint = i == 0 ? "" : names[i + 1] || is_cut ? ", " : " or ";
        oj_text_add(&advice, "%s%s", joint, is_cut ? "..." : oj_quoted(names[i]).text);
        if (is_cut) break;
    }
    oj_json_error(json, node, "unknown %s %s; %s", what, oj_quoted(word).text, advice.data);
    free(advice.data);
}

const cJSON *oj_json_member(const cJSON *object, const char *key) {
    const cJSON *member = cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
    return cJSON_IsNull(member) ? NULL : member;
}

bool oj_json_require(const oj_json *json, const cJSON *object, const char *key, const cJSON **member) {
    *member = oj_json_member(object, key);
    return *member || oj_json_fail(json, object, "the key \"%s\" is missing", key);
}

bool oj_json_object(const oj_json *json, const cJSON *node, const char *const *keys) {
    if (!node) return true;
    if (!cJSON_IsObject(node)) return oj_json_unexpected(json, node, "an object");
    for (const cJSON *member = node->child; keys && member; member = member->next) {
        const char *const *key = keys;
        while (*key && strcmp(*key, member->string) != 0) key++;
        if (!*key) return oj_json_unknown(json, member, "key", member->string, keys);
    }
    return true;
}

bool oj_json_list(const oj_json *json, const cJSON *node) {
    return !node || cJSON_IsArray(node) || oj_json_unexpected(json, node, "a list");
}

bool oj_json_text(const oj_json *json, const cJSON *node, const char **out) {
    if (!node) return true;
    if (!cJSON_IsString(node)) return oj_json_unexpected(json, node, "a string");
    *out = node->valuestring;
    return true;
}

bool oj_json_bool(const oj_json *json, const cJSON *node, bool *out) {
    static const char *const names[] = {"false", "true", NULL};
    if (!node) return true;
    double value = cJSON_IsBool(node)     ? cJSON_IsTrue(node)
                   : cJSON_IsNumber(node) ? node->valuedouble
                   : cJSON_IsString(node) ? oj_find_word(node->valuestring, names)
                                          : -1;
    if (value != 0 && value != 1) return oj_json_unexpected(json, node, "true or false");
    *out = value == 1;
    return true;
}

bool oj_json_number(const oj_json *json, const cJSON *node, double *out) {
    if (!node) return true;
    const char *word = cJSON_IsString(node) ? node->valuestring : "";
    if (cJSON_IsNumber(node))
        *out = node->valuedouble;
    else if (strcmp(word, "-0") == 0 || strcmp(word, "-0.0") == 0)
        *out = -0.0;
    else if (!oj_special_number(word, strlen(word), out))
        return oj_json_unexpected(json, node,
                                  "a number without quotes, \"nan\", \"inf\", \"-inf\" or \"-0\"");
    return true;
}

bool oj_json_integer(const oj_json *json, const cJSON *node, int64_t low, int64_t high, int64_t *out) {
    if (!node) return true;
    double value = cJSON_IsNumber(node) ? node->valuedouble : NAN;
    if (fabs(value) < 0x1p63 && value == trunc(value) && (int64_t)value >= low && (int64_t)value <= high) {
        *out = (int64_t)value;
        return true;
    }
    char expected[80];
    snprintf(expected, sizeof expected, "an integer from %" PRId64 " to %" PRId64, low, high);
    return oj_json_unexpected(json, node, expected);
}

bool oj_json_seed(const oj_json *json, const cJSON *node, uint64_t *out) {
    if (!node) return true;
    const char *word = cJSON_IsString(node) ? node->valuestring : "";
    double value = cJSON_IsNumber(node) ? node->valuedouble : -1;
    bool is_digits = *word && word[strspn(word, "0123456789")] == '\0';
    errno = 0;
    uint64_t seed = is_digits ? strtoull(word, NULL, 10) : 0;
    if (is_digits ? errno != 0 : !(value >= 0 && value < 0x1p64 && value == trunc(value)))
        return oj_json_unexpected(json, node, "an integer from 0 to 2^64 - 1");
    *out = is_digits ? seed : (uint64_t)value;
    return true;
}

bool oj_json_choice(const oj_json *json, const cJSON *node, const char *what, const char *const *names,
                    int *out) {
    const char *word = NULL;
    if (!oj_json_text(json, node, &word)) return false;
    if (!word) return true;
    int position = oj_find_word(word, names);
    if (position < 0) return oj_json_unknown(json, node, what, word, names);
    *out = position;
    return true;
}
