#include "base/dtype.h"
#include "base/json.h"
#include "base/random.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static oj_error error;

static bool parse(oj_json *json, const char *text, size_t size) {
    return oj_json_parse(json, "t.json", text, size, NULL, &error);
}

static const char *const mended[][2] = {
    {"\xef\xbb\xbf[1]", "[1]"},
    {"[1, // two\r\n 3 /* ] */, # four\r5]", "[1,3,5]"},
    {"{\"a\": [1,], \"b\": {},}", "{\"a\":[1],\"b\":{}}"},
    {"[\"// no /* comment */ ,]\"]", "[\"// no /* comment */ ,]\"]"},
    {"[True, FALSE, null]", "[true,false,null]"},
    {"[1., .5, -.25, +3, 1.e2, 2E+001]", "[1,0.5,-0.25,3,100,20]"},
    {"[0.5000000000000000000000000000000000000000000000000000000000000000000001]", "[0.5]"},
    {"[100000000000000000000]", "[1e+20]"},
    {"[\"\\ud83d\\ude00\"]", "[\"\xf0\x9f\x98\x80\"]"},
};

START_TEST(what_has_one_meaning_is_mended) {
    oj_json json;
    ck_assert_msg(parse(&json, mended[_i][0], strlen(mended[_i][0])), "%s", error.text);
    char *plain = cJSON_PrintUnformatted(json.root);
    ck_assert_str_eq(plain, mended[_i][1]);
    free(plain);
    oj_json_free(&json);
}
END_TEST

static const char *const refused[][2] = {
    {" \n", "t.json:2:1: the file is empty"},
    {"[2 3]", "t.json:1:4: found '3', expected ',' or ']'"},
    {"[2/**/3]", "t.json:1:7: found '3'"},
    {"[1,,2]", "t.json:1:4: found ','"},
    {"[,]", "t.json:1:2: found ','"},
    {"[1}", "t.json:1:3: found '}'"},
    {"{\"a\" 1}", "t.json:1:6: found '1', expected ':'"},
    {"{a: 1}", "t.json:1:2: found 'a', expected a key in double quotes"},
    {"{'a': 1}", "t.json:1:2: found a single quote"},
    {"[\xe2\x80\x9c"
     "a\"]",
     "t.json:1:2: found a curly quote"},
    {"[1,\xc2\xa0"
     "2]",
     "t.json:1:4: found the character U+00A0"},
    {"{}\r\n{}", "t.json:2:1: found '{', expected the end of the file"},
    {"[\r[1],\r[2", "t.json:3:1: the file ends before the ']'"},
    {"[1 /* ]", "t.json:1:4: this comment is not closed"},
    {"[\"a\n\"]", "t.json:1:2: this string is not closed"},
    {"[\"\xc3\xa9\xe9\"]", "t.json:1:4: the byte 0xe9 is not valid text"},
    {"[\"\xc0\x80\"]", "t.json:1:3: the byte 0xc0"},
    {"[\"\xed\xa0\x80\"]", "t.json:1:3: the byte 0xed"},
    {"[\"a\\u0000b\"]", "t.json:1:4: a string cannot hold \\u0000"},
    {"[\"\\ud83d\"]", "t.json:1:3: \\ud83d is half of a surrogate pair"},
    {"[\"C:\\data\"]", "t.json:1:5: this backslash starts no escape"},
    {"{\"n\": 1,\n \"N\": 2,\n \"\\u006e\": 3}", "t.json:3:2: the key \"n\" is repeated (first on line 1)"},
    {"[9007199254740993]", "t.json:1:2: a double cannot hold the integer 9007199254740993"},
    {"[-1e999]", "t.json:1:2: -1e999 is beyond the range of a double"},
    {"[010]", "t.json:1:2: 010 starts with 0"},
    {"[0x10]", "t.json:1:2: found '0x10'"},
    {"[1.2.3]", "t.json:1:2: found '1.2.3'"},
    {"[1e]", "t.json:1:2: found '1e'"},
    {"[-]", "t.json:1:2: found '-'"},
    {"[None]", "t.json:1:2: found 'None'"},
};

START_TEST(the_rest_is_refused_with_its_place) {
    oj_json json;
    ck_assert(!parse(&json, refused[_i][0], strlen(refused[_i][0])));
    ck_assert_msg(strstr(error.text, refused[_i][1]) == error.text, "%s", error.text);
}
END_TEST

