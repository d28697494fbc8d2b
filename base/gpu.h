/* The GPU on which the CUDA engine works, and its memory. The engine is a module that is loaded when it is
 * first needed, so the program links no CUDA.
 *
 * Work is queued in order between oj_gpu_enter and oj_gpu_leave. After a failure, such as a lack of memory,
 * all further work does nothing and a download gives zeros. So only oj_gpu_leave has to be asked. */
#ifndef OJ_BASE_GPU_H
#define OJ_BASE_GPU_H

#include "base/array.h"
#include "base/error.h"

/* What OPJUDGE_ENGINE asks for. Unless it is set, each call gets the engine that suits it. */
typedef enum oj_engine_choice { OJ_ANY_ENGINE, OJ_NO_ENGINE, OJ_BLAS_ENGINE, OJ_GPU_ENGINE } oj_engine_choice;

/* Fails on a value that names no engine. */
bool oj_choose_engine(oj_engine_choice *choice, oj_error *error);

/* Loads the module. It fails where there is no GPU, and starts no context. */
bool oj_gpu_open(oj_error *error);

/* A function of the open module, by its declaration: OJ_ENGINE(oj_engine_clear)(memory, bytes). */
#define OJ_ENGINE(function) ((__typeof__(function) *)oj_engine_symbol(#function))
void *oj_engine_symbol(const char *name);

/* Takes the GPU that holds `resident`, or with null the thread's current one. Other threads wait. The two may
 * be nested. Work that others have queued on that memory must have ended. */
bool oj_gpu_enter(const void *resident, oj_error *error);

/* Waits for all work, and says whether any has failed since the outermost oj_gpu_enter. */
bool oj_gpu_leave(oj_error *error);

/* Memory on the GPU or on the host, which is the arena's, and may outlast oj_gpu_leave. */
void *oj_room_on(bool on_gpu, oj_arena *arena, size_t bytes); /* not initialized */
void *oj_zeros_on(bool on_gpu, oj_arena *arena, size_t bytes);
void *oj_copy_on(bool on_gpu, oj_arena *arena, const void *data, size_t bytes); /* from the other side */

/* Replaces the array by a copy on the GPU or on the host, unless it lies there. It enters and leaves itself.
 */
bool oj_array_move(oj_array *array, bool to_gpu, oj_arena *arena, oj_error *error);

/* ---- In the module ---- */

#define OJ_ENGINE_EXPORT __attribute__((visibility("default")))

OJ_ENGINE_EXPORT bool oj_engine_open(const char *version, oj_error *error);
OJ_ENGINE_EXPORT bool oj_engine_enter(const void *resident, oj_error *error);
OJ_ENGINE_EXPORT bool oj_engine_leave(oj_error *error);
OJ_ENGINE_EXPORT bool oj_engine_has_failed(void);

/* Never null. Memory may be released at any time, and on any thread. */
OJ_ENGINE_EXPORT void *oj_engine_allocate(size_t bytes);
OJ_ENGINE_EXPORT void oj_engine_release(void *memory);

OJ_ENGINE_EXPORT void oj_engine_clear(void *memory, size_t bytes);
OJ_ENGINE_EXPORT void oj_engine_upload(void *to, const void *from, size_t bytes);
OJ_ENGINE_EXPORT void oj_engine_download(void *to, const void *from, size_t bytes); /* waits */

#endif
