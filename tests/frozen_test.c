/* What was built against revision 1 of the headers still works. */
#include "tests/support/support.h"

TEST(a_plugin_and_a_program_of_the_first_revision_work) {
  g_auto(ran) r = judged(
      "bench -b tests/frozen/frozen.so,version=7 'gemm a=5x7 b=7x3 tb=1 alpha=2' 'copy x=2'");
  assert_status(r, 0);
  g_assert_cmpstr(field(result_with(&r, "verdict", "pass"), "note"), ==, "loops with tb=1");
  assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"), "says the state");
  g_auto(ran) used = shell(OPMATCH " pick %1$s -o %1$s.json && grep '\"version\":\"7\"' %1$s.json "
                                   "&& tests/frozen/program %1$s.json",
                           scratch_path("results.jsonl"));
  assert_contains(used.out, "frozen drops_nan 8: 6\n");
}
