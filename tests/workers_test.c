/* A backend that dies, hangs or cannot be loaded costs one result, or one clear message. */
#include "tests/support/support.h"

#define CASE "'gemm a=4x5 b=5x6'"

TEST(the_run_goes_on_after_every_way_of_dying) {
  g_auto(ran) r = judged("check --timeout 2 -b cpu_ref -b 'dying=" FAULTY
                         ",algo=@(*right|crashes|exits|hangs|fails*)' " CASE " 'gemm a=2x2 b=2x2'");
  assert_status(r, 1);
  const char *const expected[][3] = {
      {"crashes", "crash", "in run, it died of signal 11"},
      {"exits", "crash", "exited with status 0"},
      {"hangs", "timeout", "no answer in 2 s"},
      {"fails", "error", "run failed: out of luck"},
      {"fails_for_good", "error", "the context is lost"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
    json_t *result = result_with(&r, "algorithm", expected[i][0]);
    g_assert_cmpstr(field(result, "verdict"), ==, expected[i][1]);
    assert_contains(field(result, "reason"), expected[i][2]);
  }
  /* In both cases, the plans that shared the lost workers were made again. */
  g_assert_cmpint(count_verdicts(&r, "dying", "timeout"), ==, 2);
  g_assert_cmpint(count_verdicts(&r, "dying", "pass"), ==, 4);
  g_assert_cmpint(count_verdicts(&r, "cpu_ref", "pass"), ==, 4);
  g_assert_cmpstr(field(json_array_get(r.lines, json_array_size(r.lines) - 1), "type"), ==, "end");
}

TEST(a_crash_outside_run_names_the_call) {
  for (const char *const *call = (const char *[]){"list", "prepare", "release", NULL}; *call;
       call++) {
    g_auto(ran) r = judged("check -b " FAULTY ",algo=right,crash_in=%s " CASE, *call);
    assert_status(r, 1);
    assert_contains(field(result_with(&r, "verdict", "crash"), "reason"), *call);
  }
}

TEST(a_hung_worker_dies_with_the_harness) {
  const char *log = scratch_path("log");
  g_auto(ran) r = shell(
      OPMATCH
      " check -b " FAULTY ",algo=hangs " CASE " >%s 2>&1 &\n"
      "until grep -qs hangs %s; do sleep 0.05; done; kill -9 $!\n"
      "status=/proc/$(cut -d' ' -f2 %s)/status\n"
      "for i in $(seq 200); do grep -qs '^State:.[^Z]' $status || exit 0; sleep 0.05; done; exit 1",
      log, log, log);
  assert_status(r, 0);
}

TEST(what_a_plugin_prints_stays_out_of_the_table) {
  g_auto(ran) r = judged("check -b " FAULTY ",algo=chatty " CASE);
  assert_status(r, 0);
  assert_contains(r.err, "own chatter");
  assert_lacks(r.out, "own chatter");
  g_assert_cmpstr(field(result_with(&r, "verdict", "pass"), "note"), ==, "wraps sgemm");
}

TEST(a_file_that_is_no_plugin_is_refused) {
  assert_refused("check -b tests/plugins/no_plugin.so " CASE, "no_plugin.so: it is no plugin");
  assert_refused("check -b tests/vectors/gemm-000.safetensors " CASE,
                 "a safetensors file, not a plugin");
  assert_refused("check -b ./missing.so " CASE, "-b ./missing.so: no such file");
  assert_refused("check -b onedn " CASE, "did you mean onednn?");
}

TEST(a_table_that_is_newer_or_incomplete_is_refused) {
  assert_refused("check -b " FAULTY ",env.FAULTY_TABLE=newer " CASE, "for revision 5");
  assert_refused("check -b " FAULTY ",env.FAULTY_TABLE=short " CASE, "lacks `run`");
}

TEST(a_case_newer_than_the_plugin_is_unsupported) {
  g_auto(ran) r = judged("check -b " FAULTY ",env.FAULTY_TABLE=older " CASE);
  assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"),
                  "newer than the revision");
}

TEST(a_bad_listing_is_an_error) {
  const char *const listings[][2] = {{"lists=tf23", "did you mean tf32?"},
                                     {"lists=transform", "needs a number"},
                                     {"name=chatty", "a name of its own"}};
  for (size_t i = 0; i < G_N_ELEMENTS(listings); i++) {
    g_auto(ran) r = judged("check -b " FAULTY ",%s " CASE, listings[i][0]);
    assert_contains(field(result_with(&r, "verdict", "error"), "reason"), listings[i][1]);
  }
}

