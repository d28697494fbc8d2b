#include "reports/fields.h"

/* clang-format off */

/* Each table defines RECORD as its struct. */
#define FIELD(key, kind, member, ...) {key, OJ_FIELD_##kind, offsetof(RECORD, member), __VA_ARGS__}
#define SAME(kind, member, ...) FIELD(#member, kind, member, __VA_ARGS__)
#define TYPE(...) {sizeof(RECORD), (const oj_field[]){__VA_ARGS__, {0}}}
#define REQUIRED .required = true
#define OPTIONAL .required = false

#define RECORD oj_element
static const oj_record_type element = TYPE(
    SAME(INDEX, index, REQUIRED),
    SAME(DOUBLE, value, REQUIRED),
    SAME(DOUBLE, expected, REQUIRED),
    SAME(DOUBLE, low, REQUIRED),
    SAME(DOUBLE, high, REQUIRED),
    SAME(DOUBLE, share, REQUIRED));
#undef RECORD

#define RECORD oj_heat_map
static const oj_record_type heat_map = TYPE(SAME(CELLS, cells, REQUIRED));
#undef RECORD

#define RECORD oj_finding
static const oj_record_type finding;
static const oj_record_type finding = TYPE(
    SAME(NAME, verdict, REQUIRED, .names = oj_verdict_names),
    SAME(NAME, fault, .names = oj_fault_names),
    SAME(NAME, rule, .names = oj_rule_names),
    SAME(NAME, phase, REQUIRED, .names = oj_phase_names),
    SAME(NAME, probe, REQUIRED, .names = oj_probe_names),
    SAME(TEXT, setup, OPTIONAL),
    SAME(TEXT, step, OPTIONAL),
    SAME(TEXT, op, OPTIONAL),
    SAME(TEXT, tensor, OPTIONAL),
    SAME(TEXT, message, OPTIONAL),
    SAME(INT64, count, OPTIONAL),
    SAME(INT64, total, OPTIONAL),
    SAME(INT64, not_finite, OPTIONAL),
    SAME(DOUBLE, error, OPTIONAL),
    SAME(POINTER, worst, .type = &element),
    SAME(TEXT, diagnosis, OPTIONAL),
    SAME(TEXT, signal, OPTIONAL),
    SAME(TEXT, address, OPTIONAL),
    SAME(TEXT, stack, OPTIONAL),
    SAME(TEXT, output, OPTIONAL),
    SAME(BOOL, not_reproduced, OPTIONAL),
    SAME(TEXT, surfaced_in, OPTIONAL),
    SAME(TEXT, known_reason, OPTIONAL),
    SAME(TEXT, beyond, OPTIONAL),
    SAME(CHAIN, again, .type = &finding),
    SAME(POINTER, heat_map, .type = &heat_map));
#undef RECORD

#define RECORD oj_difference
static const oj_record_type difference = TYPE(
    SAME(TEXT, other, REQUIRED),
    SAME(TEXT, tensor, REQUIRED),
    SAME(INT64, count, REQUIRED),
    SAME(DOUBLE, largest, REQUIRED),
    SAME(TEXT, conclusion, REQUIRED));
#undef RECORD

#define RECORD oj_omission
static const oj_record_type omission = TYPE(
    SAME(TEXT, what, REQUIRED),
    SAME(TEXT, reason, REQUIRED));
#undef RECORD

#define RECORD oj_timing
static const oj_record_type timing = TYPE(
    FIELD("forward_us", DOUBLE, microseconds[OJ_FORWARD], REQUIRED),
    FIELD("backward_us", DOUBLE, microseconds[OJ_BACKWARD], REQUIRED),
    FIELD("forward_bytes", DOUBLE, bytes[OJ_FORWARD], OPTIONAL),
    FIELD("backward_bytes", DOUBLE, bytes[OJ_BACKWARD], OPTIONAL),
    FIELD("forward_flops", DOUBLE, flops[OJ_FORWARD], OPTIONAL),
    FIELD("backward_flops", DOUBLE, flops[OJ_BACKWARD], OPTIONAL),
    FIELD("forward_ceiling_share", DOUBLE, ceiling_share[OJ_FORWARD], OPTIONAL),
    FIELD("backward_ceiling_share", DOUBLE, ceiling_share[OJ_BACKWARD], OPTIONAL));
#undef RECORD

#define RECORD oj_site
static const oj_record_type site = TYPE(
    SAME(TEXT, call, REQUIRED),
    SAME(TEXT, phase, REQUIRED),
    SAME(TEXT, module, OPTIONAL),
    SAME(TEXT, line, OPTIONAL),
    SAME(TEXT, library_line, OPTIONAL),
    SAME(INT64, step, REQUIRED),
    SAME(INT64, calls, REQUIRED));
#undef RECORD

