/* Where opjudge's own files are: beside the program in a build folder, or under its prefix. */
#ifndef OJ_BASE_LOCATE_H
#define OJ_BASE_LOCATE_H

/* Under `modules`, in engine/. It is no backend. */
#define OJ_ENGINE_MODULE "engine.so"

typedef struct oj_locations {
    const char *program;
    const char *modules; /* has a folder of backend modules for each kind of device */
    const char *library; /* libopjudge */
    const char *data;    /* has cases/, known/ and python/ */
} oj_locations;

/* Absolute paths, found once: from the program's path, if it has been set, or else from libopjudge's. */
const oj_locations *oj_locate(void);
void oj_set_program_path(const char *path);

/* The interpreter for all that opjudge does in Python. */
const char *oj_python(void);

#endif
