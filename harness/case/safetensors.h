/* .safetensors files: the length of a header, the header in JSON, and the tensors' bytes. */
#ifndef OJ_HARNESS_CASE_SAFETENSORS_H
#define OJ_HARNESS_CASE_SAFETENSORS_H

#include "base/array.h"
#include "base/json.h"

typedef struct oj_safetensors {
    oj_json header;
    const unsigned char *data;
    size_t size;
} oj_safetensors;

/* The format has no magic number, but no other one starts as it does. */
bool oj_looks_like_safetensors(const unsigned char *bytes, size_t size);

/* The bytes must outlast the file, whose header is to be freed. A failure leaves nothing to free. */
bool oj_safetensors_open(oj_safetensors *file, const void *bytes, size_t size, oj_error *error);

/* With a null key, the only tensor. The array lies in the arena or within the file's bytes. */
bool oj_safetensors_read(oj_safetensors *file, const char *key, oj_arena *arena, oj_array *array,
                         oj_error *error);

#endif
