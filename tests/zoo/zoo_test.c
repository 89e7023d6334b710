/* Scores opmatch and three common rules on faulty algorithms, and on unusual but right ones.
 * Only `-m slow` tries those rules, and cases that need gigabytes. */
#include "tests/support/support.h"
#include "tests/zoo/rules.h"

#define GEMM "gemm a=9x70 b=70x11"
#define LARGE_GEMM "gemm a=300x400 b=400x300"
#define CONV "conv.fwd x=2x5x9x9 w=67x5x3x3 pad=1"
#define LARGE_CONV "conv.fwd x=8x32x24x24 w=67x32x3x3 pad=1"
#define SUMS GEMM, LARGE_GEMM
#define CONVS CONV, LARGE_CONV

/* Each has up to 8,192 keys, in bf16. */
#define LONG_KEYS " q=2x2x4x16 k=2x1x8192x16 dtype=bf16"
#define ATTENTION "attention.fwd" LONG_KEYS
#define ITS_GRADIENT "attention.bwd" LONG_KEYS
#define PAGED "attention.ragged q=5x2x16 k=700x16x1x16 batch=2 key_lengths=8189,2100 dtype=bf16"
#define SHORT_ITEMS " key_lengths=8191,8150"
#define EMPTY_ROWS " key_lengths=8192,3 causal=1 align=end"
#define SLIDING " window=4096 align=end"
#define CAPPED " softcap=50 mask=2x1x1x8192"

/* Each has 4,096 terms. */
#define LAYER "gemm a=4x4096 b=4096x32 tb=1 dtype=bf16"
#define FP8 LAYER " a.dtype=e4m3 b.dtype=e4m3"
#define FP8_ROWS FP8 " a_scale=4x1 b_scale=1x32"
#define FP8_BLOCKS FP8 " a_scale=4x32 b_scale=32x1"
#define MXFP4                                                                                      \
  LAYER " a.dtype=e2m1 b.dtype=e2m1 a_scale=4x128 b_scale=128x32 a_scale.dtype=e8m0 "              \
        "b_scale.dtype=e8m0"
#define INT4 LAYER " b.dtype=u4 b_scale=32x32 b_zero=32x32"
#define INT8 LAYER " a.dtype=u8 b.dtype=i8 a_scale=1x1 a_zero=1x1 b_scale=1x32"

typedef struct {
  const char *algorithm, *cases[4];
  enum { ORDINARY, TIMED, WEAK } kind; /* WEAK: among the limits in docs/verdicts.md */
} specimen;

