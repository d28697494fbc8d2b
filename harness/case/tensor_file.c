#include "harness/case/tensor_file.h"

#include "harness/case/npy.h"
#include "harness/case/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SMALL_FILE = 64 << 10 }; /* is copied, since a process has only so many mappings */

typedef struct oj_mapped_file {
    struct oj_mapped_file *next;
    const char *path;
    unsigned char *bytes;
    size_t size;
    oj_safetensors safetensors; /* with a header once it has been opened as one */
} mapped_file;

static bool map_file(mapped_file *file, oj_error *error) {
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return oj_fail(error, "cannot open it: %s", strerror(errno));
    struct stat status;
    bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode),
         has_bytes = is_file && status.st_size > 0;
    void *mapping =
        has_bytes ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    int number = errno;
    close(descriptor);
    if (!has_bytes)
        return oj_fail(error, "it is %s, expected a tensor file", is_file ? "empty" : "not a regular file");
    if (mapping == MAP_FAILED) return oj_fail(error, "cannot read it: %s", strerror(number));
    file->bytes = mapping;
    file->size = (size_t)status.st_size;
    return true;
}

static void close_newest(oj_tensor_files *files) {
    mapped_file *file = files->mapped;
    files->mapped = file->next;
    oj_json_free(&file->safetensors.header);
    if (file->bytes) munmap(file->bytes, file->size);
}

static bool is_safetensors(const mapped_file *file) {
    const char *extension = strrchr(file->path, '.');
    return oj_looks_like_safetensors(file->bytes, file->size) ||
           (extension && strcmp(extension, ".safetensors") == 0);
}

static bool read_newest(oj_tensor_files *files, const char *key, oj_arena *arena, oj_array *array,
                        oj_error *error) {
    mapped_file *file = files->mapped;
    if (!map_file(file, error)) return false;
    if (is_safetensors(file))
        return oj_safetensors_open(&file->safetensors, file->bytes, file->size, error) &&
               oj_safetensors_read(&file->safetensors, key, arena, array, error);
    if (oj_looks_like_archive(file->bytes, file->size))
        return oj_archive_read(&files->archives, file->path, key, arena, array, error);
    return oj_npy_parse(file->bytes, file->size, arena, array, error) &&
           (!key || oj_fail(error, "it holds one array without a name, so it takes no \"key\""));
}

bool oj_tensor_file_read(oj_tensor_files *files, const char *path, const char *key, oj_arena *arena,
                         oj_array *array, oj_error *error) {
    for (mapped_file *file = files->mapped; file; file = file->next)
        if (file->safetensors.header.root && strcmp(file->path, path) == 0)
            return oj_safetensors_read(&file->safetensors, key, arena, array, error) ||
                   oj_fail_in(error, "%s", path);
    mapped_file *file = OJ_NEW(arena, mapped_file, 1);
    *file = (mapped_file){files->mapped, oj_copy_text(arena, path)};
    files->mapped = file;
    bool ok = read_newest(files, key, arena, array, error);
    bool is_within = ok && (uintptr_t)array->data - (uintptr_t)file->bytes <= file->size;
    if (file->size > SMALL_FILE && (is_within || file->safetensors.header.root) && ok) return true;
    if (is_within)
        array->data = memcpy(oj_alloc_uninitialized(arena, oj_bytes(&array->desc)), array->data,
                             oj_bytes(&array->desc));
    close_newest(files);
    return ok || oj_fail_in(error, "%s", path);
}

void oj_tensor_files_close(oj_tensor_files *files) {
    while (files->mapped) close_newest(files);
    oj_archive_reader_stop(&files->archives);
}
