/* Suites and recordings that were stored with a release still open, and mean what they meant. */
#include "tests/support/support.h"

#define SUITES "tests/stored/suites-1/"
#define RECORDINGS "tests/stored/recordings-1/"

static void expect_cases(const char *suite, const char *cases) {
  g_autofree char *wanted = NULL;
  g_assert_true(g_file_get_contents(cases, &wanted, NULL, NULL));
  g_auto(ran) r = shell(OPMATCH " cases %s", suite);
  g_assert_cmpstr(r.out, ==, wanted);
}

TEST(a_suite_gives_the_same_cases) {
  expect_cases(SUITES "syntax.suite", SUITES "syntax.cases");
}

/* Results and dispatch tables are keyed on it. */
TEST(each_ops_canonical_spelling_is_the_same) {
  expect_cases(SUITES "canonical.suite", SUITES "canonical.suite");
}

TEST(a_recorded_run_opens_and_is_right) {
  g_auto(ran) checked = judged("check -b cpu_ref,top=1 " RECORDINGS "cases.suite");
  g_assert_cmpint(count_verdicts(&checked, NULL, "pass"), ==, 15);
  g_auto(ran) replayed = judged("replay -b cpu_ref " RECORDINGS "step1-*");
  assert_status(replayed, 0);
  g_assert_cmpint(count_verdicts(&replayed, "stored", "pass"), ==, 4);
  assert_contains(replayed.out, "5.weight");
}

TEST(a_saved_failure_opens_and_is_wrong) {
  g_auto(ran) r = judged("replay -b cpu_ref,top=1 " RECORDINGS "gemm-15d6e2909abf.safetensors");
  g_assert_cmpint(count_verdicts(&r, "stored", "wrong"), ==, 1);
  g_assert_cmpint(count_verdicts(&r, "cpu_ref", "pass"), ==, 1);
}
