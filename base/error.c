#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void oj_error_set(oj_error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
}

void oj_error_prefix(oj_error *error, const char *format, ...) {
    oj_error cause = *error, prefix;
    va_list args;
    va_start(args, format);
    vsnprintf(prefix.text, sizeof prefix.text, format, args);
    va_end(args);
    oj_error_set(error, "%s: %s", prefix.text, cause.text);
}