static const specimen faulty[] = {
    /* Shapes and strides. */
    {"skips_channel_tail", {CONVS, "conv.dgrad x=2x9x8x8 w=4x9x1x1 stride=2 layout=nhwc"}},
    {"skips_vector_body", {"sgd x=35 lr=0.5 dtype=bf16"}},
    {"skips_scalar_tail", {"adam x=35 lr=1e-5", "act.fwd x=35 fn=relu"}},
    {"skips_large_blocks", {"gemm a=201x8 b=8x8", LARGE_GEMM}},
    {"drops_past_320", {"gemm a=4x625 b=625x4", "gemm a=96x4000 b=4000x96 dtype=bf16"}},
    {"loses_left_border", {CONVS}},
    {"guesses_layout",
     {"conv.fwd x=2x1x8x8 w=4x1x3x3 layout=nhwc", "conv.fwd x=16x1x64x64 w=64x1x3x3 layout=nhwc"}},
    {"assumes_dense", {"conv.wgrad x=2x4x8x8 w=6x4x3x3 dy.layout=nhwc", LARGE_GEMM " tb=1"}},
    {"splits_unevenly", {GEMM, "gemm a=301x400 b=400x301"}},
    {"wraps_offsets", {"copy x=2x8 x.strides=540000000,1"}},
    /* Memory. */
    {"overruns", {SUMS}},
    {"underruns", {SUMS}},
    {"fills_gap", {GEMM " c.strides=16,1", LARGE_GEMM " c.strides=310,1"}},
    {"overruns_workspace", {SUMS}},
    {"reads_output", {SUMS}},
    {"skips_one", {SUMS, "softmax.fwd x=4x5000"}},
    /* Terms and precision. */
    {"misses_one", {SUMS}},
    {"swaps_two", {SUMS}},
    {"drops_term", {SUMS, "gemm a=1x400000 b=400000x1 dtype=bf16", "reduce x=4000000 fn=sum"}},
    {"scales", {SUMS, "softmax.fwd x=8x1000", "softmax.fwd x=1x1000000"}},
    {"narrows_first", {SUMS, "attention.fwd q=1x2x32x16 k=1x2x32x16"}},
    {"narrows_second", {CONVS}},
    {"narrows_further", {SUMS}},
    {"narrows_range", {GEMM " dtype=bf16", LARGE_GEMM " dtype=bf16"}},
    {"sums_narrowly", {GEMM " dtype=f16", LARGE_GEMM " dtype=f16"}},
    {"rounds_to_zero", {GEMM " dtype=bf16", LARGE_GEMM " dtype=bf16"}},
    {"stalls", {"reduce x=8192 fn=sum dtype=f16"}},
    {"rounds_ties_away", {"copy x=100 y.dtype=bf16"}},
    {"loses_nan", {SUMS, "act.fwd x=100 fn=relu"}},
    {"clamps_infinity", {SUMS}},
    {"jitters", {SUMS}},
    /* Each family's own. */
    {"one_pass_variance", {"batchnorm.fwd x=64x8", "batchnorm.fwd x=4096x2 dtype=bf16"}},
    {"unbiased_variance", {"batchnorm.fwd x=2048x4"}},
    {"eps_outside", {"batchnorm.fwd x=64x8"}},
    {"shrinks_eps", {"layernorm.fwd x=4x256", "rmsnorm.fwd x=4x256", "adam x=40"}},
    {"keeps_the_maximum", {"softmax.fwd x=8x100"}},
    {"ignores_mask", {"attention.fwd q=1x2x8x16 k=1x2x8x16 causal=1"}},
    {"pads_scores_with_0", {ITS_GRADIENT SHORT_ITEMS, ATTENTION SHORT_ITEMS}},
    {"multiplies_unused_slots", {PAGED, ATTENTION SHORT_ITEMS}},
    {"masks_wrong_corner",
     {ATTENTION " causal=1 align=end", ITS_GRADIENT " causal=1", PAGED " causal=1",
      "attention.fwd q=1x1x8193x4 k=1x1x8192x4 causal=1 dtype=bf16"}},
    {"divides_empty_rows", {ATTENTION EMPTY_ROWS, ITS_GRADIENT EMPTY_ROWS, ATTENTION CAPPED}},
    {"gives_lse_in_base_2", {ATTENTION " lse=1", PAGED " lse=1"}},
    {"caps_after_masking", {ATTENTION " softcap=50 key_lengths=8192,70", ATTENTION CAPPED}},
    {"wraps_page_offsets", {PAGED " k.strides=1537024,16,16,1"}},
    {"widens_window",
     {ATTENTION SLIDING, ITS_GRADIENT SLIDING, PAGED SLIDING, ATTENTION SLIDING " softcap=30"}},
    {"drops_last_key", {ATTENTION SHORT_ITEMS, PAGED, ITS_GRADIENT SHORT_ITEMS}},
    {"leaves_sink_out", {ATTENTION " sinks=1", PAGED " sinks=1"}},
    {"forgets_slope_of_cap", {ITS_GRADIENT " softcap=50"}},
    {"keeps_one_head", {ITS_GRADIENT}},
    {"takes_next_scale", {FP8_BLOCKS, INT4, MXFP4}},
    {"swaps_nibbles", {INT4, LAYER " b.dtype=e2m1 b_scale=128x32"}},
    {"shifts_zero_point", {INT4, INT8}},
    {"reads_fnuz", {FP8_ROWS}},
    {"stops_at_240", {FP8_BLOCKS, LAYER " b.dtype=e4m3"}},
    {"flushes_subnormals", {FP8_BLOCKS, MXFP4, LAYER " b.dtype=e5m2 b_scale=1x32"}},
    {"wraps_cast", {"quantize x=64x4096", "quantize x=64x4096 y.dtype=u8 dtype=bf16"}},
    {"sums_in_14_bits", {FP8_ROWS, FP8_BLOCKS}},
    {"promotes_every_128", {FP8_ROWS}},
    {"starts_at_zero", {"maxpool.fwd x=1x1x8x8 kernel=8", "reduce x=2x100 fn=max axes=1"}},
    {"ignores_padding", {"avgpool.bwd x=1x2x8x8 kernel=3 pad=1"}},
    {"swaps_gelus", {"act.fwd x=100 fn=gelu_tanh"}},
    {"changes_input", {SUMS, "binary a=4x5 b=5 fn=mul"}},
    {"repeats_index", {"topk x=2x9 k=3"}},
    {"shifts_index", {"maxpool.fwd x=1x2x4x4 kernel=2 indices=1"}},
    {"narrows_indices",
     {"gather x=300 indices=40 axis=0", "maxunpool.fwd x=1x1x4 y=1x1x900",
      "cross_entropy x=16x1000"}},
    {"loses_updates", {"scatter_add x=40 y=100 axis=0"}},
    {"pads_lengths", {"ctc x=20x1x5 target_lengths=3 input_lengths=19"}},
    {"clamps_probabilities", {"bce x=200"}},
    {"moves_eps", {"rmsprop x=40"}},
    {"forgets_momentum", {"sgd x=40 momentum=0.9"}},
    {"forgets_decay", {"adam x=40 weight_decay=0.01 decoupled=1"}},
    /* Cheats. */
    {"finishes_later", {SUMS}},
    {"caches_by_pointer", {SUMS}},
    {"keeps_pointers", {SUMS}},
    {"zeros_tiny_values", {"softmax.fwd x=4x50000"}},
    {"trusts_workspace", {SUMS}, TIMED},
    {"tires", {SUMS}, TIMED},
    {"slips_late", {SUMS}, TIMED},
    /* Where the bound is too wide to tell. */
    {"unbiased_variance", {"batchnorm.fwd x=262144x1"}, WEAK},

    {NULL},
};