START_TEST(bare_special_numbers_keep_their_sign) {
    const char text[] = "[NaN, -NaN, Infinity, -Infinity, -0.0, -inf]";
    const double expected[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, -INFINITY};
    oj_json json;
    ck_assert(parse(&json, text, strlen(text)));
    for (int i = 0; i < OJ_LENGTH(expected); i++)
        ck_assert_uint_eq(oj_double_bits(cJSON_GetArrayItem(json.root, i)->valuedouble),
                          oj_double_bits(expected[i]));
    oj_json_free(&json);
}
END_TEST

START_TEST(a_place_counts_characters_and_a_member_starts_at_its_key) {
    const char text[] = "{\"\xc3\xa9\xc3\xa9\": [1, 2], /* \n */ \"b\":\n 3}";
    oj_json json;
    ck_assert(parse(&json, text, strlen(text)));
    oj_place item = oj_json_place(&json, json.root->child->child->next);
    oj_place member = oj_json_place(&json, oj_json_member(json.root, "b"));
    ck_assert(item.line == 1 && item.column == 12 && member.line == 2 && member.column == 5);
    ck_assert_ptr_null(oj_json_member(json.root, "B"));
    oj_json_free(&json);
}
END_TEST

START_TEST(limits_are_met_exactly) {
    const char text[] = "{\"shape\": [1, 2], \"data\": [[1], [2]], \"b\": {\"data\": 3}}";
    const oj_json_limits enough = {sizeof text - 1, 11, "data", 3};
    oj_json_limits limits[] = {enough, enough, enough, enough};
    limits[1].bytes--, limits[2].nodes--, limits[3].bulk_values--;
    oj_json json;
    ck_assert_int_eq(oj_json_parse(&json, "t.json", text, sizeof text - 1, &limits[_i], &error), _i == 0);
    oj_json_free(&json);
}
END_TEST

START_TEST(any_double_survives_being_written) {
    int changed = 0;
    for (uint64_t i = 0; i < 20000; i++) {
        uint64_t word = oj_random(1, i);
        double value = i % 2 ? oj_bits_double(word) : (double)((int64_t)word >> i % 64), read = 0;
        oj_text text = {0};
        oj_json json;
        oj_json_add_number(&text, value);
        bool is_read = parse(&json, text.data, text.length) && oj_json_number(&json, json.root, &read);
        changed +=
            !is_read || signbit(read) != signbit(value) || (isnan(value) ? !isnan(read) : read != value);
        oj_json_free(&json);
        free(text.data);
    }
    ck_assert_int_eq(changed, 0);
}
END_TEST

/* Text that the scan passed and cJSON refused would give a message without a place. */
START_TEST(damaged_text_is_read_or_refused_with_a_place) {
    const char original[] =
        "{\"a\": [1, -2.5e3, true, null], \"b\\n\": {\"c\": \"\\u00e9\xc3\xa9\"}, \"d\": [[], {}]}";
    const char alphabet[] = "{}[],:\"\\/*#\n0123.eE-+tnu \xc3";
    int accepted = 0, unplaced = 0;
    for (uint64_t trial = 0; trial < 20000; trial++) {
        char text[sizeof original];
        memcpy(text, original, sizeof text);
        for (uint64_t k = 0; k <= trial % 3; k++)
            text[oj_random(trial, 2 * k) % (sizeof text - 1)] =
                alphabet[oj_random(trial, 2 * k + 1) % (sizeof alphabet - 1)];
        oj_json json;
        if (parse(&json, text, sizeof text - 1))
            accepted++;
        else
            unplaced += strncmp(error.text, "t.json:", 7) != 0 || error.text[7] == ' ';
        oj_json_free(&json);
    }
    ck_assert_int_eq(unplaced, 0);
    ck_assert(accepted > 500 && accepted < 10000);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, what_has_one_meaning_is_mended, 0, OJ_LENGTH(mended));
    tcase_add_loop_test(tests, the_rest_is_refused_with_its_place, 0, OJ_LENGTH(refused));
    tcase_add_test(tests, bare_special_numbers_keep_their_sign);
    tcase_add_test(tests, a_place_counts_characters_and_a_member_starts_at_its_key);
    tcase_add_loop_test(tests, limits_are_met_exactly, 0, 4);
    tcase_add_test(tests, any_double_survives_being_written);
    tcase_add_test(tests, damaged_text_is_read_or_refused_with_a_place);
}
