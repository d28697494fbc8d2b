/* libopjudge: turns the calling process into a worker. It is for backends that live in an
 * interpreter, as the Python ones do. A shared module needs none of this. */
#ifndef OPJUDGE_WORKER_H
#define OPJUDGE_WORKER_H

#include <opjudge/backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Serves the opjudge process that started this one until that hangs up. Returns an exit status. */
OJ_EXPORT int oj_worker_serve(const oj_backend *backend);

/* Tells that process why the backend cannot start, in place of serving. Returns an exit status. */
OJ_EXPORT int oj_worker_refuse(const char *reason);

/* Reads the symbols of the loaded modules now, not at a crash. For a process that forks its workers. */
OJ_EXPORT void oj_worker_read_symbols(void);

#ifdef __cplusplus
}
#endif
#endif
