/* The tensor files of a suite: .npy, .safetensors, .npz and .pt, told apart by their contents. */
#ifndef OJ_HARNESS_CASE_TENSOR_FILE_H
#define OJ_HARNESS_CASE_TENSOR_FILE_H

#include "harness/case/archive.h"

/* Starts as {0}. */
typedef struct oj_tensor_files {
    struct oj_mapped_file *mapped;
    oj_archive_reader archives;
} oj_tensor_files;

/* With a null key, the file's only tensor. The array lasts until the files are closed, which is to be
 * before the arena is freed. A large one that needs no conversion costs no memory until it is used. */
bool oj_tensor_file_read(oj_tensor_files *files, const char *path, const char *key, oj_arena *arena,
                         oj_array *array, oj_error *error);

void oj_tensor_files_close(oj_tensor_files *files);

#endif
