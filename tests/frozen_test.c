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

#define GEMM " -b tests/frozen/frozen.so 'gemm a=5x7 b=7x3'"
#define OWN_FILES " --shrink 0 --save $d/saved --junit $d/report.xml --timeout 60"
#define ANY_RUN " --shard 1/1 --expect $d/known.suite --require-support"
#define CONSTRAINTS " --allow tf32 --deterministic --max-workspace 1M"

/* Commands as the first release's docs show them, with the status and some of the text that they
 * gave. Each runs in the folder $d, and may use what those before it wrote. */
static const struct {
  const char *line;
  int status;
  const char *text;
} commands[] = {
    {"check" GEMM OWN_FILES ANY_RUN " --with alpha=2 --seed 3 --full -o $d/a.jsonl --overwrite", 0,
     "alpha=2"},
    {"check" GEMM ANY_RUN " --with alpha=2 --full -q -o $d/a.jsonl --resume --wrap env", 0,
     "1 case: 1 pass"},
    {"bench" GEMM OWN_FILES ANY_RUN CONSTRAINTS
     " --with alpha=2 --seed 3 --full --budget 0.01 --cold -o $d/b.jsonl --overwrite",
     0, "winner"},
    {"bench" GEMM " -q -o $d/c.jsonl --resume --wrap env", 0, "1 pass"},
    {"bench -b a=cpu_ref -b b=cpu_ref 'copy x=4' --budget 0.01 -o $d/two.jsonl", 0, "2 pass"},
    {"cases 'copy x={1,2}' --with dtype=f16 --shard 1/1", 0, "copy x=2 dtype=f16\n"},
    {"explain" GEMM " --with alpha=2", 0, "workspace"},
    {"replay -b cpu_ref tests/vectors/gemm-000.safetensors" ANY_RUN
     " --junit $d/report.xml --timeout 60 -o $d/d.jsonl --overwrite",
     0, "stored"},
    {"replay -b cpu_ref tests/vectors/gemm-000.safetensors -q --wrap env -o $d/e.jsonl --resume", 0,
     "2 pass"},
    {"fuzz copy -b cpu_ref --cases 2" OWN_FILES ANY_RUN
     " --seed 3 --full -o $d/f.jsonl --overwrite",
     0, "2 cases"},
    {"fuzz copy -b cpu_ref --cases 2 -q --wrap env -o $d/g.jsonl --resume", 0, "2 cases"},
    {"pick $d/b.jsonl -q -o $d/table.json --overwrite" CONSTRAINTS, 0, "has a winner"},
    {"diff $d/two.jsonl --old a --new b --max-slowdown 1e6 --drift 2" CONSTRAINTS, 0,
     "1 case compared"},
    {"report tests/stored/results-1.jsonl --format csv -o $d/r.txt --overwrite" CONSTRAINTS
     " && cat $d/r.txt",
     0, "case,"},
    {"record -o $d/run --overwrite --steps 1,5 --disk 1M -- true", 2, "nothing was recorded"},
    {"import $d/onednn.log --with batch=2", 2, "batch"},
    {"import $d/onednn.log", 0, "gemm a=2x3 b=3x4"},
    {"backends -b tests/frozen/frozen.so", 0, "frozen"},
    {"ops gemm", 0, "alpha"},
    {"new-plugin --cuda $d/mine && ls $d/mine", 0, "mine.cu"},
};

/* Each short flag with its long one, since the commands above have only the short ones. */
static char *with_long_flags(const char *line) {
  static const char *const flags[][2] = {
      {" -b ", " --backend "}, {" -o ", " --output "}, {" -q ", " --quiet "}};
  GString *text = g_string_new(line);
  for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
    g_string_replace(text, flags[i][0], flags[i][1], 0);
  return g_string_free(text, FALSE);
}

TEST(the_commands_of_the_first_release_run_as_they_did) {
  for (int is_long = 0; is_long < 2; is_long++) {
    g_autofree char *folder = g_path_get_dirname(
        write_text(is_long ? "long/known.suite" : "short/known.suite", "copy x=9\n"));
    write_text(is_long ? "long/onednn.log" : "short/onednn.log",
               "onednn_verbose,v1,primitive,exec,cpu,matmul,gemm:jit,undef,src:f32::blocked:ab::f0 "
               "wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0,,,2x3:3x4,0.01\n");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
      g_autofree char *line =
          is_long ? with_long_flags(commands[i].line) : g_strdup(commands[i].line);
      g_auto(ran) r = shell("d=%s; (" OPMATCH " %s) 2>&1", folder, line);
      if (r.status != commands[i].status || !strstr(r.out, commands[i].text))
        g_error("%s gave status %d and:\n%s", line, r.status, r.out);
    }
  }
}

TEST(those_commands_have_every_flag_of_the_first_release) {
  g_autofree char *text = NULL;
  g_assert_true(g_file_get_contents("tests/frozen/commands.txt", &text, NULL, NULL));
  g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
  g_assert_cmpint(g_strv_length(lines), ==, 14);
  for (char **line = lines; *line; line++) {
    g_auto(GStrv) words = g_strsplit(*line, " ", -1);
    g_auto(ran) help = shell(OPMATCH " %1$s -h && " OPMATCH " %1$s --help", words[0]);
    assert_status(help, 0);
    g_autoptr(GString) used = g_string_new(" -h --help ");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
      g_autofree char *long_line = with_long_flags(commands[i].line);
      if (g_str_has_prefix(long_line, words[0]))
        g_string_append_printf(used, "%s %s ", commands[i].line, long_line);
    }
    for (char **flag = words + 1; *flag; flag++) {
      g_autofree char *word = g_strdup_printf(" %s ", *flag);
      assert_contains(used->str, word);
    }
  }
}
