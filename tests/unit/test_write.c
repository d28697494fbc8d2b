/* What is written reads back: cases and .npy files. */
#include "base/random.h"
#include "harness/case/npy.h"
#include "harness/case/tensor_file.h"
#include "harness/case/write.h"
#include "harness/plan/plan.h"
#include "ops/draw.h"
#include "tests/unit/same_case.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEED = 11, OTHER_SEED = 12 };

static oj_arena arena;
static oj_error error;
static char *folder;

static void check_round_trip(const oj_case *c, oj_write_options options) {
    const char *path = oj_format(&arena, "%s/case.json", folder);
    oj_suite suite = {0};
    oj_case read;
    options.seed = SEED;
    ck_assert_msg(oj_case_write(path, c, &options, &error) && oj_suite_load(&suite, path, &error) &&
                      oj_resolve(suite.sources[0], 0, &arena, &read, &error) == OJ_RESOLVED,
                  "%s", error.text);
    const char *difference =
        oj_case_difference(c, SEED, &read, options.keep_fills && !options.name ? SEED : OTHER_SEED);
    ck_assert_msg(!difference, "%s%s: %s", c->name, c->combination, difference);
    ck_assert_str_eq(read.name, options.name ? options.name : c->name);
    oj_suite_free(&suite);
}

START_TEST(every_feature_of_a_case_is_written) {
    oj_suite suite = {0};
    oj_plan plan;
    ck_assert(oj_suite_load(
        &suite, oj_format(&arena, "%s/tests/data/every_feature.json", getenv("OJ_SOURCE_DIR")), &error));
    ck_assert(oj_plan_make(&plan, &suite, &(oj_selection){0}, &error) && plan.count > 40);
    for (size_t i = 0; i < plan.count; i++) {
        oj_case c;
        ck_assert(oj_resolve(plan.items[i].source, plan.items[i].combination, &arena, &c, &error) ==
                  OJ_RESOLVED);
        check_round_trip(&c,
                         (oj_write_options){.name = _i == 2 ? "new \"name\"\n" : NULL, .keep_fills = _i > 0});
    }
    oj_plan_free(&plan);
    oj_suite_free(&suite);
}
END_TEST

START_TEST(random_calls_of_every_operator_are_written) {
    const oj_op *op = oj_primitives()->ops[_i];
    oj_draw draw = {.key = (uint64_t)_i};
    for (int trial = 0; trial < 8; trial++) {
        oj_problem p;
        ck_assert_msg(oj_draw_problem(&p, &arena, op, (oj_dtype)(trial % 4), 1000, &draw, &error), "%s",
                      op->name);
        oj_case c =
            oj_case_of_problem(&arena, op->name, &p, &(oj_set){1, {(uint64_t)oj_draw_int(&draw, 0, 63)}});
        c.seed = oj_random(draw.key, (uint64_t)trial);
        for (int i = 0; i < c.input_count; i++) {
            oj_layout_kind kind = (oj_layout_kind)oj_draw_int(&draw, 0, OJ_STRIDED);
            if (oj_layout_applies(kind, c.tensors[i].desc.rank)) c.tensors[i].layout.kind = kind;
        }
        check_round_trip(&c, (oj_write_options){.keep_fills = trial >= 6});
    }
}
END_TEST

START_TEST(an_integer_beyond_a_double_keeps_its_last_bit) {
    oj_array values = {oj_desc_make(OJ_I64, 1, (int64_t[]){2}),
                       (int64_t[]){INT64_MAX, (INT64_C(1) << 53) + 1}};
    oj_problem p = oj_problem_new(&arena, oj_op_find("cast"), OJ_F32);
    p.in[0] = values.desc;
    oj_set_int(&p, 0, OJ_F32);
    ck_assert(oj_infer(&p, NULL, &error));
    oj_case c = oj_case_of_problem(&arena, "cast", &p, NULL);
    c.tensors[0].values = &values;
    check_round_trip(&c, (oj_write_options){0});
}
END_TEST

START_TEST(arrays_of_every_dtype_and_rank_are_written) {
    const char *path = oj_format(&arena, "%s/array.npy", folder);
    for (int rank = 0; rank <= OJ_MAX_RANK; rank++) {
        oj_tensor_spec spec = {"x", {true, (oj_dtype)_i, rank}, .fill = {OJ_FILL_INTEGERS, 0, 200}};
        for (int axis = 0; axis < rank; axis++)
            spec.desc.shape[axis] = rank == 2 ? 300 : (int64_t)(oj_random(_i, rank * 8 + axis) % 4);
        oj_array written = oj_tensor_values(&arena, &(oj_case){.name = ""}, &spec, 0);
        oj_tensor_files files = {0};
        oj_array read;
        ck_assert_msg(oj_npy_write(path, &written, NULL, &error) &&
                          oj_tensor_file_read(&files, path, NULL, &arena, &read, &error),
                      "%s", error.text);
        ck_assert(oj_same_shape(&read.desc, &written.desc));
        ck_assert_int_eq(read.desc.dtype, _i == OJ_BF16 || oj_is_narrow(_i) ? OJ_F32
                                          : oj_is_packed(_i)                ? OJ_U8
                                                                            : _i);
        int changed = 0;
        for (int64_t i = 0; i < oj_count(&written.desc); i++)
            changed += oj_at(&read, i) != oj_at(&written, i);
        ck_assert_int_eq(changed, 0);
        oj_tensor_files_close(&files);
    }
}
END_TEST

START_TEST(a_npy_file_is_refused_at_any_other_length) {
    const char whole[] = "\x93NUMPY\x01\x00\x38\x00{'descr': '>i2', 'fortran_order': True, 'shape': (2, "
                         "2)}\0\1\0\3\0\2\xff\xfc";
    oj_array array;
    for (size_t size = 0; size <= sizeof whole; size++) {
        void *copy = memcpy(oj_alloc(&arena, size), whole, size);
        ck_assert_int_eq(oj_npy_parse(copy, size, &arena, &array, &error), size == sizeof whole - 1);
    }
    ck_assert_mem_eq(array.data, ((int32_t[]){1, 2, 3, -4}), 4 * sizeof(int32_t));
}
END_TEST

static void make_folder(void) {
    folder = mkdtemp(oj_copy_text(&arena, "/tmp/opjudge-write-XXXXXX"));
    ck_assert_ptr_nonnull(folder);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where) {
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    oj_arena_free(&arena);
}

void oj_add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, make_folder, remove_folder);
    tcase_add_loop_test(tests, every_feature_of_a_case_is_written, 0, 3);
    tcase_add_loop_test(tests, random_calls_of_every_operator_are_written, 0, oj_primitives()->count);
    tcase_add_test(tests, an_integer_beyond_a_double_keeps_its_last_bit);
    tcase_add_loop_test(tests, arrays_of_every_dtype_and_rank_are_written, 0, OJ_DTYPE_COUNT);
    tcase_add_test(tests, a_npy_file_is_refused_at_any_other_length);
}
