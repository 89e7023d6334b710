/* Commands, exit statuses, the results file and the look of the table. */
#include "tests/support/support.h"

#define CASE "'gemm a=4x5 b=5x6'"

#define SUITES "quick edges resnet50 wavenet dgcnn densenet ctc autoencoder llm deepbench"

TEST(every_command_has_help_with_an_example_that_parses) {
  g_auto(ran) usage = shell(OPMATCH " --help");
  assert_status(usage, 0);
  const char *const commands[] = {"check",  "bench",    "cases", "explain",
                                  "replay", "backends", "ops"};
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
    assert_contains(usage.out, commands[i]);
    g_auto(ran) help = shell(OPMATCH " %s --help", commands[i]);
    assert_status(help, 0);
    assert_contains(help.out, "Example:\n  opmatch ");
    if (g_str_equal(commands[i], "bench")) /* its example takes minutes */
      continue;
    g_auto(ran) example =
        shell("bin/%s", strstr(help.out, "Example:\n  ") + strlen("Example:\n  "));
    assert_status(example, 0);
  }
}

TEST(the_version_names_the_format_that_results_are_written_in) {
  g_auto(ran) version = shell(OPMATCH " --version"), r = judged("check -b cpu_ref " CASE);
  assert_status(version, 0);
  g_autofree char *format =
      g_strdup_printf("results format %lld,",
                      json_integer_value(json_object_get(json_array_get(r.lines, 0), "format")));
  assert_contains(version.out, format);
}

TEST(bad_usage_is_refused) {
  assert_refused("", "needs a command");
  assert_refused("chekc quick", "did you mean check?");
  assert_refused("check", "check needs INPUT");
  assert_refused("check --fast quick", "--fast");
  assert_refused("check --timeout 0 quick", "--timeout must be");
  assert_refused("check --seed -1 quick", "--seed must be");
  assert_refused("check quik", "did you mean quick?");
  assert_refused("check gemm a=4x5 b=5x6", "in quotes");
  assert_refused("ops conv", "there is no op 'conv'");
  assert_refused("backends extra", "takes no argument");
}

TEST(bad_input_anywhere_is_refused_before_any_work) {
  const char *suite = write_text("net.suite", "gemm a=2x2 b=2x2\n\nconv.fwd x=1x4x8 w=2x2x3\n");
  g_auto(ran) r = judged("check %s", suite);
  assert_status(r, 2);
  g_autofree char *message =
      g_strconcat(suite, ":3: w has 2 input channels but x has 4; did you mean groups=2?\n", NULL);
  g_assert_cmpstr(r.err, ==, message);
  g_assert_cmpuint(json_array_size(r.lines), ==, 0);
}

TEST(a_case_too_big_for_memory_is_refused_but_can_be_listed) {
  assert_refused("check " CASE " 'gemm a=4000000x4000000 b=4000000x1'", "TiB of memory, and only");
  assert_refused("check 'gemm a=2x2 b=2x2 a.offset=100000000000000'", "of memory");
  g_auto(ran) r = shell(OPMATCH " cases 'gemm a=4000000x4000000 b=4000000x1'");
  assert_status(r, 0);
}

TEST(unsupported_is_counted_and_fails_only_on_request) {
  g_auto(ran) usual = judged("check 'gemm a=2x2 b=2x2 dtype=f64'");
  assert_status(usual, 0);
  assert_contains(usual.out, "1 case: 1 pass, 0 wrong, 1 unsupported\n");
  g_assert_true(
      json_is_null(json_object_get(result_with(&usual, "backend", "onednn"), "algorithm")));
  g_auto(ran) strict = judged("check --require-support 'gemm a=2x2 b=2x2 dtype=f64'");
  assert_status(strict, 1);
}

TEST(checking_nothing_at_all_is_status_2) {
  g_auto(ran) r = judged("check -b onednn -b cpu_ref,algo=typo " CASE);
  assert_status(r, 2);
  assert_contains(r.err, "nothing could be checked");
  assert_contains(r.out, "algo=typo matches none of sgemm, tiled, reference");
  g_auto(ran) declined = judged("check -b onednn 'gemm a=2x2 b=2x2 dtype=f64'");
  assert_status(declined, 2);
}

TEST(results_say_what_ran_where) {
  g_auto(ran) r = judged("check --seed 9 -b 'mine=cpu_ref,top=1,env.A=\"1,2\"' 'GEMM b=5x6 a=4x5 "
                         "name=\"fc 1\" count=2'");
  assert_status(r, 0);
  int format, seed, count, workspace;
  const char *label, *version, *variable, *processor, *text, *name;
  g_assert_cmpint(json_unpack(r.lines, "[{si si s{ss} s[{ss ss s{ss}}]} {ss ss si si s[!]} {}!]",
                              "format", &format, "seed", &seed, "machine", "processor", &processor,
                              "backends", "label", &label, "version", &version, "options", "env.A",
                              &variable, "case", &text, "name", &name, "count", &count, "workspace",
                              &workspace, "declares"),
                  ==, 0);
  g_autofree char *all = g_strdup_printf("%d|%d|%s|%s|%s|%s|%d|%d", format, seed, label, variable,
                                         text, name, count, workspace);
  g_assert_cmpstr(all, ==, "1|9|mine|1,2|gemm a=4x5 b=5x6|fc 1|2|0");
  assert_contains(version, "OpenBLAS 0.3.");
}

