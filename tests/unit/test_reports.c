#include "base/random.h"
#include "reports/escape.h"
#include "reports/pairs.h"
#include "reports/report.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    oj_destination destination;
    const char *text, *escaped;
} escapes[] = {
    {OJ_FOR_TERMINAL, "a\033[2J\r\nb", "a\\x1b[2J\\x0d\\x0ab"},
    {OJ_FOR_TERMINAL, "\302\233 \342\200\256 \303\251", "\\u009b \\u202e \303\251"},
    {OJ_FOR_TERMINAL, "\377 \300\257 \355\240\200 \342\202", "\\xff \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82"},
    {OJ_FOR_TERMINAL_LINES, "a\n\tb\a", "a\n\tb\\x07"},
    {OJ_FOR_XML, "<a b=\"&\">]]>\001\357\277\277", "&#60;a b=&#34;&#38;&#34;&#62;]]&#62;\\x01\\uffff"},
    {OJ_FOR_JSON, "</script>\"\\\n\001\377", "\\u003c/script>\\\"\\\\\\n\\u0001\\\\xff"},
};

START_TEST(any_bytes_stay_text) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    oj_put_escaped(out, escapes[_i].text, escapes[_i].destination);
    fclose(out);
    ck_assert_str_eq(text, escapes[_i].escaped);
    free(text);
}
END_TEST

START_TEST(an_id_splits_at_its_own_commas_only) {
    oj_arena arena = {0};
    oj_result result = {.id = "a[b][k=[1,2],x.fill={\"c\":[3,4]},N=5]@d[e=f]", .case_name = "a[b]"};
    const oj_pair *pairs = oj_id_pairs(&result, &arena);
    ck_assert_str_eq(oj_pair_value(pairs, "k"), "[1,2]");
    ck_assert_str_eq(oj_pair_value(pairs, "x.fill"), "{\"c\":[3,4]}");
    ck_assert_str_eq(oj_pair_value(pairs, "N"), "5");
    ck_assert_ptr_null(pairs[3].key);
    oj_arena_free(&arena);
}
END_TEST

START_TEST(a_repeated_key_keeps_each_value_once) {
    oj_arena arena = {0};
    const oj_pair *pairs = oj_line_pairs("a=10\nb=x=y\n\na=1\na=10\n", &arena);
    ck_assert_str_eq(oj_pair_value(pairs, "a"), "10 | 1");
    ck_assert_str_eq(oj_pair_value(pairs, "b"), "x=y");
    ck_assert_ptr_null(pairs[2].key);
    oj_arena_free(&arena);
}
END_TEST

START_TEST(every_double_survives_a_report) {
    enum { COUNT = 2000 };
    static const double edges[] = {0, -0.0, INFINITY, -INFINITY, 0x1p53, 0x1p63, 1e16 + 2, 0x1p-1074, 0.1};
    oj_report written = {.seed = UINT64_MAX, .result_count = COUNT}, read = {0};
    written.results = OJ_NEW(&written.arena, oj_result, COUNT);
    for (int i = 0; i < COUNT; i++) {
        uint64_t bits = oj_random(0, (uint64_t)i);
        memcpy(&written.results[i].bound_share, i < OJ_LENGTH(edges) ? (const void *)&edges[i] : &bits,
               sizeof bits);
    }
    char path[] = "/tmp/opjudge-test-XXXXXX";
    close(mkstemp(path));
    oj_error error = {""};
    bool done = oj_write_json(&written, path, &error) && oj_read_json(&read, path, &error);
    unlink(path);
    ck_assert_msg(done, "%s", error.text);
    ck_assert(read.seed == UINT64_MAX && read.result_count == COUNT);
    for (int i = 0; i < COUNT; i++) {
        double before = written.results[i].bound_share, after = read.results[i].bound_share;
        ck_assert_msg(isnan(before) ? isnan(after) : before == after && signbit(before) == signbit(after),
                      "%a came back as %a", before, after);
    }
    oj_arena_free(&written.arena);
    oj_arena_free(&read.arena);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_bytes_stay_text, 0, OJ_LENGTH(escapes));
    tcase_add_test(tests, an_id_splits_at_its_own_commas_only);
    tcase_add_test(tests, a_repeated_key_keeps_each_value_once);
    tcase_add_test(tests, every_double_survives_a_report);
}
