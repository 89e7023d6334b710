/* A habit gets the narrowest declarations that make it right, and a bug gets none. */
#include <math.h>

#include "core/declarations/declarations.h"
#include "tests/support/support.h"

#define SMALL "gemm a=9x70 b=70x11"

/* What JAX needs in the half types. */
#define AS_JAX "declares=\"rounds=2,approximate=1e-4\""

static char *right_if(const json_t *result) {
  GString *words = g_string_new(NULL);
  const json_t *list = json_object_get(result, "right_if");
  for (size_t i = 0; i < json_array_size(list); i++)
    g_string_append_printf(words, "%s%s", i ? "," : "", json_string_value(json_array_get(list, i)));
  return g_string_free(words, FALSE);
}

static void expect_habits(const char *algorithm, const char *line, const char *habits) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=%s' '%s'", algorithm, line);
  assert_status(r, 1);
  g_autofree char *found = right_if(result_with(&r, "verdict", "wrong"));
  g_assert_cmpstr(found, ==, habits);
  if (!*habits)
    return;
  g_auto(ran) declared =
      judged("check -b '" FAULTY ",algo=%s,declares=\"%s\"' '%s'", algorithm, habits, line);
  assert_status(declared, 0);
}

TEST(each_habit_is_found_and_passes_once_it_is_declared) {
  expect_habits("narrows_first", SMALL, "tf32");
  expect_habits("narrows_further", SMALL, "inputs=bf16");
  expect_habits("narrows_range", SMALL " b.dtype=f16", "inputs=f16");
  expect_habits("looks_up_gelu", "act.fwd x=500 fn=gelu", "inputs=f16,outputs=f16");
  expect_habits("scales_after_rounding", "rmsnorm.fwd x=4x256 dtype=bf16", "rounds=1");
  expect_habits("subtracts_logsumexp", "softmax.fwd x=100", "rounds_logits");
  expect_habits("blurs", "conv.fwd x=2x4x9x9 w=4x4x3x3", "transform=1");
  expect_habits("loses_nan", SMALL, "drops_nan");
  expect_habits("spreads_nan", SMALL, "spreads_nan");
  expect_habits("saturates", "copy x=64 y.dtype=f16", "saturates");
  expect_habits("jitters", SMALL, "nondeterministic");
}

TEST(no_amount_excuses_a_bug) {
  expect_habits("scales", SMALL, "");
  expect_habits("scales", "softmax.fwd x=8x100", "");
  expect_habits("swaps_gelus", "act.fwd x=100 fn=gelu_tanh", "");
  expect_habits("takes_sigmoid_for_gelu", "act.fwd x=500 fn=gelu dtype=bf16", "");
  expect_habits("narrows_range", SMALL " dtype=bf16", "");
  expect_habits("rounds_to_zero", SMALL " dtype=bf16", "");
  expect_habits("rounds_ties_away", "copy x=100 y.dtype=bf16", "");
  expect_habits("one_pass_variance", "batchnorm.fwd x=4096x2 dtype=bf16", "");
  expect_habits("stalls", "reduce x=8192 fn=sum dtype=f16", "");
  expect_habits("overflows_early", "act.fwd x=100 fn=relu", "");
  expect_habits("overruns", SMALL, "");
  expect_habits("slips_once", SMALL, "");
}

TEST(two_habits_together_excuse_no_dropped_term) {
  g_auto(ran) r = judged("check -b 'tests/zoo/mutants.so,algo=sum:drop:suspect:0' "
                         "'conv.fwd x=1x256x3x3 w=2x256x3x3 pad=1'");
  g_assert_null(json_object_get(result_with(&r, "verdict", "wrong"), "right_if"));
}

TEST(a_count_of_stored_steps_hides_no_bug_that_half_intermediates_did) {
  if (skipped_as_slow())
    return;
  expect_habits("takes_sigmoid_for_gelu," AS_JAX, "act.fwd x=500 fn=gelu dtype=bf16", "");
  g_auto(ran) r = judged("check -b 'tests/zoo/mutants.so," AS_JAX "' --with dtype=bf16 "
                         "'softmax.fwd x=8x300' 'attention.fwd q=1x2x8x16 k=1x2x300x16'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 2);
  g_assert_cmpint(count_verdicts(&r, NULL, "wrong"), >, 100);
  assert_lacks(r.out, "right if");
}

TEST(the_failure_that_no_habit_explains_is_the_one_shown_and_shrunk) {
  g_auto(ran) r =
      judged("check -b '" FAULTY ",algo=narrows_and_loses_a_big_one' '" SMALL "' --save %s",
             scratch_path("saved"));
  json_t *failure = result_with(&r, "verdict", "wrong");
  g_assert_null(json_object_get(failure, "right_if"));
  assert_contains(field(failure, "reason"), "c[0,0] is 0,");
  assert_contains(field(failure, "shrunk"), "gemm a=1x");
}

TEST(a_habit_is_said_first_counted_apart_and_neither_shrunk_nor_saved) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=@(narrows_further|misses_one)' '" SMALL
                         " tb={0,1}' --save %s",
                         scratch_path("saved"));
  assert_status(r, 1);
  assert_contains(r.out, "wrong  right if it declares inputs=bf16\n");
  assert_contains(r.out, "2 results of faulty would be right if it declared inputs=bf16.\n");
  assert_contains(r.out, "0 pass, 2 wrong, 0 unsupported, 2 wrong only by habit\n");
  json_t *habit = result_with(&r, "algorithm", "narrows_further");
  g_assert_true(!json_object_get(habit, "shrunk") && !json_object_get(habit, "saved"));
  g_assert_cmpuint(json_array_size(json_object_get(habit, "declares")), ==, 0);
}

