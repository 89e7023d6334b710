/* From a failure to its cause: fuzzing, shrinking, patterns, known failures and JUnit. */
#include "tests/support/support.h"

#define SMALL "gemm a=9x70 b=70x11"
#define CONV "conv.fwd x=2x5x16x16 w=67x5x3x3"

static void expect_pattern(const char *algorithm, const char *line, const char *pattern) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=%s' '%s'", algorithm, line);
  assert_contains(field(result_with(&r, "verdict", "wrong"), "reason"), pattern);
}

TEST(the_report_says_where_wrong_elements_lie_and_what_they_look_like) {
  expect_pattern("skips_channel_tail", CONV,
                 "only the last 3 of 67 output channels; never written");
  expect_pattern("skips_channel_tail", CONV " layout=nhwc",
                 "only the last 3 of 67 output channels");
  expect_pattern("loses_left_border", CONV, "only the left border");
  expect_pattern("scales", CONV, "1.001 times too large");
  expect_pattern("scales", "softmax.fwd x=8x100", "1.001 times too large");
  expect_pattern("narrows_first", SMALL, "as if inputs were rounded to TF32");
  expect_pattern("narrows_further", SMALL, "as if inputs were rounded to bf16");
}

TEST(no_pattern_is_claimed_where_there_is_none) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=@(misses_one|assumes_dense)' '" SMALL " tb=1'");
  g_assert_cmpint(count_verdicts(&r, NULL, "wrong"), ==, 2);
  for (int i = 0; i < 2; i++)
    g_assert_true(g_str_has_suffix(field(json_array_get(r.results, i), "reason"), " elements)"));
}

TEST(a_failure_is_shrunk_and_its_file_replays) {
  const char *backend = "-b '" FAULTY ",algo=drops_past_320'";
  g_auto(ran) r = judged("check %s 'gemm a=3x17x625 b=625x9 bias=1 alpha=2' --shrink=100 --save %s",
                         backend, scratch_path("saved"));
  json_t *failure = result_with(&r, "verdict", "wrong");
  g_assert_cmpstr(field(failure, "shrunk"), ==, "gemm a=1x321 b=321x1");
  assert_contains(r.out, "shrunk: gemm a=1x321 b=321x1\n      saved: ");

  g_auto(ran) again = judged("replay %s -b cpu_ref %s", backend, field(failure, "saved"));
  g_assert_cmpint(count_verdicts(&again, "stored", "wrong"), ==, 1);
  g_assert_cmpint(count_verdicts(&again, "faulty", "wrong"), ==, 1);
  g_assert_cmpint(count_verdicts(&again, "cpu_ref", "wrong"), ==, 0);
  g_assert_cmpint(count_verdicts(&again, "cpu_ref", "pass"), >, 0);
}

TEST(a_fault_that_only_exact_inputs_show_is_still_wrong_in_its_file) {
  g_auto(ran) r =
      judged("check -b '" FAULTY ",algo=rounds_to_zero' '" SMALL " dtype=bf16' --save %s",
             scratch_path("saved"));
  g_auto(ran) again =
      judged("replay -b cpu_ref %s", field(result_with(&r, "verdict", "wrong"), "saved"));
  g_assert_cmpint(count_verdicts(&again, "stored", "wrong"), ==, 1);
}

TEST(a_crash_is_shrunk_too_and_a_folder_that_cannot_be_made_loses_no_verdict) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=crashes' '" SMALL "' --shrink=100 --save %s/in",
                         write_text("a_file", ""));
  assert_status(r, 1);
  g_assert_cmpstr(field(result_with(&r, "verdict", "crash"), "shrunk"), ==, "gemm a=1x1 b=1x1");
  assert_contains(r.err, "could not be saved");
}

