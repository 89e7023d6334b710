/* The two real backends, on the real libraries. */
#include "tests/support/support.h"

/* Capped, so that newer processors test the same kernels. */
#define AVX2 "onednn,env.ONEDNN_MAX_CPU_ISA=AVX2"
#define AT_MOST_AVX512 "onednn,env.ONEDNN_MAX_CPU_ISA=AVX512_CORE_BF16"

static void expect_all_pass(const char *backend, const char *suite, int at_least) {
  g_auto(ran) r =
      judged("check -q --require-support -b '%s' %s", backend, write_text("a.suite", suite));
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >=, at_least);
}

static const char gemms[] =
    "gemm a={,3x}5x7 b={,3x}7x4 ta={0,1} tb={0,1} {alpha=1, alpha=0.3 beta=-2 bias=1}\n"
    "gemm a={1,9}x1 b=1x{1,9} ta=1 bias=1\n"
    "gemm a=3x70x90 b=90x50 c.layout={nchw,nhwc}\n"
    "gemm a=6x8 b=8x5 a.strides=11,1 b.offset=3 c.strides=1,7 beta=1 bias=1 bias.strides=2\n";

static const char convolutions[] =
    "let conv=conv.{fwd bias=1,dgrad,wgrad bias=1}\n"
    "let each=layout={nchw,nhwc} beta={0,0.5}\n"
    "${conv} x=3x8x7x6 w=16x8x1x1 ${each}\n"
    "${conv} x=3x8x7x6 w=6x4x3x2 groups=2 stride=2,1 pad=1,0 pad_end=2 ${each}\n"
    "${conv} x=2x3x40 w=5x3x3 dilation=64 pad=64 ${each}\n"
    "${conv} x=1x2x4x5x6 w=3x2x2x3x1 stride=1,2,3 pad=1 ${each}\n"
    "${conv} x=2x8x1x1 w=8x1x1x1 groups=8 ${each}\n"
    "${conv} x=2x16x70x70 w=2x16x3x3\n"
    "conv.fwd x=2x3x4x4 w=2x3x3x3 x.strides=150,40,10,2 y.strides=40,9,3,1 y.offset=1 beta=1\n"
    "conv.dgrad x=2x3x4x4 w=2x3x3x3 dx.strides=150,40,10,2 {dy,w}.layout=nhwc\n"
    "conv.wgrad x=2x3x4x4 w=2x3x3x3 {x,dy,dw}.layout=nhwc\n";

static const char norms[] =
    "batchnorm.{fwd,infer,bwd} x={5x3,2x70x3,3x9x1x1,2x17x3x2x2} layout={nchw,nhwc}\n"
    "batchnorm.fwd x=4x3x5 eps={0,0.1} momentum={0,1} y.layout=nhwc scale.strides=3\n"
    "batchnorm.bwd x=4x3x5 beta=0.5 dx.strides=40,7,1 dy.layout=nhwc\n"
    "batchnorm.{infer,bwd} x=1x4\n";

TEST(cpu_ref_passes_with_any_number_of_threads) {
  for (int threads = SANITIZED ? 3 : 1; threads <= 3; threads++) {
    g_autofree char *backend = g_strdup_printf("cpu_ref,env.OMP_NUM_THREADS=%d", threads);
    expect_all_pass(backend, gemms, 38);
    expect_all_pass(backend, convolutions, 69);
    expect_all_pass(backend, norms, 26);
  }
}

TEST(onednn_passes) {
  expect_all_pass(AVX2, gemms, 38);
  expect_all_pass(AVX2, convolutions, 69);
  expect_all_pass(AVX2, norms, 26);
}

TEST(the_reference_takes_every_type_and_view) {
  expect_all_pass("cpu_ref,algo=reference",
                  "let type=dtype={f64,f32,f16,bf16}\n"
                  "gemm a=3x40 b=40x5 bias=1 beta=0.9 alpha={0,1e-3,64} ${type}\n"
                  "gemm a=3x40 b=40x5 c.dtype={f64,f32,f16,bf16} ${type}\n"
                  "gemm a=2x4000 b=4000x3 {a,b}.strides=0,0 c.strides=3,2 ${type}\n"
                  "conv.{fwd w,dgrad w,wgrad x}.strides=1,1,1 x=2x3x6 w=2x3x3 pad=4 ${type}\n"
                  "batchnorm.{fwd,infer,bwd} x=2x3x1x2x1x2x1x2 x.strides=0,1,0,2,0,3,0,4 ${type}\n",
                  60);
}