TEST(a_workspace_too_large_for_memory_is_not_tried) {
  g_auto(ran) r =
      judged("check -b cpu_ref -b " FAULTY ",algo=right,workspace=1000000000000000 " CASE);
  assert_status(r, 0);
  assert_contains(field(result_with(&r, "backend", "faulty"), "reason"), "909 TiB of workspace");
}

TEST(bad_backend_options_are_refused) {
  assert_refused("check -b cpu_ref -b cpu_ref " CASE, "the label cpu_ref is taken");
  assert_refused("check -b stored=cpu_ref " CASE, "the label stored is taken");
  assert_refused("check -b cpu_ref,threads=2 " CASE, "no option 'threads'");
  assert_refused("check -b cpu_ref,top=0 " CASE, "at least 1");
  assert_refused("check -b cpu_ref,algo=a,b " CASE, "quote a value that holds a comma");
  assert_refused("check -b '' " CASE, "expected [LABEL=]PLUGIN");
  assert_refused("check -b cpu_ref,libs=nowhere " CASE, "no such folder");
  assert_refused("check -b cpu_ref,libs=tests " CASE, "no library was loaded from libs=tests");
}

TEST(libs_chooses_the_library_and_the_results_record_it) {
  g_auto(ran) usual = judged("check -b cpu_ref " CASE);
  json_t *backend = json_array_get(json_object_get(json_array_get(usual.lines, 0), "backends"), 0),
         *path;
  const char *openblas = NULL, *copy = scratch_path("libs/libopenblas.so.0");
  size_t i;
  json_array_foreach (json_object_get(backend, "libraries"), i, path)
    openblas = strstr(json_string_value(path), "libopenblas") ? json_string_value(path) : openblas;
  g_assert_nonnull(openblas);

  g_auto(ran) copying =
      shell("cp %s %s && cp -L $(dirname %s)/libgfortran.so.5 $(dirname %s)/libquadmath.so.0 %s",
            openblas, copy, openblas, openblas, scratch_path("libs"));
  assert_status(copying, 0);
  g_auto(ran) r = judged("check -b cpu_ref,libs=%s " CASE, scratch_path("libs"));
  assert_status(r, 0);
  json_t *run = json_array_get(r.lines, 0);
  g_autofree char *tested = json_dumps(json_object_get(run, "backends"), 0);
  assert_contains(tested, "libs/libopenblas.so.0");
}

TEST(a_named_backend_that_cannot_run_is_an_error) {
  assert_refused("check -b '" FAULTY ",absent=no GPU' " CASE, "no GPU");
  assert_refused("check -b " FAULTY ",list_only=1 " CASE, "can only list");
  g_auto(ran) r = shell(OPMATCH " explain -b " FAULTY ",list_only=1,top=1 " CASE);
  assert_status(r, 0);
  assert_contains(r.out, "right");
}

TEST(a_found_backend_that_cannot_run_is_listed_once) {
  g_auto(ran) r =
      shell("OPMATCH_PLUGIN_PATH=tests/plugins " OPMATCH " check 'gemm a={1,2}x2 b=2x2'");
  assert_status(r, 0);
  const char *line = strstr(r.err, "faulty cannot run here: it has nothing to wrap\n");
  g_assert_nonnull(line);
  assert_lacks(line + 1, "faulty");
  assert_lacks(r.out, "faulty");
}

TEST(a_backend_can_ask_to_be_named) {
  const char *variables = "OPMATCH_PLUGIN_PATH=tests/plugins FAULTY_TABLE=shy";
  g_auto(ran) checked = shell("%s " OPMATCH " check " CASE, variables);
  assert_lacks(checked.err, "faulty");
  g_auto(ran) listed = shell("%s " OPMATCH " backends", variables);
  assert_contains(listed.out, "faulty");
}

TEST(a_workspace_too_large_for_a_device_fails_no_other_algorithm) {
  g_auto(ran) r = judged("check -b " FAULTY ",device=1,algo=right -b greedy=" FAULTY
                         ",device=1,algo=right,workspace=4000000000 " CASE);
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, "faulty", "pass"), ==, 1);
  assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"), "no room");
}

TEST(closed_standard_streams_blame_no_backend) {
  g_auto(ran) r = judged("check " CASE " <&- 2>&-");
  assert_status(r, 0);
  assert_refused("check " CASE " >&-", "cannot write to standard output");
}
