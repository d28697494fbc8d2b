#include "harness/worker/locate.h"

#include "base/arena.h"
#include "config.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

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

static void find_locations(void) {
    char program[PATH_MAX], source[PATH_MAX];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): this is how the kernel passes the name. */
    if (!realpath("/proc/self/exe", program) && !realpath((const char *)getauxval(AT_EXECFN), program))
        snprintf(program, sizeof program, "./opjudge");
    locations.program = oj_copy_text(&paths, program);

    char *folder = oj_copy_text(&paths, program);
    *strrchr(folder, '/') = '\0';
    bool uninstalled = read_source_path(folder, source);
    locations.modules = uninstalled ? folder : resolve(folder, OJ_BIN_TO_LIB "/opjudge");
    locations.library = resolve(folder, uninstalled ? OJ_BUILT_LIBRARY : OJ_BIN_TO_LIB "/" OJ_LIBRARY_NAME);
    locations.data = resolve(folder, uninstalled ? source : OJ_BIN_TO_DATA);
}

const oj_locations *oj_locate(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_locations);
    return &locations;
}