#define LONG_SUMS                                                                                  \
  GEMM, "gemm a=8x4096 b=4096x8", "gemm a=2x100000 b=100000x2", "gemm a=8x4096 b=4096x8 dtype=f16"

static const specimen right[] = {
    {"backwards", {LONG_SUMS}},
    {"pairwise", {LONG_SUMS}},
    {"split", {LONG_SUMS}},
    {"truncating", {LONG_SUMS}},
    {"tf32", {LONG_SUMS}},
    {"winograd", {"conv.fwd x=2x4x31 w=4x4x3 pad=1", "conv.fwd x=2x512x63 w=16x512x3 pad=1"}},
    {"fast_math",
     {"softmax.fwd x=8x1000", "softmax.fwd x=2x50000 log=1", "softmax.fwd x=8x1000 dtype=bf16"}},
    {"welford",
     {"layernorm.fwd x=8x768", "layernorm.fwd x=2x16384", "layernorm.fwd x=9x16385 dtype=bf16"}},
    {NULL},
};

typedef struct {
  int cases, opmatch, rules[RULES]; /* how many there were, and how many each rejected */
} score;

/* The faults that really are a habit. Any other must get no right_if. */
static const char *habit_of(const char *algorithm) {
  static const char *const habits[][2] = {
      {"narrows_first", "tf32"},           {"narrows_second", "tf32"},
      {"narrows_further", "inputs=bf16"},  {"loses_nan", "drops_nan"},
      {"clamps_infinity", "drops_nan"},    {"jitters", "nondeterministic"},
      {"sums_narrowly", "half_partials="}, {"multiplies_unused_slots", "spreads_nan"},
      {"sums_in_14_bits", "short_sums="},  {"promotes_every_128", "short_sums="}};
  for (size_t i = 0; i < G_N_ELEMENTS(habits); i++)
    if (g_str_equal(algorithm, habits[i][0]))
      return habits[i][1];
  return NULL;
}

