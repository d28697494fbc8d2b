/* From what a user calls a backend to the command that starts its worker. */
#ifndef OJ_HARNESS_WORKER_CATALOG_H
#define OJ_HARNESS_WORKER_CATALOG_H

#include "base/arena.h"

#include <fenv.h>
#include <opjudge/backend.h>

typedef struct oj_kept_mode {
    bool is_known;
    fenv_t mode;
} oj_kept_mode;

typedef struct oj_backend_spec {
    const char *name;    /* as the user gave it, without the variant: a name or a path */
    const char *variant; /* null for all; it may be "default" */
    const char *module;  /* the shared module, or null for a backend that lives in Python */
    const char *argv[6]; /* a Python backend's leaves room for one more word */
    oj_kept_mode *mode;  /* in this process: the floating-point mode that the backend starts in */

    /* Only libopjudge's callers set these. */
    const oj_backend *table;    /* in place of a module, in this process */
    const char *const *command; /* in place of `argv` */
    const char *modules;        /* in place of opjudge's own folder */
    int device;                 /* the first worker's */
    bool is_guest;              /* the process is another's, so it must not adopt forked workers */
} oj_backend_spec;

/* Reads "NAME", "FRAMEWORK:DEVICE" or a path, each with an optional "/VARIANT". `spec->name` is set
 * even on failure. */
bool oj_backend_spec_parse(oj_arena *arena, const char *text, oj_backend_spec *spec, oj_error *error);

/* The names of the backends that run by default, ending with null: the modules one folder under
 * opjudge's own, and those that were not built. Modules a folder deeper run only by name. */
const char **oj_builtin_backends(oj_arena *arena);

#endif
