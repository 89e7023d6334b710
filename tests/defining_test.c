/* Defined ops, as a user meets them: the language's messages, and each command. */
#include "core/base/text.h"
#include "tests/graphs/sampling.h"
#include "tests/support/support.h"

#define GATED_HEAD "op gated_head(x, w, g) -> y\n  h = x @ w\n  y = tanh(h) * softmax(g, -1)\nend\n"
#define ITS_CASE "gated_head x=4x20 w=20x33 g=4x33\n"

static void expect_message(const char *suite, const char *part) {
  g_autofree char *arguments = g_strconcat("cases ", write_text("my.suite", suite), NULL);
  assert_refused(arguments, part);
}

TEST(a_mistake_is_told_with_its_place_and_cause) {
  static const char *const mistakes[][2] = {
      {"op f(x) -> y\n y = tnah(x)\nend",
       "my.suite:2: there is no function 'tnah'; did you mean tanh?"},
      {"op f(x) -> y\n\n y = x + z\nend", "my.suite:3: there is no value 'z'"},
      {"op f(x) -> y\n y = x\n", "my.suite:3: op f has no `end`"},
      {"op f(x) -> y\n y = x\nf x=3\n", "my.suite:3: expected NAME = VALUE, or the `end` of op f"},
      {"op f(x) -> y\n y = x\nop g(x) -> y\n y = x\nend", "my.suite:3: op f has no `end`"},
      {"op f(x) -> y\n z = x\nend", "no line has given its output y"},
      {"op f(x) -> y\n y = exp(x\nend", "my.suite:2: expected ')'; is a bracket never closed?"},
      {"op f(x) -> y\n y = x ^ 2\nend", "my.suite:2: a power is written with **"},
      {"op f(x) -> y\n y = torch.exp(x)\nend", "a function has no prefix, as in exp(x)"},
      {"op f(x) -> y\n y = sum(x, dim=1)\nend", "sum has no argument 'dim'; it takes x, axis"},
      {"op f(x) -> y\n y = act(x, swish)\nend", "'swish' is not a choice here"},
      {"op f(x, X) -> y\n y = x\nend", "x comes twice"},
      {"op f(x) -> x\n x = x\nend", "the output needs another name"},
      {"op f(x: postive) -> y\n y = x\nend", "did you mean positive?"},
      {"op gemm(x) -> y\n y = x\nend", "my.suite:1: cannot define gemm"},
      {"op f(x, dtype) -> y\n y = x\nend", "every case has a key 'dtype'"},
      {"copy x=3\nend", "my.suite:2: this `end` follows no"},
      {GATED_HEAD "gated_head x=4x20 w=30x33 g=4x33",
       "my.suite:2: in `h = x @ w`, 4x20 has 20 columns but 30x33 has 30 rows"},
      {GATED_HEAD "gated_head x=4x20 w=20x33 g=4x34", "4x33 and 4x34 do not broadcast"},
      {GATED_HEAD "gated_head x=4x20 w=20x33", "my.suite:5: gated_head needs g="},
      {GATED_HEAD "gated_haed x=1", "did you mean gated_head?"},
      {"op f(x) -> y; y = mean(x, 2); end\nf x=3x4", "3x4 has no axis 2"},
      {"op f(x) -> y; y = max(x, x); end\nf x=3", "see maximum and minimum"},
      {"op f(x) -> y; y = reshape(x, (5, -1)); end\nf x=3x4", "3x4 cannot take the shape 5x-1"},
      {"op f(x) -> y; y = x[3:]; end\nf x=3", "has no elements"},
      {"op f(w, i) -> y; y = w[i]; end\nf w=3 i=2", "declared NAME: index"},
      {"op f(w, i: index) -> y; y = w * i; end\nf w=3 i=3", "declare it i: index(N)"},
      {"op f(x, dx) -> y; y = x + dx; end\nf.bwd x=3 dx=3", "two tensors named dx"},
      {"op rmsnorm(x) -> y; y = x; end\nrmsnorm.bwd x=3", "opmatch has its own op of that name"},
      {GATED_HEAD "op gated_head(x) -> y; y = x; end",
       "my.suite:5: gated_head has another definition"},
      {"op silu(x) -> y; y = 2 * x; end\nop f(x) -> y; y = silu(x); end",
       "my.suite:2: silu is both a built-in"},
      {"op f(x, i: index) -> y; y = x[0, :, i]; end\nf x=2x3x4 i=3", "NumPy and PyTorch differ"},
      {"cross mse\nop mse(x) -> y; y = x; end", "the library's mse is already in use"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++)
    expect_message(mistakes[i][0], mistakes[i][1]);
}

static void expect_limit(const char *start, const char *piece, int times, const char *part) {
  g_autoptr(GString) suite = g_string_new(start);
  for (int i = 0; i < times; i++)
    g_string_append(suite, piece);
  expect_message(g_string_append(suite, "\nend\nf x=3\n")->str, part);
}

TEST(what_is_past_a_limit_is_refused) {
  expect_limit("op f(x) -> y\ny = ", "(", 100000, "nested at most 64 deep");
  expect_limit("op f(x) -> y\ny = ", "-", 100000, "nested at most 64 deep");
  expect_limit("op f(x) -> y\ny = x", " if 1 else x", 4000, "nested at most 64 deep");
  expect_limit("op f(x) -> y\ny = x", " + x", 5000, "nested more than 400 deep");
  expect_limit("op f(x) -> y\ny = x", "\ny = y * y", 100000, "at most 20000 words");
  expect_limit("op f(x) -> y\ny = x", "\ny = gelu(y)", 2000, "more than 10000 steps");
  g_autoptr(GString) doubling = g_string_new("op f0(x) -> y; y = x; end\n");
  for (int i = 1; i < 60; i++)
    g_string_append_printf(doubling, "op f%d(x) -> y; y = f%d(f%d(size(x))); end\n", i, i - 1,
                           i - 1);
  expect_message(g_string_append(doubling, "f59 x=3")->str, "more than 10000 steps");
}

TEST(dimensions_of_size_1_leave_room_for_the_others) {
  g_auto(ran) r =
      judged("check -b cpu_ref 'op f(x, w, a, b, c) -> y; y = conv(x, w) * a * b + c; end' "
             "'f x=2x3x5x5x5 w=4x3x2x2x2 a=4x1x1x1 b=4x1x1x1 c=4x1x1x1'");
  assert_status(r, 0);
}

TEST(a_definition_is_the_same_however_it_is_typed) {
  g_auto(ran) plain = shell(OPMATCH " cases %s", write_text("plain.suite", GATED_HEAD ITS_CASE));
  g_assert_cmpstr(
      plain.out, ==,
      "op gated_head(x, w, g) -> y; h = x @ w; y = tanh(h) * softmax(g, -1); end\n" ITS_CASE);
  const char *const others[] = {
      plain.out,
      "\xef\xbb\xbf  OP Gated_Head ( X,W ,G )->Y # a head\r\n\r\n\tH=X@W\r\n"
      " Y = TANH( H )*\xc2\xa0Softmax(G,\r\n - 1) \r\nEND # done\r\n" ITS_CASE,
      ITS_CASE GATED_HEAD GATED_HEAD};
  for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
    g_auto(ran) r = shell(OPMATCH " cases %s", write_text("other.suite", others[i]));
    g_assert_cmpstr(r.out, ==, plain.out);
  }
}