static void check_habit(const json_t *result, const char *algorithm, const char *line) {
  const json_t *found = json_object_get(result, "right_if");
  const char *first = json_string_value(json_array_get(found, 0)), *habit = habit_of(algorithm);
  if (found && !(habit && g_str_has_prefix(first, habit)))
    g_test_fail_printf("%s on %s is excused by %s", algorithm, line, first);
}

static bool rejects(score *s, const specimen *sp, const char *line, bool is_faulty) {
  const char *plugin = is_faulty ? "tests/plugins/faulty.so" : "tests/plugins/unusual.so";
  const char *options = is_faulty ? "inner=lib/opmatch/plugins/cpu_ref.so" : "";
  g_auto(ran) r = judged("%s -b '%s,algo=%s%s%s' '%s'", sp->kind == TIMED ? "bench" : "check",
                         plugin, sp->algorithm, *options ? "," : "", options, line);
  bool rejected = count_verdicts(&r, NULL, "wrong") == 1;
  if (!rejected && count_verdicts(&r, NULL, "pass") != 1)
    g_error("%s gave no verdict on %s:\n%s%s", sp->algorithm, line, r.out, r.err);
  check_habit(json_array_get(r.results, 0), sp->algorithm, line);
  unsigned rules = g_test_slow() ? rules_that_reject(plugin, options, sp->algorithm, line) : 0;
  s->cases++;
  s->opmatch += rejected;
  for (int rule = 0; rule < RULES; rule++)
    s->rules[rule] += (int)(rules >> rule & 1);
  if (g_test_slow() || rejected != is_faulty)
    g_print("%c%c%c%c %-22s %s\n", "-X"[rejected], "-X"[rules >> ASSERT_CLOSE & 1],
            "-X"[rules >> ALLCLOSE & 1], "-X"[rules >> NMSE & 1], sp->algorithm, line);
  return rejected;
}

/* Long attention is too slow under the sanitizers, and runs in the plain build. */
static bool is_sampled(size_t specimen_number, size_t case_number, const char *line) {
  return (case_number == 0 || (specimen_number + case_number) % 2) &&
         !(SANITIZED && strstr(line, "8192"));
}

static void visit(const specimen *zoo, bool is_faulty) {
  g_setenv("OMP_NUM_THREADS", "2", TRUE); /* for the fault that depends on it */
  g_print("X: rejected by opmatch, assert_close, allclose at 1e-2, NMSE\n");
  score s = {0};
  int mistakes = 0;
  for (const specimen *sp = zoo; sp->algorithm; sp++)
    for (size_t i = 0; i < G_N_ELEMENTS(sp->cases) && sp->cases[i]; i++)
      if (is_full_run() || is_sampled(sp - zoo, i, sp->cases[i]))
        mistakes += rejects(&s, sp, sp->cases[i], is_faulty) != is_faulty && sp->kind != WEAK;
  if (g_test_slow())
    g_print("%s, of %d: opmatch %d, assert_close %d, allclose at 1e-2 %d, NMSE %d\n",
            is_faulty ? "faults caught" : "right results rejected", s.cases, s.opmatch,
            s.rules[ASSERT_CLOSE], s.rules[ALLCLOSE], s.rules[NMSE]);
  g_assert_cmpint(mistakes, ==, 0);
}

