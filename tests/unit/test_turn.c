#include "base/parallel.h"
#include "harness/worker/turn.h"
#include "tests/unit/unit.h"

#include <stdbool.h>

/* Each test compares the times at which turns lapse, so a slow machine cannot fail it. */
static int64_t now(void) {
    return (int64_t)(oj_seconds() * 1e9);
}

/* Whether some attempt gets a second turn while the first could still be running. */
static bool overtakes(int other_device, bool ends_first) {
    bool early = false;
    for (int attempt = 0; attempt < 50 && !early; attempt++) {
        oj_turn first = {0}, second = {0};
        oj_turn_take(&first, 0);
        int64_t lapses = first.lapses;
        if (ends_first) oj_turn_end(&first);
        oj_turn_take(&second, other_device);
        early = now() < lapses;
        oj_turn_end(&first);
        oj_turn_end(&second);
    }
    return early;
}

START_TEST(a_turn_that_never_ends_holds_the_next_until_it_lapses) {
    ck_assert(!overtakes(0, false));
}
END_TEST

START_TEST(an_ended_turn_and_another_device_hold_nobody) {
    ck_assert(overtakes(0, true));
    ck_assert(overtakes(1, false));
}
END_TEST

START_TEST(a_lapsed_turn_neither_waits_again_nor_ends_its_successor) {
    oj_turn first = {0}, second = {0}, third = {0};
    oj_turn_take(&first, 0);
    int64_t lapses = first.lapses;
    oj_turn_take(&second, 0);
    oj_turn_take(&first, 0);
    ck_assert_int_eq(first.lapses, lapses);
    oj_turn_end(&first);
    oj_turn_take(&third, 0);
    ck_assert_int_ge(now(), second.lapses);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_test(tests, a_turn_that_never_ends_holds_the_next_until_it_lapses);
    tcase_add_test(tests, an_ended_turn_and_another_device_hold_nobody);
    tcase_add_test(tests, a_lapsed_turn_neither_waits_again_nor_ends_its_successor);
}
