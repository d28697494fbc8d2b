#include "reports/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct target {
    char path[PATH_MAX], draft[PATH_MAX + 64];
    struct stat status;
    bool exists, is_stdout, in_place;
} target;

static bool fail(oj_error *error, const char *path, int number) {
    return oj_fail(error, "cannot write %s: %s", path ? path : "to standard output", strerror(number));
}

static bool same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A link to a file that does not exist yet stays a link. */
static void follow_link(const char *path, char *out) {
    char link[PATH_MAX / 2] = "";
    const char *slash = strrchr(path, '/');
    if (access(path, F_OK) == 0 || readlink(path, link, sizeof link - 1) < 0)
        snprintf(out, PATH_MAX, "%s", path);
    else
        snprintf(out, PATH_MAX, "%.*s%s", slash && *link != '/' ? (int)(slash - path) + 1 : 0, path, link);
}

/* Returns 0 or an errno value. */
static int find_target(const char *path, target *out) {
    *out = (target){0};
    out->exists = stat(path, &out->status) == 0;
    if (!out->exists && errno != ENOENT) return errno;
    if (out->exists && S_ISDIR(out->status.st_mode)) return EISDIR;
    struct stat console;
    out->is_stdout = out->exists && fstat(STDOUT_FILENO, &console) == 0 && same_inode(&console, &out->status);
    out->in_place = out->is_stdout || (out->exists && !S_ISREG(out->status.st_mode));
    if (out->exists && !out->is_stdout && access(path, W_OK) != 0) return errno;
    if (out->in_place || !realpath(path, out->path)) follow_link(path, out->path);
    return 0;
}

/* The draft lies in the target's folder, since a rename cannot cross file systems. Machines that
 * share the folder can have the same process id. */
static int open_draft(target *to) {
    const char *slash = strrchr(to->path, '/');
    int folder = slash ? (int)(slash - to->path) + 1 : 0, file = -1, attempt = 0;
    do {
        snprintf(to->draft, sizeof to->draft, "%.*s.opjudge-%d-%d", folder, to->path, (int)getpid(),
                 attempt++);
        file = open(to->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (file < 0 && errno == EEXIST);
    if (file >= 0 && to->exists) fchmod(file, to->status.st_mode & 0777);
    return file;
}

static int open_target(target *to) {
    if (!to->in_place) return open_draft(to);
    if (!to->is_stdout) return open(to->path, O_WRONLY | O_CLOEXEC);
    fflush(stdout);
    return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
}

bool oj_check_writable(const char *path, oj_error *error) {
    target to;
    int number = find_target(path, &to);
    if (!number && !to.in_place) {
        int file = open_draft(&to);
        if (file < 0) return fail(error, path, errno);
        if (write(file, "\n", 1) < 0) number = errno;
        close(file);
        unlink(to.draft);
    }
    return !number || fail(error, path, number);
}

static bool same_contents(const char *a, const char *b) {
    FILE *one = fopen(a, "re"), *other = fopen(b, "re");
    bool same = one && other;
    for (int c = 0; same && c != EOF;) same = (c = getc_unlocked(one)) == getc_unlocked(other);
    if (one) fclose(one);
    if (other) fclose(other);
    return same;
}

bool oj_write_file_under(const oj_replace_rule *rule, const char *path,
                         void (*put)(FILE *out, const void *contents), const void *contents,
                         oj_error *error) {
    target to = {.is_stdout = true, .in_place = true};
    int number = path ? find_target(path, &to) : 0;
    if (number) return fail(error, path, number);
    int file = open_target(&to);
    if (file < 0) return fail(error, path, errno);
    FILE *out = fdopen(file, "w");
    errno = EIO;
    if (out) put(out, contents);
    if (!out || fflush(out) != 0 || ferror(out) || (!to.in_place && fsync(file) != 0)) number = errno;
    if ((out ? fclose(out) : close(file)) != 0 && !number) number = errno;
    if (rule && to.exists && !to.in_place && !number && !same_contents(to.draft, to.path) &&
        !rule->allows(rule->context, path, error)) {
        unlink(to.draft);
        return false;
    }
    if (!to.in_place && !number && rename(to.draft, to.path) != 0) number = errno;
    if (!to.in_place && number) unlink(to.draft);
    return !number || fail(error, path, number);
}

bool oj_write_file(const char *path, void (*put)(FILE *out, const void *contents), const void *contents,
                   oj_error *error) {
    return oj_write_file_under(NULL, path, put, contents, error);
}

/* Returns the path's last part, or null. */
static const char *find_folder(const char *path, struct stat *status) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    return stat(folder, status) == 0 ? name : NULL;
}

bool oj_same_file(const char *a, const char *b) {
    struct stat one, other;
    if (stat(a, &one) == 0) return S_ISREG(one.st_mode) && stat(b, &other) == 0 && same_inode(&one, &other);
    char paths[2][PATH_MAX];
    follow_link(a, paths[0]);
    follow_link(b, paths[1]);
    const char *name = find_folder(paths[0], &one), *other_name = find_folder(paths[1], &other);
    return name && other_name && strcmp(name, other_name) == 0 && same_inode(&one, &other);
}
