#include "base/locate.h"

#include "base/arena.h"
#include "config.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static oj_locations locations;
static oj_arena paths;

static const char *resolve(const char *folder, const char *relative) {
    char real[PATH_MAX];
    const char *joined = oj_format(&paths, "%s/%s", folder, relative);
    return realpath(joined, real) ? oj_copy_text(&paths, real) : joined;
}

/* Only a build folder has this file. Its one line leads from there to the source tree. */
static bool read_source_path(const char *folder, char path[PATH_MAX]) {
    FILE *file = fopen(resolve(folder, "opjudge-uninstalled.txt"), "re");
    if (!file) return false;
    bool found = fgets(path, PATH_MAX, file) != NULL;
    fclose(file);
    if (found) path[strcspn(path, "\n")] = '\0';
    return found;
}

static const char *folder_of(const char *path) {
    return resolve(oj_format(&paths, "%.*s", (int)(strrchr(path, '/') - path), path), ".");
}

static const char *program_beside_library(void) {
    char library[PATH_MAX] = "./", source[PATH_MAX];
    Dl_info module;
    if (dladdr(&locations, &module) && realpath(module.dli_fname, library))
        locations.library = oj_copy_text(&paths, library);
    const char *build = resolve(folder_of(library), OJ_LIBRARY_TO_BUILD);
    return resolve(read_source_path(build, source) ? build : resolve(folder_of(library), OJ_LIB_TO_BIN),
                   "opjudge");
}

void oj_set_program_path(const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real)) locations.program = oj_copy_text(&paths, real);
}

static void find_locations(void) {
    char source[PATH_MAX];
    if (!locations.program) locations.program = program_beside_library();
    const char *folder = folder_of(locations.program);
    bool uninstalled = read_source_path(folder, source);
    locations.modules = uninstalled ? folder : resolve(folder, OJ_BIN_TO_LIB "/opjudge");
    if (!locations.library)
        locations.library =
            resolve(folder, uninstalled ? OJ_BUILT_LIBRARY : OJ_BIN_TO_LIB "/" OJ_LIBRARY_NAME);
    locations.data = resolve(folder, uninstalled ? source : OJ_BIN_TO_DATA);
}

const oj_locations *oj_locate(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_locations);
    return &locations;
}

const char *oj_python(void) {
    const char *python = getenv("OPJUDGE_PYTHON");
    return python && *python ? python : "python3";
}
