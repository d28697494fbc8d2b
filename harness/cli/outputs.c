#include "harness/cli/outputs.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds_report(const char *path) {
    static const char *const marks[] = {",\n \"summary\": {\"", " package=\"opjudge\" ",
                                        "<title>opjudge report</title>"};
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file) return false;
    char head[1024] = "";
    fread(head, 1, sizeof head - 1, file);
    fclose(file);
    bool found = false;
    for (int i = 0; i < OJ_LENGTH(marks); i++) found |= strstr(head, marks[i]) != NULL;
    return found;
}

/* The path that this word gives to an option for a report, or null. */
static const char *report_path(const oj_command *command, char **word, const char *before) {
    for (const oj_option *option = command->options; option && option->name; option++) {
        if (option->kind != OJ_OPTION_REPORT) continue;
        size_t length = strlen(option->name);
        if (strncmp(before, "--", 2) == 0 && strcmp(before + 2, option->name) == 0) return *word;
        if (strncmp(*word, "--", 2) == 0 && strncmp(*word + 2, option->name, length) == 0 &&
            (*word)[2 + length] == '=')
            return *word + 3 + length;
    }
    return NULL;
}

void oj_discard_earlier_reports(const oj_command *command, char **words) {
    for (char **word = words; *word; word++) {
        const char *path = report_path(command, word, word > words ? word[-1] : "");
        bool is_earlier =
            path && strncmp(path, "/dev/", 5) != 0 && holds_report(path) && access(path, W_OK) == 0;
        for (char **other = words; *other && is_earlier; other++) /* `merge` reads reports */
            is_earlier = other == word || !oj_same_file(path, *other);
        char real[PATH_MAX];
        if (is_earlier && realpath(path, real)) unlink(real);
    }
}

bool oj_spares_files(oj_words inputs, const char *output, oj_error *error) {
    for (size_t i = 0; i < inputs.count; i++)
        if (oj_same_file(inputs.items[i], output)) return oj_refuse_input(output, error);
    return true;
}

bool oj_refuse_input(const char *output, oj_error *error) {
    return oj_fail(error, "writing %s would replace the input; name another file", output);
}

bool oj_check_outputs(const char *const *paths, int count, const oj_replace_rule *rule, oj_error *error) {
    for (int i = 0; i < count; i++) {
        if (!paths[i]) continue;
        if (!rule->allows(rule->context, paths[i], error) || !oj_check_writable(paths[i], error))
            return false;
        for (int j = 0; j < i; j++)
            if (paths[j] && oj_same_file(paths[i], paths[j]) && strncmp(paths[i], "/dev/", 5) != 0)
                return oj_fail(error, "%s is named for two reports; give each its own file", paths[i]);
    }
    return true;
}
