/* What `bench` times, records and concludes. No test here depends on how fast the machine is. */
#include "tests/support/support.h"

#define CASE "'gemm a=4x5 b=5x6 count=3'"

static double number(const json_t *object, const char *key) {
  g_assert_true(json_is_number(json_object_get(object, key)));
  return json_number_value(json_object_get(object, key));
}

TEST(a_time_has_its_interval_rounds_clock_and_cache_state) {
  g_auto(ran) r = judged("bench -b cpu_ref " CASE);
  assert_status(r, 0);
  json_t *result = result_with(&r, "verdict", "pass"), *time = json_object_get(result, "time_ns");
  g_assert_cmpfloat(0, <, number(time, "low"));
  g_assert_cmpfloat(number(time, "low"), <=, number(time, "median"));
  g_assert_cmpfloat(number(time, "median"), <=, number(time, "high"));
  g_assert_cmpuint(json_array_size(json_object_get(time, "rounds")), >=, 6);
  g_assert_cmpstr(field(time, "clock"), ==, "host");
  g_assert_cmpstr(field(time, "cache"), ==, "hot");
  g_assert_cmpfloat(number(result, "flops"), ==, 240);
  g_assert_cmpfloat(number(result, "bytes"), ==, 4 * (20 + 30 + 24));
  json_t *end = json_array_get(r.lines, json_array_size(r.lines) - 1);
  g_assert_cmpfloat(0, <, number(end, "backend_seconds"));
  g_assert_cmpfloat(number(end, "backend_seconds"), <, number(end, "seconds"));
}

TEST(check_times_nothing) {
  g_auto(ran) r = judged("check -b cpu_ref " CASE);
  g_assert_null(json_object_get(result_with(&r, "verdict", "pass"), "time_ns"));
}

TEST(only_what_passed_is_timed_and_can_win) {
  g_auto(ran) r = judged("bench -b '" FAULTY ",algo=@(sleepy|misses_one)' " CASE);
  assert_status(r, 1);
  g_assert_null(json_object_get(result_with(&r, "algorithm", "misses_one"), "time_ns"));
  g_assert_true(g_regex_match_simple("sleepy +pass .* winner.*\n", r.out, 0, 0));
}

TEST(a_backend_that_stops_working_while_timed_is_caught) {
  g_auto(ran) r = judged("bench -b '" FAULTY ",algo=@(right|tires|crashes_late)' " CASE);
  json_t *tired = result_with(&r, "algorithm", "tires");
  assert_contains(field(tired, "reason"), "after timing\": ");
  g_assert_null(json_object_get(tired, "time_ns"));
  assert_contains(field(result_with(&r, "verdict", "crash"), "reason"), "while it was timed");
  g_assert_nonnull(json_object_get(result_with(&r, "algorithm", "right"), "time_ns"));
}

TEST(a_backend_that_remembers_its_last_answer_is_wrong) {
  for (int device = 0; device < 2; device++) {
    g_auto(ran) r =
        judged("bench -b '" FAULTY "%s,algo=@(sleepy|remembers_*)' 'softmax.fwd x=8x50'",
               device ? ",device=1" : "");
    g_assert_cmpstr(field(result_with(&r, "algorithm", "sleepy"), "verdict"), ==, "pass");
    assert_contains(field(result_with(&r, "algorithm", "remembers_by_ends"), "reason"), "probe ");
    assert_contains(field(result_with(&r, "algorithm", "remembers_by_content"), "reason"),
                    "it remembers work from one call to the next");
  }
}

TEST(ops_that_update_in_place_survive_being_timed) {
  g_auto(ran) r = judged("bench -b cpu_ref 'gemm a=4x5 b=5x6 beta=2' 'batchnorm.fwd x=4x3'");
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 3);
}

TEST(a_device_is_timed_by_its_own_clock_and_ranked_apart) {
  g_auto(ran) r = judged("bench -b cpu_ref,algo=sgemm -b '" FAULTY ",device=1,algo=*right' " CASE
                         " 'batchnorm.infer x=2x2'");
  assert_status(r, 0);
  json_t *time = json_object_get(result_with(&r, "backend", "faulty"), "time_ns");
  g_assert_cmpstr(field(time, "clock"), ==, "device");
  g_assert_cmpfloat(number(time, "median"), ==, 1e6);
  g_assert_true(
      g_regex_match_simple("sgemm +pass .* winner.*\n.*\n.* right +pass +1.00 ms .* winner "
                           "\\(tie\\)\n.*\n.*still_right .* tie\n",
                           r.out, 0, 0));
  const char *totals = strstr(r.out, "Total time on the device");
  assert_contains(totals, "4.00 ms");
  assert_contains(totals, "gemm 75%  batchnorm.infer 25%");
}

TEST(cold_times_say_so_on_the_host_and_on_a_device) {
  g_auto(ran) r = judged("bench --cold -b cpu_ref -b " FAULTY ",device=1,algo=right " CASE);
  assert_status(r, 0);
  json_t *time = json_object_get(result_with(&r, "backend", "faulty"), "time_ns");
  g_assert_cmpfloat(number(time, "median"), ==, 3e6);
  time = json_object_get(result_with(&r, "backend", "cpu_ref"), "time_ns");
  g_assert_cmpstr(field(time, "cache"), ==, "cold");
}

TEST(a_backend_can_ask_never_to_be_timed) {
  g_auto(ran) r = judged("bench -b " FAULTY ",algo=right,env.FAULTY_TABLE=untimed " CASE);
  assert_status(r, 0);
  g_assert_null(json_object_get(result_with(&r, "verdict", "pass"), "time_ns"));
}

TEST(one_element_that_goes_wrong_while_a_large_case_is_timed_is_caught) {
  g_auto(ran) r = judged("bench -b " FAULTY ",algo=slips_late 'gemm a=600x100 b=100x600'");
  assert_contains(field(result_with(&r, "verdict", "wrong"), "reason"), "after timing");
}

TEST(work_that_is_skipped_on_the_word_of_the_workspace_is_caught) {
  g_auto(ran) r = judged("bench -b " FAULTY ",algo=trusts_workspace " CASE);
  assert_contains(field(result_with(&r, "verdict", "wrong"), "reason"), "after timing");
}

TEST(only_the_field_can_win_though_all_that_passed_are_timed) {
  const char *flags[][2] = {{"", "tf32"},
                            {"--allow tf32 --deterministic", "nondeterministic"},
                            {"--allow tf32 --max-workspace 0", "workspace"},
                            {"--allow tf32", NULL}};
  for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
    g_auto(ran) r =
        judged("bench -b '" FAULTY ",algo=right,declares=\"tf32,nondeterministic\"' %s " CASE,
               flags[i][0]);
    json_t *result = result_with(&r, "verdict", "pass");
    g_assert_cmpfloat(number(result, "first_run_ns"), >, 0);
    g_autofree char *said = g_strconcat("may not win: ", flags[i][1], "\n", NULL);
    assert_contains(r.out, flags[i][1] ? said : "first call ");
    g_assert_true(!flags[i][1] == (strstr(r.out, "winner") != NULL));
  }
}
