/* The shipped CUDA header, on a stand-in for the runtime. */
#include "tests/support/support.h"

#define COPIER "tests/cuda/copier.so"
#define CASE "'copy x=64'"

static double median_of(const ran *r, const char *algorithm) {
  json_t *time = json_object_get(result_with(r, "algorithm", algorithm), "time_ns");
  return json_number_value(json_object_get(time, "median"));
}

TEST(the_clock_counts_kernels_on_any_stream_and_not_their_launches) {
  if (skipped_without(COPIER))
    return;
  g_auto(ran) r = judged("bench -b '" COPIER ",algo=@(right|strays)' " CASE);
  assert_status(r, 0);
  g_assert_cmpfloat_with_epsilon(median_of(&r, "right"), 20000, 1);
  g_assert_cmpfloat_with_epsilon(median_of(&r, "strays"), 20000, 1);
}

TEST(a_time_that_has_the_hosts_in_it_says_so) {
  if (skipped_without(COPIER))
    return;
  g_auto(ran) r = judged("bench -b '" COPIER ",algo=synchronises' " CASE);
  assert_contains(field(result_with(&r, "verdict", "pass"), "note"), "it waits for the GPU");
}

TEST(an_old_driver_still_times_the_given_stream) {
  if (skipped_without(COPIER))
    return;
  g_auto(ran) r = judged("bench -b " COPIER ",algo=right,env.PRETEND_OLD_DRIVER=1 " CASE);
  g_assert_cmpfloat_with_epsilon(median_of(&r, "right"), 20000, 1);
}

TEST(a_cold_time_follows_a_flush_of_the_cache) {
  if (skipped_without(COPIER))
    return;
  g_auto(ran) r = judged("bench --cold -b " COPIER ",algo=right " CASE);
  g_assert_cmpfloat_with_epsilon(median_of(&r, "right"), 40000, 1);
}

TEST(each_mishap_gets_its_verdict_and_the_next_algorithm_still_runs) {
  if (skipped_without(COPIER))
    return;
  static const struct {
    const char *algorithm, *verdict, *reason;
  } expected[] = {
      {"faults", "error", "cudaErrorIllegalAddress"},
      {"misconfigured", "error", "a kernel's launch gave"},
      {"right", "pass", ""}, /* only in a new worker, since `faults` broke the first for good */
      {"synchronises", "pass", ""},
      {"overruns", "wrong", "past the end of y"},
      {"greedy", "unsupported", "the GPU has no room"},
  };
  g_auto(ran) r = judged("check -b " COPIER " " CASE);
  for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
    json_t *result = result_with(&r, "algorithm", expected[i].algorithm);
    g_assert_cmpstr(field(result, "verdict"), ==, expected[i].verdict);
    assert_contains(field(result, "reason"), expected[i].reason);
  }
}

TEST(the_chosen_gpu_and_its_settings_are_recorded) {
  if (skipped_without(COPIER))
    return;
  g_auto(ran) r = judged("check -b " COPIER ",gpu=1,algo=right,env.NVIDIA_TF32_OVERRIDE=0 " CASE);
  json_t *backend = json_array_get(json_object_get(json_array_get(r.lines, 0), "backends"), 0);
  g_assert_cmpstr(field(backend, "hardware"), ==,
                  "GPU, Pretend B, sm_90, 4 SMs; driver for CUDA 13.1, NVIDIA_TF32_OVERRIDE=0");
  assert_refused("check -b " COPIER ",gpu=2 " CASE, "gpu=2: the last GPU that CUDA sees is 1");
  assert_refused("check -b " COPIER ",gpu=-1 " CASE, "expected a GPU's number");
  assert_refused("check -b " COPIER ",gpus=1 " CASE, "no option 'gpus', only gpu");
}
