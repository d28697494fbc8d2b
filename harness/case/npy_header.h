/* The header of a .npy file: a magic string, a version, and a Python dictionary. */
#ifndef OJ_HARNESS_CASE_NPY_HEADER_H
#define OJ_HARNESS_CASE_NPY_HEADER_H

#include "base/array.h"

#define OJ_NPY_MAGIC "\x93NUMPY"
#define OJ_HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* ml_dtypes saves most of its 8-bit formats without their name. They are read as a dtype that no file has. */
#define OJ_UNNAMED_BYTES OJ_U4X2

typedef struct oj_npy_header {
    oj_desc desc;  /* as opjudge will hold it */
    char kind;     /* NumPy's: f, i, u, b, or V for a type that it lacks */
    size_t width;  /* of an element in the file, in bytes */
    size_t offset; /* of the first element */
    bool is_big_endian, is_fortran;
} oj_npy_header;

bool oj_npy_read_header(const unsigned char *bytes, size_t size, oj_npy_header *header, oj_error *error);

/* From NumPy's name for it, such as "<f4". */
bool oj_npy_set_type(oj_npy_header *header, const char *descr, oj_error *error);

/* Whether that is just the bytes of data that the header calls for. */
bool oj_npy_check_size(const oj_npy_header *header, size_t size, oj_error *error);

#endif
