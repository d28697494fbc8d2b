#include "reports/pairs.h"

#include <string.h>

static oj_pair *room_for_pairs(const char *text, char separator, oj_arena *arena) {
    size_t count = 2;
    for (; *text; text++) count += *text == separator;
    return OJ_NEW(arena, oj_pair, count);
}

static bool has_value(const char *joined, const char *value, oj_arena *arena) {
    return strstr(oj_format(arena, " | %s | ", joined), oj_format(arena, " | %s | ", value)) != NULL;
}

static void add_pair(oj_pair *pairs, char *text, oj_arena *arena) {
    const char *key = strsep(&text, "="), *value = text ? text : "";
    if (!*key) return;
    while (pairs->key && strcmp(pairs->key, key) != 0) pairs++;
    if (!pairs->key)
        *pairs = (oj_pair){key, value};
    else if (!has_value(pairs->value, value, arena))
        pairs->value = oj_format(arena, "%s | %s", pairs->value, value);
}

oj_pair *oj_line_pairs(const char *lines, oj_arena *arena) {
    char *rest = oj_copy_text(arena, lines ? lines : "");
    oj_pair *pairs = room_for_pairs(rest, '\n', arena);
    while (rest) add_pair(pairs, strsep(&rest, "\n"), arena);
    return pairs;
}

oj_pair *oj_id_pairs(const oj_result *result, oj_arena *arena) {
    size_t name_length = result->case_name ? strnlen(result->id, strlen(result->case_name)) : 0;
    if (result->id[name_length] != '[') return OJ_NEW(arena, oj_pair, 1);
    char *start = oj_copy_text(arena, result->id + name_length + 1);
    oj_pair *pairs = room_for_pairs(start, ',', arena);
    int depth = 0; /* a value can be a list or an object, with commas of its own */
    for (char *c = start; *c && depth >= 0; c++) {
        depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
        if (depth > 0 || (depth == 0 && *c != ',')) continue;
        *c = '\0';
        add_pair(pairs, start, arena);
        start = c + 1;
    }
    return pairs;
}

const char *oj_pair_value(const oj_pair *pairs, const char *key) {
    while (pairs->key && strcmp(pairs->key, key) != 0) pairs++;
    return pairs->value;
}