TEST(fuzz_finds_a_fault_of_shape_and_draws_the_same_cases_from_the_same_seed) {
  if (skipped_as_slow())
    return;
  g_autoptr(GPtrArray) firsts = g_ptr_array_new_with_free_func(g_free);
  for (int run = 0; run < 3; run++) {
    g_auto(ran) r = judged(
        "fuzz conv.fwd -b '" FAULTY ",algo=guesses_layout' --cases 100 --seed %d", 1 + run / 2);
    assert_status(r, 1);
    g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 50);
    assert_lacks(r.out, "  pass\n");
    g_ptr_array_add(firsts, g_strdup(field(result_with(&r, "verdict", "wrong"), "case")));
  }
  g_assert_cmpstr(firsts->pdata[0], ==, firsts->pdata[1]);
  g_assert_cmpstr(firsts->pdata[0], !=, firsts->pdata[2]);
  assert_refused("fuzz conv.wgard", "conv.wgrad");
}

TEST(fuzz_sometimes_draws_a_long_axis) {
  if (skipped_as_slow())
    return;
  g_auto(ran) r = judged("fuzz gemm -b cpu_ref,top=1 --cases 150");
  int long_sums = 0;
  for (size_t i = 0; i < json_array_size(r.results); i++)
    long_sums +=
        g_regex_match_simple(" a=\\S*x\\d{4,} ", field(json_array_get(r.results, i), "case"), 0, 0);
  g_assert_cmpint(long_sums, >=, 3);
}

#define TWO_CASES "-b '" FAULTY ",algo=@(right|scales)' '" SMALL "' '" SMALL " tb=1'"

static void expect_status(const char *known, int status) {
  g_auto(ran) r = judged("check " TWO_CASES " --expect %s", write_text("known.suite", known));
  assert_status(r, status);
  g_assert_cmpint(count_verdicts(&r, NULL, "wrong"), ==, 2);
}

TEST(only_the_listed_failures_are_let_through) {
  expect_status(SMALL " tb={0,1}\n", 0);
  expect_status(
      "\xef\xbb\xbf# known\r\n\r\nGEMM  b=70x11 a=9x70 TB={0,1} Backend=faulty algo=sc*\r\n", 0);
  expect_status("gemm others=any algo=scales", 0);
  expect_status("", 1);
  expect_status(SMALL, 1);
  expect_status("gemm others=any tb=1", 1);
  expect_status("gemm others=any algo=right", 1);
  expect_status("gemm others=any backend=onednn", 1);
  expect_status("conv.fwd others=any", 1);
}

TEST(an_earlier_runs_results_can_be_the_list) {
  const char *path = scratch_path("before.jsonl");
  g_auto(ran) before = shell(OPMATCH " check --shrink=0 " TWO_CASES " -o %s", path);
  g_auto(ran) same = judged("check " TWO_CASES " --expect %s", path);
  assert_status(same, 0);
  g_assert_true(json_is_true(json_object_get(result_with(&same, "verdict", "wrong"), "expected")));
  g_auto(ran) more = judged("check " TWO_CASES " '" SMALL " ta=1' --expect %s", path);
  assert_status(more, 1);
}

TEST(a_list_that_is_wrong_or_stale_is_said_to_be) {
  g_autofree char *typo = g_strdup_printf("check '" SMALL "' --expect %s",
                                          write_text("typo.suite", "\ngemm others=any bais=1"));
  assert_refused(typo, "typo.suite:2: gemm has no key 'bais'");
  assert_refused("check '" SMALL "' --expect nowhere", "no such file");
  g_auto(ran) r =
      judged("check -b cpu_ref '" SMALL "' --expect %s", write_text("stale.suite", SMALL));
  assert_status(r, 0);
  assert_contains(r.err, "1 of the cases in");
}

static void count_element(GMarkupParseContext *context, const char *name, const char **keys,
                          const char **values, void *names, GError **error) {
  (void)context, (void)keys, (void)values, (void)error;
  g_string_append_printf(names, "%s ", name);
}

