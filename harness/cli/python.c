#include "harness/cli/python.h"

#include "base/locate.h"
#include "harness/worker/catalog.h"

#include <errno.h>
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