TEST(cpu_ref_offers_its_reference_only_as_a_last_resort) {
  g_auto(ran) fast = shell(OPMATCH " explain -b cpu_ref 'conv.fwd x=1x4x4x4 w=4x4x1x1'");
  assert_lacks(fast.out, "reference");
  g_assert_true(g_regex_match_simple("gemm +workspace +0 B", fast.out, 0, 0));
  g_auto(ran) slow = shell(OPMATCH " explain -b cpu_ref 'conv.fwd x=1x4x4x4 w=4x4x1x1 dtype=f64'");
  assert_contains(slow.out, "reference");
}

TEST(onednn_lists_reordered_kernels_and_hides_ref_ones) {
  const char *line = "'conv.fwd x=2x16x8x8 w=16x16x3x3'";
  g_auto(ran) usual = shell(OPMATCH " explain -b " AVX2 " %s", line);
  assert_contains(usual.out, " jit:avx2+reorder ");
  assert_contains(usual.out, " x64:gemm:jit ");
  assert_lacks(usual.out, "ref:");
  g_auto(ran) asked = judged("check -b '" AVX2 ",algo=ref*' %s", line);
  assert_status(asked, 0);
  assert_contains(field(result_with(&asked, "verdict", "pass"), "algorithm"), "ref:");
}

TEST(onednn_names_the_key_that_it_refuses) {
  g_auto(ran) r = judged("check -b onednn 'gemm a=2x2 b=2x2 b.dtype=f64'");
  assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"), "b.dtype=f64");
}

TEST(the_known_onednn_fault_is_found_and_its_controls_pass) {
  g_auto(ran) cpu = shell("grep -qw avx2 /proc/cpuinfo");
  if (cpu.status != 0) {
    g_test_skip("the faulty kernel needs AVX2");
    return;
  }
  const char *backends =
      "-b one=" AVX2 ",env.OMP_NUM_THREADS=1 -b two=" AVX2 ",env.OMP_NUM_THREADS=2";
  g_auto(ran) r = judged(
      "check --timeout 5 %s 'conv.wgrad x=32x4x32x32 w=8x4x1x1 stride=2 layout=nhwc'", backends);
  assert_status(r, 1);
  g_assert_cmpint(count_verdicts(&r, "one", "wrong"), ==, 1);
  /* Two threads race over what was overrun, so it gives wrong weights, crashes or hangs. */
  g_assert_cmpint(count_verdicts(&r, "two", "pass"), ==, count_verdicts(&r, "one", "pass"));
  json_t *first = result_with(&r, "verdict", "wrong");
  g_assert_cmpstr(field(first, "algorithm"), ==, "jit_1x1:avx2+reorder");
  assert_contains(field(first, "reason"), "past the end of its workspace");

  g_auto(ran) controls = judged(
      "check %s 'conv.wgrad {x=32x8x32x32 w=8x8x1x1 stride=2, x=32x4x32x32 w=8x4x1x1} layout=nhwc'",
      backends);
  assert_status(controls, 0);
  result_with(&controls, "algorithm", "jit_1x1:avx2+reorder");
}

TEST(the_quick_suite_is_clean_and_has_many_ops) {
  g_auto(ran) r = judged("check -b cpu_ref -b " AVX2 " %s", sample_of("quick", 1));
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, "cpu_ref", "unsupported"), ==, 0);
  g_auto(ran) ops = shell(OPMATCH " cases quick | cut -d' ' -f1 | sort -u | wc -l");
  g_assert_cmpint(g_ascii_strtoll(ops.out, NULL, 10), >=, 34);
}

TEST(cpu_ref_has_a_kernel_for_every_case_but_in_f64) {
  g_auto(ran) r = shell(OPMATCH " cases edges | grep -v f64 | " OPMATCH " explain -b cpu_ref -");
  assert_contains(r.out, " sgemm+f32 ");
  assert_contains(r.out, " sgemm+copy ");
  assert_lacks(r.out, " reference ");
}

