#include "judge/verdict.h"

const char *const oj_verdict_names[] = {"pass", "imprecise", "mismatch", "fault", "unsupported", NULL};
const char *const oj_fault_names[] = {
    "none",          "crash",     "timeout",        "device_error",     "error",
    "out_of_bounds", "unwritten", "input_modified", "nondeterministic", NULL};
const char *const oj_probe_names[] = {"none",  "grads",   "layout", "align",  "repeat",
                                      "exact", "adjoint", "stream", "values", NULL};
const char *const oj_guard_names[] = {"process", "fences",        "canaries", "poison",
                                      "inputs",  "device_errors", NULL};
const char *const oj_rule_names[] = {"none", "radius", "element", "spread", "bias", "cut", NULL};
const char *const oj_phase_names[] = {"forward", "backward", NULL};
const char *const oj_arithmetic_names[] = {"tf32",
                                           "truncates",
                                           "half_accumulator",
                                           "transform",
                                           "rounds_stages",
                                           "absolute_activations",
                                           "approximate_functions",
                                           "fp8_accumulator",
                                           "fp8_accumulator_128",
                                           "half_partial_sums",
                                           NULL};

int oj_name_position(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0) return i;
    return -1;
}
