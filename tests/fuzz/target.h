/* libFuzzer's entry point, and a check that it reports as a finding. */
#ifndef OJ_TESTS_FUZZ_TARGET_H
#define OJ_TESTS_FUZZ_TARGET_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static inline void require(bool holds, const char *what, const char *detail) {
    if (holds) return;
    fprintf(stderr, "expected: %s\n%s\n", what, detail);
    abort();
}

#endif
