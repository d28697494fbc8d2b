#include "harness/cli/options.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t option_count(const oj_command *command) {
    size_t count = 0;
    while (command->options && command->options[count].name) count++;
    return count;
}

void oj_append_word(oj_arena *arena, oj_words *words, const char *word) {
    /* The capacity is the next power of two, so the array is full when the count is one. */
    if ((words->count & (words->count - 1)) == 0) {
        const char **items = OJ_NEW(arena, const char *, words->count ? 2 * words->count : 1);
        if (words->count) memcpy(items, words->items, words->count * sizeof *items);
        words->items = items;
    }
    words->items[words->count++] = word;
}

static bool read_list(const char *text, oj_arena *arena, oj_words *words) {
    char *rest = oj_copy_text(arena, text);
    while (rest) {
        const char *word = strsep(&rest, ",");
        if (!*word) return false;
        oj_append_word(arena, words, word);
    }
    return true;
}

/* Digits alone: strtoull would take a sign and white space too. */
static bool read_whole(const char *text, uint64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

static bool read_count(const char *text, int64_t *count) {
    uint64_t value = 0;
    if (!read_whole(text, &value) || value < 1 || value > INT32_MAX) return false;
    *count = (int64_t)value;
    return true;
}

static bool read_seconds(const char *text, double *seconds) {
    char *end = NULL;
    *seconds = strtod(text, &end);
    return !*end && *seconds > 0 && isfinite(*seconds);
}

static bool read_bytes(const char *text, size_t *bytes) {
    static const char units[] = "KMGT";
    char *end = NULL;
    double value = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value = ldexp(value, 10 * (int)(unit - units + 1));
        end += 1 + (end[1] == 'i');
    }
    if (*end == 'B') end++;
    if (*end || !(value >= 1 && value < 0x1p63)) return false;
    *bytes = (size_t)value;
    return true;
}

/* Returns null, or what was expected in place of `text`. */
static const char *store(oj_option_kind kind, const char *text, oj_arena *arena, void *field) {
    switch (kind) {
    case OJ_OPTION_FLAG: *(bool *)field = true; return NULL;
    case OJ_OPTION_TEXT:
    case OJ_OPTION_REPORT:
    case OJ_OPTION_PATH: *(const char **)field = text; return *text ? NULL : "a value";
    case OJ_OPTION_PATHS: oj_append_word(arena, field, text); return *text ? NULL : "a path";
    case OJ_OPTION_LIST: return read_list(text, arena, field) ? NULL : "names with commas between them";
    case OJ_OPTION_COUNT: return read_count(text, field) ? NULL : "a whole number from 1 to 2^31 - 1";
    case OJ_OPTION_SEED: return read_whole(text, field) ? NULL : "a whole number from 0 to 2^64 - 1";
    case OJ_OPTION_SECONDS: return read_seconds(text, field) ? NULL : "a number of seconds above 0";
    case OJ_OPTION_BYTES: return read_bytes(text, field) ? NULL : "a size such as 512M or 8G";
    }
    return NULL;
}

static const oj_option *find_option(const oj_command *command, const char *word, oj_arena *arena,
                                    oj_error *error) {
    size_t count = option_count(command), dashes = strspn(word, "-");
    char *name = oj_copy_text(arena, word + dashes);
    name[strcspn(name, "=")] = '\0';
    const char **names = OJ_NEW(arena, const char *, count + 2);
    for (size_t i = 0; i < count; i++) {
        if (dashes == 2 && strcmp(command->options[i].name, name) == 0) return &command->options[i];
        names[i] = command->options[i].name;
    }
    names[count] = "help";
    const char *closest = oj_closest_word(name, names);
    const char *hint = closest ? oj_format(arena, "did you mean --%s?", closest)
                               : oj_format(arena, "see `opjudge %s --help`", command->name);
    oj_error_set(error, "%s has no option %.*s%s; %s", command->name, (int)dashes, word, name, hint);
    return NULL;
}

/* Takes the option's value from `**word` after an "=", or else from the next word. */
static bool read_option(const oj_option *option, char ***word, oj_arena *arena, void *options,
                        oj_error *error) {
    const char *equals = strchr(**word, '='), *text = equals ? equals + 1 : "", *next = (*word)[1];
    if (option->kind == OJ_OPTION_FLAG && equals) return oj_fail(error, "--%s takes no value", option->name);
    if (option->kind != OJ_OPTION_FLAG && !equals) {
        if (!next || (strncmp(next, "--", 2) == 0 && !strchr(next, '@'))) /* that is a check's id */
            return oj_fail(error, "--%s needs a value: --%s %s", option->name, option->name, option->value);
        text = *++*word;
    }
    const char *expected = store(option->kind, text, arena, (char *)options + option->offset);
    return !expected || oj_fail(error, "--%s: found \"%s\", expected %s", option->name, text, expected);
}

static bool may_repeat(const oj_option *option) {
    return option->kind == OJ_OPTION_FLAG || option->kind == OJ_OPTION_LIST ||
           option->kind == OJ_OPTION_PATHS;
}

bool oj_parse_options(const oj_command *command, char **words, oj_arena *arena, oj_invocation *out,
                      oj_error *error) {
    *out = (oj_invocation){.options = oj_alloc(arena, command->options_size + 1)};
    bool *given = OJ_NEW(arena, bool, option_count(command) + 1), only_arguments = false;
    for (char **word = words; *word && !out->wants_help; word++) {
        if (only_arguments || (*word)[0] != '-' || !(*word)[1]) {
            oj_append_word(arena, &out->arguments, *word);
            only_arguments |= command->passes_rest;
        } else if (strcmp(*word, "--") == 0) {
            only_arguments = true;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            out->wants_help = true;
        } else {
            const oj_option *option = find_option(command, *word, arena, error);
            if (!option || !read_option(option, &word, arena, out->options, error)) return false;
            if (given[option - command->options] && !may_repeat(option))
                return oj_fail(error, "--%s is given twice", option->name);
            given[option - command->options] = true;
        }
    }
    return true;
}