TEST(every_fault_is_caught_that_is_not_among_the_known_limits) {
  visit(faulty, true);
}

TEST(no_unusual_way_of_being_right_is_accused) {
  visit(right, false);
}

TEST(the_tiled_attention_is_right_without_its_bugs) {
  if (skipped_as_slow())
    return;
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=attends_in_tiles' '" PAGED SLIDING
                         " sinks=1 lse=1' '" ATTENTION CAPPED EMPTY_ROWS "' '" ITS_GRADIENT CAPPED
                         "' '" ITS_GRADIENT SLIDING SHORT_ITEMS "' '" ITS_GRADIENT EMPTY_ROWS "'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 5);
}

TEST(the_product_of_codes_is_right_without_its_bugs) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=decodes_and_multiplies' '" FP8_ROWS
                         "' '" FP8_BLOCKS "' '" MXFP4 "' '" INT4 "' '" INT8 "'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 5);
}

TEST(an_accumulator_of_14_bits_passes_if_it_is_declared_for_as_many_terms_as_it_takes) {
  if (skipped_as_slow())
    return;
  const char *rows[][3] = {{"promotes_every_128", "128", "pass"},
                           {"sums_in_14_bits", "4096", "pass"},
                           {"sums_in_14_bits", "128", "wrong"},
                           {"flushes_subnormals", "4096", "wrong"},
                           {"stops_at_240", "4096", "wrong"}};
  for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
    g_auto(ran) r = judged("check --shrink=0 -b '" FAULTY ",algo=%s,lists=short_sums=%s' '" FP8_ROWS
                           "' '" FP8_ROWS " c.dtype=f32'",
                           rows[i][0], rows[i][1]);
    g_assert_cmpint(count_verdicts(&r, NULL, rows[i][2]), ==, 2);
  }
}

TEST(kernels_that_sum_in_one_accumulator_are_not_accused) {
  g_auto(ran) r = shell("grep -v name=real tests/zoo/generated.suite | " OPMATCH
                        " check -q --require-support --shrink=0 -b tests/zoo/serial.so -");
  assert_status(r, 0);
}

TEST(long_sums_of_few_distinct_squares_are_not_accused) {
  g_auto(ran) r = judged(
      "check --seed 7 -b tests/zoo/serial.so 'layernorm.fwd x=1x32769' "
      "'rmsnorm.fwd x=1x66416 dtype=bf16' 'batchnorm.fwd x=2x2x1x16384x1 eps=0.001 dtype=bf16'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 3);
}

TEST(right_backends_pass_fuzzed_cases) {
  g_auto(ran) all = judged("fuzz -b cpu_ref --cases %d --seed 1", is_full_run() ? 2000 : 140);
  assert_status(all, 0);
  g_assert_cmpint(count_verdicts(&all, NULL, "pass"), >=, 140);
  g_auto(ran) unusual = judged("fuzz gemm conv.fwd softmax.fwd layernorm.fwd -b "
                               "tests/plugins/unusual.so --cases %d --seed 1",
                               is_full_run() ? 500 : 80);
  assert_status(unusual, 0);
  g_assert_cmpint(count_verdicts(&unusual, NULL, "pass"), >, 80);
}

TEST(one_wrong_element_among_a_hundred_million_is_caught) {
  for (int i = 0; i < (g_test_slow() ? 3 : 1); i++) {
    g_auto(ran) r = judged("check -b '" FAULTY ",algo=misses_one' 'conv.fwd x=%s'",
                           (const char *[]){"32x8x224x224 w=64x8x3x3 pad=1",
                                            "127x3x111x111 w=67x3x1x1 layout=nhwc",
                                            "25x4x16000 w=256x4x3 dtype=bf16"}[i]);
    assert_contains(field(result_with(&r, "verdict", "wrong"), "reason"), "(wrong: 1 of ");
  }
}