/* x is 0, 1, 2 and so on, in two rows of three. */
static void expect_values(const char *expression, const char *values) {
  g_autofree char *suite = g_strdup_printf(
      "op f(p, k=2, fn=relu|gelu) -> y; x = reshape(iota(6), (2, 3)); y = %s; end\nf p=1",
      expression);
  g_autoptr(GError) error = NULL;
  g_autoptr(om_case) c = case_in(suite, "", "", &error);
  g_assert_no_error(error);
  g_auto(sampled) s = sample_case(c, 1);
  g_autoptr(GString) got = g_string_new(NULL);
  om_append_integers(got, c->tensors[1].dims, c->tensors[1].rank, "x");
  for (int64_t i = 0; i < om_element_count(&c->tensors[1]); i++)
    g_string_append_printf(got, " %g%s", s.tensors[1][i] + 0.0,
                           s.request.errors[1][i] > 1e-4 ? "?" : "");
  g_assert_cmpstr(got->str, ==, values);
}

TEST(expressions_mean_what_they_do_in_numpy) {
  static const char *const rows[][2] = {
      {"-x ** 2 + 2 ** -1 * 2", "2x3 1 0 -3 -8 -15 -24"},
      {"2 ** 3 ** 2 - 8 / 4 / 2", "1 511"},
      {"(x - 4) // 3", "2x3 -2 -1 -1 -1 0 0"},
      {"(x - 4) % 3", "2x3 2 0 1 2 0 1"},
      {"(x > 0) & ~(x == 4) | (x >= 9)", "2x3 0 1 1 1 0 1"},
      {"x.T[::-1, 1]", "3 5 4 3"},
      {"x[..., none, -k:]", "2x1x2 1 2 4 5"},
      {"x[:, 2 - iota(2)]", "2x2 2 1 5 4"},
      {"x[0, iota(3) - 1]", "3 2 0 1"},
      {"x[1, cast(iota(6) / 2, i64)] + floor(x / 4)[1, 1] * floor(size(x) * 0.5)", "6 6 6 7 7 8 8"},
      {"x.sum(0) + mean(x)", "1x3 5.5 7.5 9.5"},
      {"stack([x[0], x[1]], -1)", "3x2 0 3 1 4 2 5"},
      {"x @ x[0]", "2 5 14"},
      {"pad(cumsum(x, 1)[1], 1, 0, value=9)", "4 9 3 7 12"},
      {"argmin(abs(x - 3.2), 1)", "2x1 2 0"},
      {"x.shape[1] if fn == gelu else size(x)", "1 6"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
    expect_values(rows[i][0], rows[i][1]);
}

TEST(doubts_about_a_definition_are_voiced) {
  static const char *const doubts[][2] = {
      {"y = exp(x)", "no output depends on b\n"},
      {"y = softmax(x + b, -1)", "no output depends on b, on random inputs"},
      {"y = relu(-abs(x + b))", "y is all zeros on random inputs"},
      {"y = log(x + b)", "of y is not judged on random inputs"},
      {"h = x + 4096 * b; g = 4096 * b; y = h - g", "so wide that zeros would pass"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(doubts); i++) {
    g_auto(ran) r = judged("check -b cpu_ref 'op f(x, b) -> y; %s; end' 'f x=1x40 b=1 dtype=bf16'",
                           doubts[i][0]);
    assert_contains(r.err, doubts[i][1]);
  }
  g_auto(ran) sound = judged("check -b cpu_ref %s", write_text("my.suite", GATED_HEAD ITS_CASE));
  g_assert_cmpstr(sound.err, ==, "");
  g_auto(ran) void_ = judged("check -b cpu_ref 'op f(x) -> y; y = log(-1 - abs(x)); end' 'f x=9'");
  assert_status(void_, 1);
  assert_contains(field(result_with(&void_, "verdict", "error"), "reason"), "proved nothing");
}

TEST(an_integer_is_not_expected_to_be_nan_or_huge) {
  g_auto(ran) r =
      judged("check -b cpu_ref 'op f(x) -> y: index; y = round(x * 16); end' 'f x=4x100'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 2);
}

TEST(a_softmax_must_be_finite_however_unsure_its_logits_are) {
  g_autoptr(om_case) c =
      case_in("op f(x) -> y, z; h = 300 * x; y = softmax(h); z = logsumexp(h, 1); end\nf x=9x9", "",
              "dtype=bf16", NULL);
  g_auto(sampled) s = sample_case(c, 1);
  for (int t = 1; t < c->tensor_count; t++)
    for (int64_t i = 0; i < om_element_count(&c->tensors[t]); i++)
      g_assert_true(isfinite(s.request.errors[t][i]));
}

#define MUTANTS "tests/zoo/mutants.so"

/* The mutants' kernel for mse has no factor 2. */
#define SHADOW "op mse(x, target) -> loss; loss = 2 * mean((x - target) ** 2); end"

TEST(a_failure_is_shrunk_saved_and_repeated_with_its_definition) {
  g_auto(ran) r =
      judged("check -b " MUTANTS ",algo=right '" SHADOW "' 'mse x=7x30 target=7x30' --save %s",
             scratch_path("saved"));
  const json_t *wrong = result_with(&r, "verdict", "wrong");
  g_assert_cmpstr(field(wrong, "definition"), ==, SHADOW);
  g_assert_cmpstr(field(wrong, "shrunk"), ==, "mse x=1 target=1");
  g_auto(ran) again = shell("%s --shrink=0", field(wrong, "repeat"));
  assert_status(again, 1);
  g_auto(ran) replayed = judged("replay -b cpu_ref %s", field(wrong, "saved"));
  g_assert_cmpint(count_verdicts(&replayed, "stored", "wrong"), ==, 1);
  g_assert_cmpint(count_verdicts(&replayed, "cpu_ref", "pass"), ==, 1);
  g_auto(ran) library = judged("check -b " MUTANTS ",algo=right 'mse x=7x30 target=7x30'");
  assert_status(library, 0);
}

TEST(two_definitions_of_one_name_are_never_mixed) {
  const char *ours = scratch_path("ours.jsonl"), *theirs = scratch_path("theirs.jsonl");
#define BENCH OPMATCH " bench -b cpu_ref --budget=0.001 'mse x=9 target=9' -o "
  g_auto(ran) made = shell(BENCH "%s '" SHADOW "' && " BENCH "%s", ours, theirs);
  assert_status(made, 0);
  static const char *const commands[] = {"pick", "diff"};
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
    g_autofree char *both = g_strdup_printf("%s %s %s", commands[i], ours, theirs);
    assert_refused(both, "the op mse has two definitions");
  }
  g_auto(ran) resumed = shell(BENCH "%s --resume", ours);
  assert_contains(resumed.err, "whose op had another definition");
  g_auto(ran) report = shell(OPMATCH " report --format markdown %s %s", ours, theirs);
  assert_contains(report.out, "Ranked apart");
  assert_contains(report.out, SHADOW);
  g_auto(ran) alike = shell(OPMATCH " diff %1$s %1$s", ours);
  assert_status(alike, 0);
}

TEST(a_defined_op_is_fuzzed_crossed_and_expected) {
  const char *suite = write_text("my.suite", GATED_HEAD ITS_CASE);
  g_auto(ran) fuzzed =
      judged("fuzz -b cpu_ref,algo=steps --cases 12 %s gated_head gated_head.bwd", suite);
  g_assert_cmpint(count_verdicts(&fuzzed, NULL, "pass"), ==, 12);
  assert_refused("fuzz 'op f(x) -> y; y = x; end' f", "needs a case of f");
  g_auto(ran) crossed = shell(OPMATCH " cases %s 'cross " ITS_CASE "'", suite);
  assert_contains(crossed.out, "w=1904x33");
  g_auto(ran) known =
      judged("check -b " MUTANTS ",algo=right '" SHADOW "' 'mse x=7 target=7' --expect %s",
             write_text("known.suite", "mse others=any"));
  assert_status(known, 0);
  g_auto(ran) described = shell(OPMATCH " ops %s gated_head.bwd", suite);
  assert_contains(described.out, "dw");
  assert_contains(described.out, "h = x @ w");
}

TEST(random_graphs_accuse_no_kernel_that_rounds_each_step_or_fuses_them) {
  g_auto(ran) suite = shell("tests/graphs/random_graphs 1 %d", is_full_run() ? 2000
                                                               : SANITIZED   ? 6
                                                                             : 60);
  g_auto(ran) r =
      judged("check -q -b 'cpu_ref,algo=@(steps|fused)' %s", write_text("random.suite", suite.out));
  for (size_t i = 0; i < json_array_size(r.results); i++) {
    const json_t *result = json_array_get(r.results, i);
    if (!om_same(field(result, "verdict"), "pass"))
      assert_contains(field(result, "reason"), "proved nothing");
  }
  g_assert_cmpfloat(count_verdicts(&r, NULL, "pass"), >, 0.9 * (double)json_array_size(r.results));
  if (!SANITIZED)
    result_with(&r, "algorithm", "fused");
}
