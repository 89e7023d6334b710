/* Defined ops that are a convolution or a matrix product and then element-wise steps, on oneDNN. */
#include "tests/support/support.h"

/* Capped, so that newer processors test the same kernels. */
#define AVX2 "onednn,env.ONEDNN_MAX_CPU_ISA=AVX2"

/* Each case passes on all of its algorithms, some fused and some not. */
static void expect_both_ways(const char *backend, const char *suite, int cases) {
  const char *path = write_text("a.suite", suite);
  for (const char *const *way = (const char *[]){"fused", "unfused", NULL}; *way; way++) {
    g_auto(ran) r = judged("check -q --require-support -b '%s,algo=%s:*%s' %s", backend, *way,
                           SANITIZED ? ",top=1" : "", path);
    assert_status(r, 0);
    g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >=, cases);
  }
}

TEST(the_librarys_ops_pass_fused_and_unfused) {
  expect_both_ways(AVX2,
                   "conv_bias_act x=2x8x6x5 w=6x4x3x2 bias=6 groups=2 stride=2 pad=1 dilation=2 "
                   "layout={nchw,nhwc}\n"
                   "conv_bias_act {x=2x3x9 w=4x3x3, x=1x2x3x4x3 w=4x2x2x1x2} bias=4 fn=tanh\n"
                   "linear_bias_act x=5x7 w=4x7 bias=4 slope=0.3 "
                   "fn={relu,leaky_relu,sigmoid,tanh,gelu,gelu_tanh,silu}\n"
                   "linear_bias_act x={7,2x3x7} w=4x7 bias=4 bias.strides=2\n",
                   13);
}

TEST(what_a_user_writes_passes_fused_and_unfused) {
  expect_both_ways(AVX2,
                   "op residual(x, w, scale, shift, r) -> y\n"
                   "  h = conv(x, w, pad=1, pad_end=(1, 2))\n"
                   "  y = relu(r + (h * scale[:, none, none] + shift[:, none, none]))\n"
                   "end\n"
                   "residual x=2x3x4x4 w=8x3x3x3 scale=8 shift=8 r=2x8x4x5 r.layout={nchw,nhwc}\n"
                   "op block(x, w, b, r) -> y; y = gelu(x @ w + b) + r; end\n"
                   "block x=2x5x6 w=6x8 b={8,5x1} r=2x5x8\n"
                   "op scores(q, k, mask) -> y; y = 30 * tanh((q @ k.T / 8 + mask) / 30); end\n"
                   "scores q=2x3x5x4 k=2x1x7x4 mask=5x7\n"
                   "op reversed(x, w, r, d: between(1, 2)) -> y; y = r - (1 - x @ w) / d - r; end\n"
                   "reversed x=5x6 w=6x5 r=5 d=5x1\n",
                   6);
}

TEST(transposes_and_reshapes_are_views_on_both_sides_of_the_product) {
  expect_both_ways(AVX2,
                   "op turned(x, w, r, m) -> y\n"
                   "  h = permute(reshape(x, (2, 3, -1)) @ w.T, (1, 2, 0))\n"
                   "  y = minimum(maximum(h - r.T, m), 6)\n"
                   "end\n"
                   "turned x=6x5 w=4x5 r=2x4 m=3x1x1\n"
                   "op flat(x, w, r) -> y; y = -flatten(conv(x, w), 1) * r; end\n"
                   "flat x=2x4x5x5 w=8x4x3x3 r={72,2x1}\n",
                   3);
}

TEST(each_function_is_the_one_that_the_graph_names) {
  static const char *const functions[] = {"elu(h, 0.5)",
                                          "softplus(h)",
                                          "mish(h)",
                                          "hardsigmoid(h)",
                                          "hardswish(h)",
                                          "exp(h)",
                                          "exp2(h)",
                                          "round(h)",
                                          "h ** 2",
                                          "clamp(h, -1, 2)",
                                          "log(abs(h) + 1)",
                                          "sqrt(abs(h))",
                                          "rsqrt(abs(h) + 1)",
                                          "3 / (abs(h) + 1)",
                                          "(abs(h) + 1) ** 1.7",
                                          "h - 2"};
  g_autoptr(GString) suite = g_string_new(NULL);
  for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
    g_string_append_printf(suite, "op f%zu(x, w) -> y; h = x @ w; y = %s; end\nf%zu x=5x4 w=4x9\n",
                           i, functions[i], i);
  expect_both_ways(SANITIZED ? AVX2 : AVX2 ",top=1", suite->str, G_N_ELEMENTS(functions));
}

