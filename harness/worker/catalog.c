#include "harness/worker/catalog.h"

#include "base/locate.h"
#include "base/text.h"
#include "config.h"
#include "harness/worker/module.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_MODULES = 64 };

typedef struct modules {
    const char *names[MOST_MODULES + 1], *paths[MOST_MODULES];
    int count;
} modules;

static bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text), tail = strlen(end);
    return length >= tail && strcmp(text + length - tail, end) == 0;
}

static bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Adds the modules that lie exactly `depth` folders down. One that is named after its folder leads it. */
static void find_modules(oj_arena *arena, const char *folder, int depth, modules *found) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort), first = found->count;
    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name, *path = oj_format(arena, "%s/%s", folder, file);
        if (depth > 0) {
            if (!strchr(file, '.') && entries[i]->d_type != DT_REG)
                find_modules(arena, path, depth - 1, found);
        } else if (ends_with(file, ".so") && strncmp(file, "lib", 3) != 0 &&
                   strcmp(file, OJ_DEVICE_MODULE) != 0 && strcmp(file, OJ_ENGINE_MODULE) != 0 &&
                   found->count < MOST_MODULES) {
            const char *name = oj_format(arena, "%.*s", (int)strlen(file) - 3, file);
            int at = found->count++;
            for (; at > first && strcmp(strrchr(folder, '/') + 1, name) == 0; at--) {
                found->names[at] = found->names[at - 1];
                found->paths[at] = found->paths[at - 1];
            }
            found->names[at] = name;
            found->paths[at] = path;
        }
        free(entries[i]);
    }
    if (count >= 0) free(entries);
}

static void add_not_built(oj_arena *arena, modules *found) {
    char *rest = NULL;
    for (char *name = strtok_r(oj_copy_text(arena, OJ_NOT_BUILT), ", ", &rest);
         name && found->count < MOST_MODULES; name = strtok_r(NULL, ", ", &rest))
        found->names[found->count++] = name;
}

const char **oj_builtin_backends(oj_arena *arena) {
    modules *found = OJ_NEW(arena, modules, 1);
    find_modules(arena, oj_locate()->modules, 1, found);
    add_not_built(arena, found);
    return found->names;
}

static int position_of(const modules *found, const char *name) {
    for (int i = 0; i < found->count; i++)
        if (strcmp(found->names[i], name) == 0) return i;
    return -1;
}

static bool find_by_name(oj_arena *arena, oj_backend_spec *spec, oj_error *error) {
    modules found = {0};
    find_modules(arena, oj_locate()->modules, 1, &found);
    add_not_built(arena, &found);
    if (position_of(&found, spec->name) < 0) find_modules(arena, oj_locate()->modules, 2, &found);
    int at = position_of(&found, spec->name);
    if (at >= 0) {
        spec->module = found.paths[at];
        return spec->module || oj_fail(error, "opjudge was built without the library that it needs");
    }
    const char *closest = oj_closest_word(spec->name, found.names);
    if (closest) return oj_fail(error, "there is no such backend; did you mean \"%s\"?", closest);
    return oj_fail(error, "there is no such backend; see `opjudge list backends`");
}

static bool names_a_file(const char *text) {
    return ends_with(text, ".so") || ends_with(text, ".py") || (strchr(text, '/') && is_file(text));
}

bool oj_backend_spec_parse(oj_arena *arena, const char *text, oj_backend_spec *spec, oj_error *error) {
    char *name = oj_copy_text(arena, text), *slash = names_a_file(name) ? NULL : strrchr(name, '/');
    if (slash) *slash = '\0';
    *spec = (oj_backend_spec){
        .name = name, .variant = slash ? slash + 1 : NULL, .mode = OJ_NEW(arena, oj_kept_mode, 1)};
    const oj_locations *places = oj_locate();
    bool file = names_a_file(name);
    if (file ? !is_file(name) : strchr(name, '/') || !*name || *name == '.') {
        spec->name = text;
        return oj_fail(error, "there is no such file");
    }
    if (file ? ends_with(name, ".py") : strchr(name, ':') != NULL) {
        spec->argv[0] = oj_python();
        spec->argv[1] = oj_format(arena, "%s/python/worker.py", places->data);
        spec->argv[2] = places->library;
        spec->argv[3] = name;
        return true;
    }
    if (file) spec->module = strchr(name, '/') ? name : oj_format(arena, "./%s", name);
    if (!file && !find_by_name(arena, spec, error)) return false;
    spec->argv[0] = places->program;
    spec->argv[1] = "worker";
    spec->argv[2] = spec->module;
    return true;
}
