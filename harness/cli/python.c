#include "harness/cli/python.h"

#include "base/locate.h"
#include "harness/cli/options.h"
#include "harness/worker/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

void oj_become_python(oj_arena *arena, const char *script, oj_words arguments, oj_error *error) {
    const char **words = OJ_NEW(arena, const char *, arguments.count + 3);
    words[0] = oj_python();
    words[1] = oj_format(arena, "%s/python/%s", oj_locate()->data, script);
    for (size_t i = 0; i < arguments.count; i++) words[i + 2] = arguments.items[i];
    execvp(words[0], (char *const *)words);
    oj_error_set(error, "cannot run %s: %s (OPJUDGE_PYTHON names the interpreter)", words[0],
                 strerror(errno));
}

/* An option that was not given is all zeros. */
static oj_words values_of(oj_arena *arena, oj_option_kind kind, const void *field) {
    const char **value = OJ_NEW(arena, const char *, 1);
    switch (kind) {
    case OJ_OPTION_LIST:
    case OJ_OPTION_PATHS: return *(const oj_words *)field;
    case OJ_OPTION_FLAG: *value = *(const bool *)field ? "" : NULL; break;
    case OJ_OPTION_TEXT:
    case OJ_OPTION_PATH:
    case OJ_OPTION_REPORT: *value = *(const char *const *)field; break;
    case OJ_OPTION_SECONDS:
        if (*(const double *)field > 0) *value = oj_format(arena, "%.17g", *(const double *)field);
        break;
    case OJ_OPTION_COUNT:
    case OJ_OPTION_SEED:
    case OJ_OPTION_BYTES:
        if (*(const uint64_t *)field) *value = oj_format(arena, "%" PRIu64, *(const uint64_t *)field);
        break;
    }
    return (oj_words){value, *value != NULL};
}

oj_words oj_spell_options(oj_arena *arena, const oj_option *table, const void *parsed, oj_words arguments) {
    oj_words words = {0};
    for (const oj_option *option = table; option->name; option++) {
        oj_words values = values_of(arena, option->kind, (const char *)parsed + option->offset);
        const char *form = option->kind == OJ_OPTION_FLAG ? "--%s%s" : "--%s=%s";
        for (size_t i = 0; i < values.count; i++)
            oj_append_word(arena, &words, oj_format(arena, form, option->name, values.items[i]));
    }
    oj_append_word(arena, &words, "--");
    for (size_t i = 0; i < arguments.count; i++) oj_append_word(arena, &words, arguments.items[i]);
    return words;
}
