/* Under --in-process a kernel's exit(0) would end the run as a success. The program's own definitions
 * come before the C library's for every module that it loads, so they can make that a fault. */
#include "harness/cli/cli.h"
#include "harness/worker/local.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int honest_status(int status) {
    if (!oj_local_catch_exit(status)) return status;
    dprintf(STDERR_FILENO, "opjudge: fault: the backend ended the process with status %d\n", status);
    return OJ_EXIT_FINDING;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*) */
void _exit(int status) {
    for (status = honest_status(status);;) syscall(SYS_exit_group, status);
}

void _Exit(int status) {
    _exit(status);
}

void quick_exit(int status) {
    _exit(status);
}

void exit(int status) {
    status = honest_status(status);
    void (*real)(int);
    void *symbol = dlsym(RTLD_NEXT, "exit");
    memcpy(&real, &symbol, sizeof symbol);
    real(status);
    _exit(status);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*) */
