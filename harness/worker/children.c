#include "harness/worker/children.h"

#include <glob.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MOST_AT_ONCE = 256 };

typedef struct children {
    pid_t pids[MOST_AT_ONCE];
    int count;
} children;

static children spared;
static bool adopting;

static bool is_spared(pid_t pid) {
    for (int i = 0; i < spared.count; i++)
        if (spared.pids[i] == pid) return true;
    return false;
}

static children find_children(void) {
    children found = {0};
    glob_t threads;
    if (glob("/proc/self/task/*/children", GLOB_NOSORT, NULL, &threads) != 0) return found;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        for (char word[16]; file && found.count < MOST_AT_ONCE && fscanf(file, "%15s", word) == 1;) {
            pid_t pid = (pid_t)strtol(word, NULL, 10);
            if (pid > 1 && !is_spared(pid)) found.pids[found.count++] = pid;
        }
        if (file) fclose(file);
    }
    globfree(&threads);
    return found;
}

void oj_adopt_orphans(void) {
    if (adopting) return;
    spared = find_children();
    adopting = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

/* Each round inherits the children of those that it ends. */
void oj_end_descendants(void) {
    for (bool any = adopting; any;) {
        children found = find_children();
        any = false;
        for (int i = 0; i < found.count; i++)
            any |= kill(found.pids[i], SIGKILL) == 0 && waitpid(found.pids[i], NULL, __WALL) > 0;
    }
}