#define RECORD oj_result
const oj_record_type oj_result_type = TYPE(
    SAME(TEXT, id, REQUIRED),
    FIELD("case", TEXT, case_name, REQUIRED),
    SAME(TEXT, op, REQUIRED),
    SAME(TEXT, backend, REQUIRED),
    SAME(TEXT, variant, OPTIONAL),
    SAME(NAME, verdict, REQUIRED, .names = oj_verdict_names),
    SAME(NAME, fault, .names = oj_fault_names),
    SAME(BOOL, known, OPTIONAL),
    SAME(TEXT, reason, OPTIONAL),
    SAME(DOUBLE, bound_share, REQUIRED),
    SAME(NAMES, arithmetic, REQUIRED, .names = oj_arithmetic_names),
    SAME(NAMES, guards, REQUIRED, .names = oj_guard_names),
    SAME(NAMES, probes, REQUIRED, .names = oj_probe_names),
    SAME(TEXT, engine, OPTIONAL),
    SAME(INT64, elements, OPTIONAL),
    SAME(INT64, at_jumps, OPTIONAL),
    SAME(INT64, unspecified, OPTIONAL),
    SAME(BOOL, backward, OPTIONAL),
    SAME(BOOL, unclaimed, OPTIONAL),
    SAME(TEXT, weak, OPTIONAL),
    SAME(BOOL, weak_on_purpose, OPTIONAL),
    SAME(DOUBLE, seconds, OPTIONAL),
    FIELD("forward_us", INLINE, timing, .type = &timing),
    SAME(POINTER, site, .type = &site),
    SAME(TEXT, command, OPTIONAL),
    SAME(TEXT, file, OPTIONAL),
    SAME(TEXT, needs, OPTIONAL),
    SAME(INT64, hits, OPTIONAL),
    SAME(BOOL, shrunk, OPTIONAL),
    SAME(CHAIN, findings, .type = &finding),
    SAME(CHAIN, differences, .type = &difference),
    SAME(CHAIN, skipped, .type = &omission),
    SAME(CHAIN, fallbacks, .type = &omission));
#undef RECORD

#define RECORD oj_backend_record
static const oj_record_type backend = TYPE(
    SAME(TEXT, name, REQUIRED),
    SAME(PAIRS, versions, REQUIRED),
    SAME(TEXT, not_run, OPTIONAL),
    SAME(BOOL, named, OPTIONAL),
    SAME(BOOL, one_variant, OPTIONAL));
#undef RECORD

#define RECORD oj_known_record
static const oj_record_type entry = TYPE(
    SAME(TEXT, id, REQUIRED),
    SAME(TEXT, reason, REQUIRED),
    SAME(TEXT, place, REQUIRED),
    SAME(INT, position, REQUIRED),
    SAME(BOOL, may_hold, OPTIONAL));
#undef RECORD

#define RECORD oj_lost_record
static const oj_record_type lost = TYPE(
    SAME(TEXT, id, REQUIRED),
    SAME(TEXT, reason, REQUIRED));
#undef RECORD

#define RECORD oj_request_record
static const oj_record_type request = TYPE(
    SAME(TEXT, message, REQUIRED),
    SAME(BOOL, judged, REQUIRED));
#undef RECORD

#define RECORD oj_search_record
static const oj_record_type search = TYPE(
    SAME(TEXT, op, REQUIRED),
    SAME(TEXT, backend, REQUIRED),
    SAME(INT64, checks, REQUIRED),
    SAME(INT64, declined, REQUIRED),
    SAME(INT64, failed, REQUIRED),
    SAME(INT64, passed_over, REQUIRED));
#undef RECORD

#define RECORD oj_report
const oj_record_type oj_report_type = TYPE(
    SAME(PAIRS, environment, REQUIRED),
    SAME(UINT64, seed, REQUIRED),
    SAME(NAMES, probes, REQUIRED, .names = oj_probe_names),
    SAME(BOOL, strict, REQUIRED),
    SAME(TEXT, filter, OPTIONAL),
    SAME(BOOL, part_of_suite, OPTIONAL),
    SAME(BOOL, partial, OPTIONAL),
    SAME(TEXT, error, OPTIONAL),
    SAME(INT, shard, OPTIONAL),
    SAME(INT, shard_count, OPTIONAL),
    SAME(UINT64, fingerprint, REQUIRED),
    SAME(UINT64, digest, OPTIONAL),
    SAME(INT64, forbidden, REQUIRED),
    SAME(INT64, large_cases, REQUIRED),
    SAME(DOUBLE, seconds, REQUIRED),
    SAME(ARRAY, backends, REQUIRED, .type = &backend),
    SAME(ARRAY, stale, REQUIRED, .type = &entry),
    FIELD("known_entries", ARRAY, entries, .type = &entry),
    SAME(ARRAY, lost, .type = &lost),
    SAME(ARRAY, asked, .type = &request),
    SAME(ARRAY, searched, .type = &search),
    FIELD("checks", ARRAY, results, REQUIRED, .type = &oj_result_type));
#undef RECORD
/* clang-format on */
