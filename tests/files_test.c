/* No command loses a user's file, fills the disk, or is vague about a file of the wrong kind. */
#include "tests/support/made_up.h"
#include "tests/support/support.h"

#define CASE "'copy x=4'"

static const char *results(void) {
  g_autoptr(GString) sketch = g_string_new(NULL);
  for (int i = 1; i < 100; i++)
    g_string_append_printf(sketch, "case copy x=%d\na x 1\n", i);
  return made_up("results.jsonl", sketch->str);
}

static void expect_content(const char *path, const char *text) {
  g_autofree char *found = NULL;
  g_assert_true(g_file_get_contents(path, &found, NULL, NULL));
  g_assert_cmpstr(found, ==, text);
}

TEST(a_write_that_fails_leaves_the_old_file_and_no_other) {
  const char *commands[] = {"pick", "report", "report --format csv"};
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
    const char *path = write_text("full/old", "old");
    g_auto(ran) r =
        shell("ulimit -f 1; " OPMATCH " %s %s --overwrite -o %s", commands[i], results(), path);
    assert_status(r, 2);
    assert_contains(r.err, "cannot write");
    expect_content(path, "old");
    g_auto(ran) left = shell("ls -A %s", scratch_path("full"));
    g_assert_cmpstr(left.out, ==, "old\n");
  }
}

TEST(a_file_that_is_replaced_keeps_its_link_and_its_mode) {
  g_auto(ran) r =
      shell("f=%s; chmod 640 $f && ln -s real.json $f.link && " OPMATCH
            " pick %s -o $f.link >/dev/null && [ -L $f.link ] && stat -c %%a $f && head -c 9 $f",
            write_text("real.json", ""), results());
  g_assert_cmpstr(r.out, ==, "640\n{\"type\":\"");
  g_auto(ran) piped =
      shell(OPMATCH " check -b cpu_ref " CASE " --junit /dev/stdout >%1$s; cat %1$s",
            scratch_path("both"));
  assert_contains(piped.out, "</testsuites>");
}

TEST(no_output_replaces_an_input) {
  g_auto(ran) made = shell("cp lib/opmatch/plugins/cpu_ref.so %s; cp "
                           "tests/vectors/gemm-000.safetensors %s; chmod u+w %s/*",
                           scratch_path("in/mine.so"), scratch_path("in/gemm"), scratch_path("in"));
  write_text("in/lets.suite", "let n=4\n");
  write_text("in/a.suite", "include lets.suite\ncopy x=${n}\n");
  g_auto(ran) before =
      shell("cd %s; cp %s r.jsonl; ln a.suite hard; cksum *", scratch_path("in"), results());
  const char *commands[] = {"check a.suite -o a.suite",
                            "check a.suite -o ../in/lets.suite",
                            "check - -o hard <a.suite",
                            "check a.suite --junit a.suite",
                            "check a.suite --junit lets.suite",
                            "check a.suite -b ./mine.so -o mine.so",
                            "check a.suite --expect r.jsonl -o r.jsonl",
                            "replay gemm -o gemm",
                            "pick r.jsonl -o r.jsonl",
                            "report r.jsonl -o ./r.jsonl"};
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
    g_auto(ran) r =
        shell("o=$PWD/" OPMATCH "; cd %s; $o %s --overwrite", scratch_path("in"), commands[i]);
    assert_status(r, 2);
    assert_contains(r.err, "it is an input of this command");
  }
  g_auto(ran) after = shell("cd %s; cksum *", scratch_path("in"));
  g_assert_cmpstr(after.out, ==, before.out);
}

TEST(saved_failures_keep_to_a_budget_over_several_runs) {
  for (int seed = 1; seed <= 12; seed++) {
    g_auto(ran) r =
        judged("check -b " FAULTY ",algo=scales 'gemm a=2x2 b=2x2' --seed %d --disk 5K --save %s",
               seed, scratch_path("saved"));
    assert_status(r, 1);
    if (seed == 1)
      assert_contains(field(json_array_get(r.results, 0), "saved"), ".safetensors");
  }
  g_auto(ran) saved = shell("cat %s/* | wc -c", scratch_path("saved"));
  g_assert_cmpint(g_ascii_strtoll(saved.out, NULL, 10), <=, 5 << 10);
  g_auto(ran) r =
      judged("check -b " FAULTY ",algo=scales 'gemm a=64x64 b=64x64' --disk 0 --save %s",
             scratch_path("none"));
  assert_contains(r.err, "(see --disk)");
}

TEST(a_file_of_the_wrong_kind_is_called_that) {
  const char *suite = write_text("kind.suite", "copy x=4\n"),
             *vector = "tests/vectors/gemm-000.safetensors";
  const char *tries[][3] = {
      {"check", results(), "this is a results file, not a suite"},
      {"check", vector, "this is a safetensors file, not a suite; `replay`"},
      {"check", write_text("m.onnx", "\x08\x09"), "this is an ONNX model, not a suite; `import`"},
      {"check", "tests", "a folder, not a suite"},
      {"pick", suite, "this is a suite, not a results file"},
      {"pick", write_text("t.json", "{\"type\":\"dispatch table\",\n"), "this is a dispatch table"},
      {"report --format csv", "tests", "a folder, not a results file"},
      {"replay", suite, "this is a suite, not a recording"},
      {"replay", "tests", "a folder, not a recording"},
      {"import", write_text("m.pt", "PK\x03\x04"), "this is a zip archive"},
      {"import", "tests", "a folder, not an ONNX model"},
      {"check " CASE " -b", write_text("k.c", "int x;"), "this is C source, not a plugin"},
      {"check " CASE " -b", "./tests", "a folder, not a plugin"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(tries); i++) {
    g_autofree char *words = g_strjoin(" ", tries[i][0], tries[i][1], NULL);
    assert_refused(words, tries[i][2]);
  }
}
