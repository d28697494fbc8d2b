/* Where opjudge's own files are: beside the program in a build folder, or under its prefix. */
#ifndef OJ_HARNESS_WORKER_LOCATE_H
#define OJ_HARNESS_WORKER_LOCATE_H

typedef struct oj_locations {
    const char *program;
    const char *modules; /* has a folder of backend modules for each kind of device */
    const char *library; /* libopjudge */
    const char *data;    /* has cases/, known/ and python/ */
} oj_locations;

/* Absolute paths, found once. */
const oj_locations *oj_locate(void);

#endif
