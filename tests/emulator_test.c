/* The emulator: what it catches, and how its backend takes part in a run. */
#include "tests/support/support.h"

#define CUTE_TABLES "tests/cuda/cute_tables"
#define TILED "gemm a=130x200 b=200x64 dtype=f16"
#define ATTENTION "q=1x1x40x8 k=1x1x130x8 dtype=f16"

enum { WATCHES_ACCESSES = !SANITIZED };

/* Its reports go to a file, since here they are wanted. */
static ran seeded(const char *fault, const char *algorithm, const char *text) {
  return judged("check -b tests/cuda/seeded.so,sms=1,algo=%s,env.SEEDED_FAULT=%s '%s' 2>%s",
                algorithm, fault, text, scratch_path("reports"));
}

static void expect_caught(const char *fault, const char *algorithm, const char *text,
                          const char *pattern) {
  g_auto(ran) r = seeded(fault, algorithm, text);
  assert_status(r, 1);
  const char *reason = field(json_array_get(r.results, 0), "reason");
  if (WATCHES_ACCESSES && !g_regex_match_simple(pattern, reason, 0, 0))
    g_error("%s in %s: %s", fault, algorithm, reason);
}

TEST(no_barrier_can_go_missing_unnoticed) {
  if (!WATCHES_ACCESSES) {
    expect_caught("barrier0", "mma_128x64", TILED, "");
    return;
  }
  static const struct {
    const char *algorithm, *text;
    int barriers;
  } kernels[] = {
      {"mma_128x64", TILED, 3},
      {"fma_64x64", "gemm a=70x64 b=64x64", 3},
      {"direct", "gemm a=300x100 b=100x8", 3},
      {"direct", "conv.wgrad x=2x8x99 w=8x8x3", 3},
      {"online", "attention.fwd q=1x1x32x8 k=1x1x70x8", 3},
      {"mma_prefill", "attention.fwd " ATTENTION, 2},
      {"mma_decode", "attention.fwd q=1x1x1x8 k=1x1x260x8 dtype=f16", 3},
      {"mma", "attention.bwd " ATTENTION, 2},
      {"plain", "attention.bwd q=1x1x2x8 k=1x1x40x8", 2},
      {"log_space", "ctc x=90x1x5 target_lengths=40", 2},
  };
  for (size_t k = 0; k < G_N_ELEMENTS(kernels); k++)
    for (int barrier = 0; barrier <= kernels[k].barriers; barrier++) {
      g_autofree char *fault = g_strdup_printf("barrier%d", barrier);
      if (barrier < kernels[k].barriers) {
        expect_caught(fault, kernels[k].algorithm, kernels[k].text,
                      "with no barrier since|nothing has written|before the cp.async");
      } else { /* there is none of that number, so the list is whole */
        g_auto(ran) r = seeded(fault, kernels[k].algorithm, kernels[k].text);
        assert_status(r, 0);
      }
    }
}

TEST(a_barrier_that_a_thread_skips_is_an_error_and_no_hang) {
  expect_caught("divergent", "direct", "gemm a=8x8 b=8x8",
                "waits at plugins/cuda_native/direct.cu|no barrier since|nothing has written");
}

TEST(a_missing_or_lax_wait_for_cp_async_is_caught) {
  expect_caught("no_wait", "mma_128x64", TILED, "before the cp.async to it has been waited for");
  expect_caught("lax_wait", "mma_128x64", TILED, "before the cp.async to it has been waited for");
  expect_caught("lax_wait", "mma_prefill", "attention.fwd " ATTENTION, "before the cp.async");
  expect_caught("lax_wait", "mma", "attention.bwd " ATTENTION, "before the cp.async");
  expect_caught("lax_wait", "fma_64x64", "gemm a=70x40 b=40x64", "before the cp.async");
}

TEST(a_shared_array_that_is_too_short_is_caught) {
  expect_caught("overflow", "mma_128x64", TILED,
                "writes [48] bytes at byte \\d+ of (rows|columns), which has");
  g_auto(ran) reports = shell("grep -c 'ERROR.*use-after-poison' %s", scratch_path("reports"));
  g_assert_cmpstr(reports.out, ==, WATCHES_ACCESSES ? "0\n" : "1\n");
}

TEST(the_fragment_layouts_are_those_of_cute) {
  if (skipped_without(CUTE_TABLES))
    return;
  g_auto(ran) r = shell(CUTE_TABLES);
  g_assert_cmpstr(r.out, ==, "1856 agree, 0 differ\n");
}