TEST(a_results_file_is_not_overwritten_unasked) {
  const char *path = write_text("old.jsonl", "precious\n");
  g_auto(ran) r = shell(OPMATCH " check " CASE " -o %s; echo $?; cat %s", path, path);
  g_assert_cmpstr(r.out, ==, "2\nprecious\n");
  g_auto(ran) asked =
      shell(OPMATCH " check " CASE " -o %s --overwrite && ! grep precious %s", path, path);
  assert_status(asked, 0);
}

TEST(a_write_that_fails_is_an_error) {
  assert_refused("check " CASE " -o /dev/full", "No space left");
  assert_refused("check " CASE " -o no/such/folder", "no/such/folder: cannot write");
  const char *const commands[] = {"check " CASE, "cases quick", "explain " CASE, "ops",
                                  "backends",    "--help",      "ops --help"};
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
    g_autofree char *words = g_strconcat(commands[i], " >/dev/full", NULL);
    assert_refused(words, "cannot write to standard output");
  }
}

TEST(the_table_fits_100_columns_and_is_plain_off_a_terminal) {
  g_autofree char *name = g_strnfill(130, 'n');
  g_auto(ran) r = judged("bench -b a-very-long-label-for-a-backend=" FAULTY
                         ",name=%.60s,top=1,declares=tf32 -b onednn "
                         "'conv.dgrad x=2x16x9x9 w=16x16x3x3 stride=2,1 pad=1,2 dilation=1,2 "
                         "beta=0.5 layout=nhwc dy.offset=16 name=%s'",
                         name, name);
  assert_status(r, 0);
  g_assert_cmpstr(r.err, ==, "");
  assert_lacks(r.out, "\033");
  g_auto(GStrv) lines = g_strsplit(r.out, "\n", -1);
  for (char **line = lines; *line; line++)
    g_assert_cmpint(g_utf8_strlen(*line, -1), <=, 100);
}

TEST(text_from_users_and_plugins_cannot_drive_the_terminal) {
  g_auto(ran) r = judged("check -b " FAULTY ",algo=fails 'gemm a=2x2 b=2x2 name=\"\033[2J\"'");
  assert_lacks(r.out, "\033");
  assert_contains(r.out, "\\x1b[2J");
  g_assert_true(g_utf8_validate(r.out, -1, NULL));
  g_assert_cmpstr(field(result_with(&r, "verdict", "error"), "name"), ==, "\033[2J");
  assert_refused("cases 'gemm \033[2J=1'", "\\x1b[2j");
}

TEST(cases_reads_standard_input_and_its_own_output) {
  g_auto(ran) once = shell(OPMATCH " cases " SUITES);
  g_auto(ran) twice = shell(OPMATCH " cases " SUITES " | " OPMATCH " cases -");
  assert_status(twice, 0);
  g_assert_cmpstr(once.out, ==, twice.out);
}

static void expect_layers(const char *suite, const char *op, const char *layers) {
  g_auto(ran) r = shell(OPMATCH " cases %s --with batch=5 | awk '$1 == \"%s\" && /x=5x.*name=/ "
                                "{ n += sub(/.*count=/, \"\") ? $0 : 1 } END { printf n }'",
                        suite, op);
  g_assert_cmpstr(r.out, ==, layers);
}

TEST(the_network_suites_count_every_layer_in_every_pass) {
  for (const char *const *op = (const char *[]){"conv.fwd", "conv.dgrad", "conv.wgrad", NULL}; *op;
       op++) {
    expect_layers("resnet50", *op, "53");
    expect_layers("wavenet", *op, "79");
  }
  expect_layers("resnet50", "batchnorm.bwd", "53");
  expect_layers("densenet", "conv.fwd", "99");
  expect_layers("dgcnn", "topk", "4");
}

TEST(indices_that_must_be_distinct_may_be_shared_only_by_whole_planes) {
  assert_refused("cases 'maxunpool.fwd x=2x2x2x2 y=2x2x4x4 indices.strides=8,4,0,1'",
                 "must be distinct");
  g_auto(ran) r =
      judged("check -b cpu_ref 'maxunpool.fwd x=2x2x2x2 y=2x2x4x4 indices.strides=0,4,2,1'");
  assert_status(r, 0);
}
