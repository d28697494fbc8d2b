/* The one way to fail: return false, with a message that says where, what was found and what would do. */
#ifndef OJ_BASE_ERROR_H
#define OJ_BASE_ERROR_H

#include <stdbool.h>

#define OJ_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define OJ_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct oj_error {
    char text[1024];
} oj_error;

OJ_PRINTF(2, 3) void oj_error_set(oj_error *error, const char *format, ...);

/* Puts "PREFIX: " in front of the message. */
OJ_PRINTF(2, 3) void oj_error_prefix(oj_error *error, const char *format, ...);

/* The same, as expressions that are visibly false: `return oj_fail(error, ...)`. */
#define oj_fail(...) (oj_error_set(__VA_ARGS__), false)
#define oj_fail_in(...) (oj_error_prefix(__VA_ARGS__), false)

#endif
