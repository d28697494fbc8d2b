#include "harness/cli/cli.h"
#include "harness/worker/server.h"

#include <unistd.h>

static int serve(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    (void)arena;
    (void)options;
    (void)error;
    /* A backend's exit handlers and a leak checker have nothing to tell anyone. */
    _exit(oj_serve(NULL, arguments.count ? arguments.items[0] : ""));
}

/* Hidden: the supervisor starts it. */
const oj_command oj_command_worker = {
    .name = "worker", .arguments = "MODULE", .description = "", .run = serve};