/* Most are in f64, which the kernels lack. Those are checked in f32, on drawn inputs. */
TEST(the_vectors_pass) {
  g_auto(ran) r = judged("replay -q -b 'cuda_emulated,algo=*' tests/vectors/*.safetensors");
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, "cuda_emulated", "pass"), >, 100);
  g_autoptr(GString) rest = g_string_new(NULL);
  size_t i;
  json_t *result;
  json_array_foreach (r.results, i, result)
    if (g_str_equal(field(result, "verdict"), "unsupported"))
      g_string_append_printf(rest, "%s\n", field(result, "case"));
  g_auto(ran) narrowed =
      judged("check -q -b cuda_emulated --with dtype=f32 %s", write_text("rest.suite", rest->str));
  assert_status(narrowed, 0);
  json_array_foreach (narrowed.results, i, result)
    if (g_str_equal(field(result, "verdict"), "unsupported") &&
        !strstr(field(result, "reason"), "newer than")) { /* a new op need have no kernel */
      g_auto(GStrv) words = g_strsplit(field(result, "case"), " ", 2);
      g_autofree char *lack = g_strconcat("there is no kernel for ", words[0], NULL);
      assert_contains(field(result, "reason"), lack);
    }
  g_assert_cmpint(count_verdicts(&narrowed, NULL, "pass"), >, 100);
}

TEST(it_runs_only_when_named_and_is_never_timed) {
  g_auto(ran) unnamed = judged("check 'copy x=4'");
  g_assert_cmpint(count_verdicts(&unnamed, "cuda_emulated", "pass"), ==, 0);
  g_auto(ran) named = judged("bench -b cuda_emulated 'copy x=4'");
  g_assert_null(json_object_get(result_with(&named, "verdict", "pass"), "time_ns"));
}

TEST(sm_75_gets_the_fma_tiles_for_half_types) {
  g_auto(ran) r = judged("check -b cuda_emulated,arch=75 'gemm a=70x40 b=40x64 dtype={f32,f16}'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 6);
  assert_lacks(r.out, "mma_");
  assert_lacks(r.out, "tf32");
}

static void expect_offered(const char *options, const char *text, const char *algorithms) {
  g_auto(ran) r =
      shell(OPMATCH " explain -b cuda_emulated%s '%s' | awk '/workspace/ {printf \"%%s \", $2}'",
            options, text);
  g_assert_cmpstr(r.out, ==, algorithms);
}

TEST(attention_is_offered_the_kernels_that_suit_it) {
  expect_offered("", "attention.fwd q=1x8x512x64 k=1x2x512x64 dtype=f16", "mma_prefill ");
  expect_offered("", "attention.fwd q=1x8x8x64 k=1x2x512x64 dtype=f16", "mma_prefill mma_decode ");
  expect_offered("", "attention.ragged q=4x8x64 k=64x16x2x64 batch=4 dtype=bf16", "mma_decode ");
  expect_offered("", "attention.fwd q=1x8x1x64 k=1x2x512x64 dtype=f16 k.offset=1", "online ");
  expect_offered(",arch=75", "attention.fwd q=1x8x1x64 k=1x2x512x64 dtype=f16", "online ");
  expect_offered(",arch=86", "attention.fwd q=1x1x512x128 k=1x1x512x128 dtype=f16", "mma_prefill ");
  expect_offered("", "attention.bwd q=1x1x64x256 k=1x1x64x256 dtype=f16", "mma ");
  expect_offered(",arch=86", "attention.bwd q=1x1x64x256 k=1x1x64x256 dtype=f16", "plain ");
}

TEST(attention_splits_its_keys_only_if_the_gpu_would_be_idle) {
  g_auto(ran) r =
      shell(OPMATCH " explain -b cuda_emulated 'attention.fwd q=1x32x1x128 k=1x8x8192x128 "
                    "dtype=f16' 'attention.fwd q=128x32x1x128 k=128x8x8192x128 dtype=f16'");
  g_assert_true(
      g_regex_match_simple("workspace +[0-9.]+ MiB.*workspace +0 B", r.out, G_REGEX_DOTALL, 0));
}

TEST(attention_takes_more_lengths_than_one_launch_has_room_for) {
  g_autoptr(GString) lengths = g_string_new("key_lengths=1");
  for (int item = 1; item < 83; item++)
    g_string_append_printf(lengths, ",%d", 1 + item % 3);
  g_auto(ran) r =
      judged("check -q -b cuda_emulated 'attention.ragged q=83x1x8 k=120x2x1x8 batch=83 %s "
             "dtype=f16' 'attention.bwd q=83x1x1x2 k=83x1x3x2 %s'",
             lengths->str, lengths->str);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 2);
}

TEST(what_outgrows_32_bits_falls_to_the_plain_kernel) {
  g_auto(ran) huge =
      shell(OPMATCH " explain -b cuda_emulated 'conv.fwd x=300x64x512x512 w=64x64x1x1'");
  g_assert_true(g_regex_match_simple("^[^\n]*\n[^\n]* plain [^\n]*\n$", huge.out, 0, 0));
  g_auto(ran) far =
      judged("check -b cuda_emulated 'conv.fwd x=1x2x3x3x3 w=2x2x2x2x2 pad=600 stride=400'");
  g_assert_cmpstr(field(result_with(&far, "verdict", "pass"), "algorithm"), ==, "plain");
}

TEST(its_options_are_checked) {
  assert_refused("check -b cuda_emulated,order=any 'copy x=1'",
                 "expected shuffle, forward or reverse");
  assert_refused("check -b cuda_emulated,sms=0 'copy x=1'", "from 1 to 999");
  assert_refused("check -b cuda_emulated,arch=sm_90 'copy x=1'", "expected 75 or later");
}
