/* .npz and .pt files, which python/archive.py reads with Python's zip library and with PyTorch. One
 * interpreter serves all the files of a suite, since PyTorch takes seconds to import. */
#ifndef OJ_HARNESS_CASE_ARCHIVE_H
#define OJ_HARNESS_CASE_ARCHIVE_H

#include "base/array.h"

#include <sys/types.h>

/* Starts as {0}. */
typedef struct oj_archive_reader {
    pid_t pid;
    int socket;
} oj_archive_reader;

/* A zip archive, or the pickle that PyTorch wrote before it used those. */
bool oj_looks_like_archive(const unsigned char *bytes, size_t size);

/* With a null key, the only tensor. */
bool oj_archive_read(oj_archive_reader *reader, const char *path, const char *key, oj_arena *arena,
                     oj_array *array, oj_error *error);

void oj_archive_reader_stop(oj_archive_reader *reader);

#endif