TEST(a_habit_is_timed_but_never_wins) {
  const char *backends = "-b '" FAULTY ",algo=@(sleepy|narrows_further)'";
  g_auto(ran) r = judged("bench --allow all %s '" SMALL "'", backends);
  g_assert_nonnull(json_object_get(result_with(&r, "verdict", "wrong"), "time_ns"));
  g_assert_true(g_regex_match_simple("sleepy +pass .* winner", r.out, 0, 0));
  g_auto(ran) picked = shell(OPMATCH " pick --allow all %s", scratch_path("results.jsonl"));
  assert_lacks(picked.out, "narrows_further");
  g_auto(ran) report = shell(OPMATCH " report --format csv %s", scratch_path("results.jsonl"));
  assert_contains(report.out, "inputs=bf16");
}

TEST(whatever_costs_precision_wins_only_when_it_is_allowed) {
  const char *const barred[][2] = {{"transform=1000", "transform"},
                                   {"inputs=bf16", "inputs"},
                                   {"approximate=1e-3", "approximate"},
                                   {"rounds=1", "half_intermediates"}};
  for (size_t i = 0; i < G_N_ELEMENTS(barred); i++) {
    g_auto(ran) r = judged("bench -b cpu_ref,declares=%s '" SMALL "'", barred[i][0]);
    assert_contains(r.out, "may not win");
    g_auto(ran) allowed =
        judged("bench -b cpu_ref,declares=%s '" SMALL "' --allow %s", barred[i][0], barred[i][1]);
    assert_contains(allowed.out, "winner");
  }
  g_auto(ran) usual =
      judged("bench -b 'cpu_ref,declares=\"transform=16,spreads_nan\"' '" SMALL "'");
  assert_contains(usual.out, "winner");
}

TEST(a_failure_is_recorded_as_fields_too) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=@(misses_one|loses_nan|overruns)' '" SMALL "'");
  json_t *miss = result_with(&r, "algorithm", "misses_one");
  int row, column;
  double value, expected, bound;
  g_assert_cmpint(json_unpack(miss, "{s[ii] sF sF sF}", "index", &row, &column, "value", &value,
                              "expected_value", &expected, "bound", &bound),
                  ==, 0);
  g_assert_true(row == 4 && column == 1 && value == expected + 1 && bound == 0);
  g_assert_cmpstr(field(miss, "probe"), ==, "every term");
  g_assert_cmpstr(field(miss, "tensor"), ==, "c");
  g_assert_cmpstr(field(result_with(&r, "algorithm", "loses_nan"), "expected_value"), ==, "NaN");
  g_assert_cmpstr(field(result_with(&r, "algorithm", "overruns"), "probe"), ==, "every term");
}

TEST(a_message_gives_the_size_of_the_inputs_where_that_is_the_point) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=keeps_the_maximum' 'softmax.fwd x=8x100'");
  assert_contains(field(result_with(&r, "verdict", "wrong"), "reason"), "there x reaches 2");
}

TEST(a_mistyped_declaration_is_refused) {
  assert_refused("check -b cpu_ref,declares=round=1 '" SMALL "'", "did you mean rounds?");
  assert_refused("check -b cpu_ref,declares=inputs=f8 '" SMALL "'", "needs f16 or bf16");
  assert_refused("check -b cpu_ref,declares=rounds '" SMALL "'", "needs a number");
  om_declarations loose, plain;
  g_assert_true(om_declarations_parse(" Inputs = BF16 ,,ROUNDS= 2", &loose, NULL));
  g_assert_true(om_declarations_parse("rounds=2,inputs=bf16", &plain, NULL));
  g_assert_true(om_declarations_equal(&loose, &plain));
}

static char *row_of(const om_habit *habit) {
  GString *row = g_string_new(NULL);
  g_string_printf(row, "| `%s%s%s` | %s | ", habit->name, habit->letter ? "=" : "",
                  habit->letter ? habit->letter : "", habit->meaning);
  if (habit->free_up_to > 0 && isfinite(habit->free_up_to))
    g_string_append_printf(row, "above %.7g |", habit->free_up_to);
  else
    g_string_append(row, habit->free_up_to > 0 ? "no |" : "yes |");
  return g_string_free(row, FALSE);
}

TEST(the_docs_have_each_habit_as_the_table_does) {
  g_auto(ran) docs = shell("cat docs/declarations.md");
  for (const om_habit *habit = om_habits; habit < om_habits + OM_HABITS; habit++) {
    g_autofree char *row = row_of(habit);
    assert_contains(docs.out, row);
  }
}

static double width_of_bound(const char *line) {
  g_auto(ran) r = judged("check -b cpu_ref,algo=reference,declares=half_partials=4 '%s'", line);
  return json_real_value(json_object_get(result_with(&r, "verdict", "pass"), "bound_width"));
}

TEST(the_type_that_a_case_is_spelt_with_changes_no_bound) {
  /* Most tensors are f16 in the first, and f32 in the second. */
  double in_f16 = width_of_bound("gemm a=8x64 b=64x8 a.dtype=f16 b.dtype=f16");
  double in_f32 = width_of_bound("gemm a=8x64 b=64x8 a.dtype=f16 bias=1");
  g_assert_cmpfloat_with_epsilon(in_f32 / in_f16, 1, 0.3);
}