TEST(a_key_of_the_op_is_not_taken_for_a_key_of_gemm_or_conv) {
  expect_both_ways(AVX2,
                   "op scaled(a, b, alpha=2, beta=3) -> c; c = alpha * (a @ b) + beta; end\n"
                   "scaled a=5x6 b=6x7\n"
                   "op strided(x, w, stride: int = 3, groups: int = 2) -> y\n"
                   "  y = conv(x, w) * stride + groups\n"
                   "end\n"
                   "strided x=2x4x6 w=4x4x2\n",
                   2);
}

TEST(an_unfused_value_is_stored_in_a_half_type_only_where_it_is_named) {
  g_auto(ran) cpu = shell("grep -qw avx512_bf16 /proc/cpuinfo");
  if (cpu.status != 0) {
    g_test_skip("oneDNN's bf16 kernels need AVX-512 with bf16");
    return;
  }
  const char *backend = "onednn,env.ONEDNN_MAX_CPU_ISA=AVX512_CORE_BF16";
  const char *suite = "op named(x, w, r) -> y; h = x @ w; y = h - r; end\n"
                      "op unnamed(x, w, r) -> y; y = x @ w - r; end\n"
                      "{named,unnamed} x=32x32 w=32x32 r=32x32 dtype=bf16\n";
  expect_both_ways(backend, suite, 2);
  /* With no reorder, the steps work on y itself. */
  g_auto(ran) r =
      judged("check -b '%s,algo=unfused:*bf16' %s", backend, write_text("a.suite", suite));
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 0);
  size_t i;
  json_t *result;
  json_array_foreach (r.results, i, result)
    if (g_str_has_prefix(field(result, "case"), "unnamed"))
      assert_lacks(field(result, "algorithm"), "unfused");
}

TEST(it_declares_the_habits_of_its_steps_and_no_others) {
  g_auto(ran) relu = shell(OPMATCH " explain -b " AVX2 " 'linear_bias_act x=4x4 w=4x4 bias=4'");
  assert_contains(relu.out, "declares drops_nan");
  g_auto(ran) bare =
      shell(OPMATCH " explain -b " AVX2 " 'linear_bias_act x=4x4 w=4x4 bias=4 fn=identity'");
  assert_contains(bare.out, " fused:");
  assert_lacks(bare.out, "unfused:");
  assert_lacks(bare.out, "ref:");
  assert_lacks(bare.out, "declares");
}

TEST(a_refusal_names_the_step_at_fault) {
  static const char *const refusals[][3] = {
      {"y = softmax(x @ w)", "", "the step div in softmax: both of its operands are computed"},
      {"y = sum(x @ w, 0)", "", "the step sum: it has no such element-wise function"},
      {"y = cos(linear(x, w))", "", "the step cos: it has no such"},
      {"y = w / (x @ w)", "", "the step div: it has no such element-wise function with the"},
      {"y = relu(x) @ w", "", "the step product in matmul: it takes the result of relu"},
      {"y = x @ w @ w", "", "it takes the result of matmul"},
      {"y = x @ w + exp(w)", "", "the step add: both of its operands are computed"},
      {"y = x @ w + w[:, none]", "", "the step add: it broadcasts the computed value"},
      {"y = reshape(x, (2, 8)).T @ w[:2]", "x.strides=5,1", "the strides of x do not let it"},
      {"y = flatten(x @ w) + flatten(w.T)", "", "the strides of w do not let it"},
      {"y = reshape(x @ w, (2, 8))", "y.strides=1,2", "the step reshape: y has no view"},
      {"y = -(-(-(-(-(-(-(-(-(-(-(-(-(x @ w)))))))))))))", "", "neg: 12 steps follow it"},
      {"y = x + w", "", "has no convolution or matrix product"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
    g_auto(ran) r = judged("check -b onednn 'op f(x, w) -> y; %s; end' 'f x=4x4 w=4x4 %s'",
                           refusals[i][0], refusals[i][1]);
    assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"), refusals[i][2]);
  }
  g_auto(ran) r = shell(OPMATCH " explain -b onednn 'op f(x, w) -> h, y; h = x @ w; y = -h; end' "
                                "'f{,.bwd} x=4x4 w=4x4' | tr -s ' \\n' ' '");
  assert_contains(r.out, "f has more than one output");
  assert_contains(r.out, "f.bwd is a backward pass");
}

TEST(an_op_is_not_mistaken_for_one_whose_name_is_like_its_own) {
  static const char *const names[] = {"act", "conv", "binary_not", "reduce2", "gem", "copy_of"};
  g_autoptr(GString) suite = g_string_new(NULL);
  for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
    g_string_append_printf(suite, "op %s(x, fn=relu|add|sum) -> y; y = cos(x); end\n%s x=4x4\n",
                           names[i], names[i]);
  g_auto(ran) r = judged("check -b onednn -b cuda_emulated %s", write_text("a.suite", suite->str));
  g_assert_cmpint(count_verdicts(&r, NULL, "unsupported"), ==, 2 * G_N_ELEMENTS(names));
}