TEST(junit_is_well_formed_whatever_names_and_reasons_hold) {
  const char *path = scratch_path("report.xml");
  g_auto(ran) r = judged(
      "check -b '" FAULTY ",algo=@(right|fails|scales)' '" SMALL " name=<b>&\"' --junit %s", path);
  assert_status(r, 1);
  g_autofree char *xml = NULL;
  g_assert_true(g_file_get_contents(path, &xml, NULL, NULL));
  g_autoptr(GString) names = g_string_new(NULL);
  static const GMarkupParser parser = {count_element};
  g_autoptr(GMarkupParseContext) context = g_markup_parse_context_new(&parser, 0, names, NULL);
  g_assert_true(g_markup_parse_context_parse(context, xml, -1, NULL) &&
                g_markup_parse_context_end_parse(context, NULL));
  g_assert_cmpstr(names->str, ==, "testsuites testsuite testcase testcase error testcase failure ");
  assert_contains(xml, "tests=\"3\" failures=\"1\" errors=\"1\"");
  assert_lacks(xml, "\033");
  assert_lacks(xml, "&#x1b;"); /* which XML 1.0 forbids too */
}

TEST(junit_shows_a_run_that_checked_nothing_as_an_error) {
  const char *path = scratch_path("nothing.xml");
  g_auto(ran) r = shell(OPMATCH " check -b onednn 'adam x=4' --junit %s; cat %s", path, path);
  assert_contains(r.out, "<error message=\"nothing could be checked");
}

TEST(a_key_that_has_no_bearing_on_a_case_does_not_excuse_it) {
  expect_status("gemm others=any layout=nhwc", 1);
  expect_status("gemm others=any bias.dtype=f16", 1);
  expect_status("gemm others=any layout=nchw dtype=f32", 0);
}

TEST(a_baseline_excuses_only_the_recording_and_the_kind_of_trouble_that_it_has) {
  const char *folder = scratch_path("recordings");
  g_auto(ran) other =
      shell("d=%s; " OPMATCH " check --save $d -b " FAULTY ",algo=scales '" SMALL "'; "
            "cp $d/*.safetensors $d/b; " OPMATCH
            " replay -b cpu_ref -o $d/base.jsonl $d/*.safetensors; " OPMATCH
            " replay -b cpu_ref --expect $d/base.jsonl $d/*.safetensors || exit 9; " OPMATCH
            " replay -b cpu_ref --expect $d/base.jsonl $d/b",
            folder);
  assert_status(other, 1);
  g_auto(ran) refused =
      shell("set -- " OPMATCH " check -b onednn --require-support 'adam x=4' 'copy x=4'; "
            "\"$@\" -o %1$s/u.jsonl; \"$@\" --expect %1$s/u.jsonl",
            folder);
  assert_status(refused, 0);
}

TEST(a_saved_failure_of_a_plan_with_a_memory_fails_again_in_a_replay) {
  const char *faults[] = {"keeps_pointers", "caches_by_pointer"};
  for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
    const char *folder = scratch_path(faults[i]);
    g_auto(ran) saved =
        judged("check --save %s -b " FAULTY ",algo=%s '" SMALL "'", folder, faults[i]);
    g_auto(ran) r = judged("replay -b " FAULTY ",algo=%s %s/*", faults[i], folder);
    g_assert_cmpint(count_verdicts(&r, "faulty", "wrong"), ==, 1);
  }
}

TEST(a_run_that_cannot_start_leaves_no_green_report_and_spoils_no_results) {
  const char *path = scratch_path("stale.xml"),
             *troubles[] = {"-b ./gone.so 'copy x=1'", "'copy y=1'"};
  for (size_t i = 0; i < G_N_ELEMENTS(troubles); i++) {
    g_auto(ran) r = shell(OPMATCH " check -b cpu_ref 'copy x=1' --junit %1$s && " OPMATCH
                                  " check %2$s --junit %1$s; cat %1$s",
                          path, troubles[i]);
    assert_contains(r.out, "errors=\"1\"");
  }
  const char *old = write_text("old.jsonl", "precious");
  g_auto(ran) r =
      shell("set -- " OPMATCH " check -b cpu_ref 'copy x=1' --overwrite -o %1$s --junit; "
            "\"$@\" %1$s.none/j.xml; \"$@\" /.%1$s; cat %1$s",
            old);
  g_assert_cmpstr(r.out, ==, "precious");
}