/* Smaller cases stay on one thread, and in one tile or band. */
TEST(cpu_refs_loops_share_large_cases_among_any_number_of_threads) {
  const char *cases = "let both=layout={nchw,nhwc}\n"
                      "binary a=5x70x9x11 b=70x1x1 fn=div ${both} dtype=f16\n"
                      "copy x=3x70x150 y.layout=nhwc y.dtype={f32,bf16}\n"
                      "reduce x=3x70x150 fn={mean,min} axes={0,1,2} ${both}\n"
                      "batchnorm.{fwd,bwd} x=5x70x9x11 ${both}\n"
                      "softmax.{fwd,bwd} x=2x21x700 axis=1 log={0,1}\n"
                      "layernorm.bwd {x=3500x8,x=7x20x10x20 axis=1 layout=nhwc}\n"
                      "{maxpool.fwd indices=1,avgpool.fwd,avgpool.bwd} x=1x80x50x60 kernel=3 "
                      "stride=2 pad=1 ${both}\n"
                      "maxpool.bwd x=2x8x50x60 kernel=3 stride=2 dtype={f32,bf16}\n"
                      "{gather x=9x50x30 indices=9x99x30,scatter_add x=9x99x30 y=9x50x30} axis=1\n"
                      "scatter_add x=500x130 y=90x130 axis=0 indices.strides=1,0\n"
                      "topk x=30x900 k={5,300}\n"
                      "rope{,_interleaved} x=2x4x64x64 cos=64x64 sin=64x64\n"
                      "groupnorm x=2x64x16x16 scale=64 shift=64\n";
  if (!skipped_as_slow())
    expect_all_pass("cpu_ref,env.OMP_NUM_THREADS=3", cases, 42);
}

static void expect_failures_only_in(const char *cases, const ran *r) {
  size_t i;
  json_t *result;
  json_array_foreach (r->results, i, result)
    if (json_object_get(result, "repeat") &&
        !g_regex_match_simple(cases, field(result, "case"), 0, 0))
      g_error("%s: %s", field(result, "repeat"), field(result, "reason"));
}

TEST(onednn_fails_on_edges_only_where_the_docs_say) {
  if (skipped_as_slow())
    return;
  g_auto(ran) r = judged("check -q --timeout 10 -b " AVX2 " %s", sample_of("edges", 5));
  expect_failures_only_in("^rmsnorm.bwd |^(layer|rms)norm.* d?[xy].strides=16"
                          "|^softmax.bwd .* dx\\.|^conv.wgrad (x=32x4x32x32 |.* (x|dy).strides=)",
                          &r);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 200);
}

TEST(the_quick_suite_is_clean_past_avx2_too) {
  if (skipped_as_slow())
    return;
  g_auto(ran) r = judged("check -q -b " AT_MOST_AVX512 " quick");
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 100);
}

TEST(norms_may_leave_out_their_statistics) {
  const char *suite = "{layer,rms}norm.fwd x=3x5x17 stats=0\n";
  expect_all_pass("cpu_ref", suite, 2);
  expect_all_pass(AVX2, suite, 2);
  expect_all_pass("cuda_emulated", suite, 2);
  g_auto(ran) old = judged("check -b " FAULTY
                           ",algo=right,env.FAULTY_TABLE=first 'rmsnorm.fwd x=3x8 stats={0,1}'");
  assert_contains(field(result_with(&old, "verdict", "unsupported"), "reason"), "newer");
}

TEST(a_plugin_from_before_the_small_types_is_never_handed_one) {
  g_auto(ran) r = judged("check -b " FAULTY ",algo=right,env.FAULTY_TABLE=first,crash_in=list "
                         "'copy x=8 y.dtype={e4m3,e2m1}' 'gemm a=2x4 b=4x2 b.dtype=i8' "
                         "'gemm a=2x2x2x4 b=4x2'");
  g_assert_cmpint(count_verdicts(&r, NULL, "unsupported"), ==, 4);
}

TEST(cpu_ref_passes_each_scheme_of_small_types) {
  g_auto(ran) r = judged("check -q --require-support -b cpu_ref %s", sample_of("quantized", 3));
  assert_status(r, 0);
  expect_all_pass(
      "cpu_ref,algo=codes",
      "gemm a={1,5}x1056 b=1056x38 tb={0,1} b.dtype={u4,i8} b_scale=33x38 b_zero=33x38\n"
      "gemm a=1x70 b=70x38 tb={0,1} b.dtype={i4,e2m1,e4m3} b_scale=1x38\n",
      14);
}

TEST(a_gradient_may_go_to_padding_that_ties_with_the_maximum) {
  if (skipped_as_slow())
    return;
  expect_all_pass(AVX2, "maxpool.bwd x=19x17x65x3 kernel=2 pad=1", 1);
}

TEST(a_plain_sum_of_logits_that_repeat_raises_no_false_alarm) {
  g_auto(ran) r = judged("check -b cpu_ref --seed 8 'softmax.fwd x=32x1000'");
  assert_status(r, 0);
}

TEST(onednn_swaps_operands_that_commute_to_reach_a_fast_kernel) {
  g_auto(ran) r = judged("check -b '" AVX2 ",algo=jit*' 'binary a=48 b=8x48 fn={add,mul,max}'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 3);
  expect_all_pass(AVX2, "binary a=48 b=8x48 fn={sub,div}\n", 2);
}
