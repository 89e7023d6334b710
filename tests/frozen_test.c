/* What was written against the first release's headers and commands still works. */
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

TEST(every_command_and_flag_of_the_first_release_is_still_offered) {
  g_autofree char *text = NULL;
  g_assert_true(g_file_get_contents("tests/frozen/commands.txt", &text, NULL, NULL));
  g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
  g_assert_cmpint(g_strv_length(lines), ==, 14);
  for (char **line = lines; *line; line++) {
    g_auto(GStrv) words = g_strsplit(*line, " ", -1);
    g_auto(ran) help = shell(OPMATCH " %s --help", words[0]);
    assert_status(help, 0);
    g_strdelimit(help.out, ",=\n", ' ');
    for (char **flag = words + 1; *flag; flag++) {
      g_autofree char *word = g_strdup_printf(" %s ", *flag);
      assert_contains(help.out, word);
    }
  }
}
