/* What must hold for every op in the catalogue. */
#include "core/case/case.h"
#include "core/ops/catalogue.h"
#include "core/tensor/view.h"
#include "tests/support/support.h"

static void append_view(GString *line, const om_tensor *tensor, GRand *random) {
  int64_t strides[OM_MAX_RANK] = {0}, stride = g_rand_int_range(random, 1, 3);
  for (int i = 0, first = g_rand_int_range(random, 0, tensor->rank); i < tensor->rank; i++) {
    int axis = (first + tensor->rank - i) % tensor->rank;
    strides[axis] = stride;
    stride = stride * tensor->dims[axis] + g_rand_int_range(random, 0, 3);
  }
  g_string_append_printf(line, " %s.offset=%d %s.strides=", tensor->name,
                         g_rand_int_range(random, 0, 9), tensor->name);
  for (int axis = 0; axis < tensor->rank; axis++)
    g_string_append_printf(line, "%s%d", axis ? "," : "", (int)strides[axis]);
}

/* A recorded case is small, and PyTorch has vouched for the reference on it. */
static GStrv small_cases(void) {
  g_auto(ran) r = judged("replay -q -b cpu_ref,top=1 tests/vectors/*");
  g_autoptr(GStrvBuilder) cases = g_strv_builder_new();
  size_t i;
  json_t *result;
  json_array_foreach (r.results, i, result)
    if (g_str_equal(field(result, "backend"), "stored"))
      g_strv_builder_add(cases, field(result, "case"));
  return g_strv_builder_end(cases);
}

TEST(every_layout_type_and_view_gives_the_dense_result) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  g_auto(GStrv) cases = small_cases();
  g_autoptr(GString) suite = g_string_new(NULL);
  g_autoptr(GHashTable) ops = g_hash_table_new(NULL, NULL);
  for (char **text = cases; *text; text++) {
    g_autoptr(om_case) c = om_case_parse(*text, NULL);
    g_hash_table_add(ops, (void *)c->op);
    /* The types of codes stay, since scales need them. */
    g_autoptr(GRegex) storage = g_regex_new(
        " ([a-z_]+\\.)?(dtype(?==b?f)|layout|strides|offset|inplace)=[^ ]*", 0, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(storage, *text, -1, 0, "", 0, NULL);
    g_string_append_printf(suite, "%s layout={nchw,nhwc}\n", plain);
    for (int round = 0; round < 2; round++) {
      g_string_append_printf(
          suite, "%s dtype=%s", plain,
          round ? om_format_of(g_rand_int_range(random, OM_F64, OM_BF16 + 1))->name : "f32");
      for (int i = 0; i < c->tensor_count; i++)
        if (g_rand_boolean(random) && !om_is_packed(c->tensors[i].dtype))
          append_view(suite, &c->tensors[i], random);
      g_string_append_c(suite, '\n');
    }
  }
  for (int i = 0; om_ops[i]; i++)
    g_assert_true(g_hash_table_contains(ops, om_ops[i]));
  g_auto(ran) r = judged("check -q --require-support -b 'cpu_ref,algo=*' %s",
                         write_text("views.suite", suite->str));
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 300);
}

/* Each must be wrong, and for a reason that matches the pattern. Only a small error could be
 * what TF32 or an approximate function does. */
static void expect_all_wrong(const char *algorithm, const char *suite, const char *options,
                             const char *pattern, bool is_small) {
  g_auto(ran) r = judged("check -q -b " FAULTY ",algo=%s %s %s", algorithm, options,
                         write_text("a.suite", suite));
  g_assert_cmpuint(json_array_size(r.results), >=, 34);
  size_t i;
  json_t *result;
  json_array_foreach (r.results, i, result)
    if (!g_str_equal(field(result, "verdict"), "wrong") ||
        (!is_small && json_object_get(result, "right_if")) ||
        !g_regex_match_simple(pattern, field(result, "reason"), 0, 0))
      g_error("%s on %s: %s, %s", algorithm, field(result, "case"), field(result, "verdict"),
              field(result, "reason"));
}

TEST(one_wrong_element_or_an_overrun_shows_in_every_op) {
  g_auto(GStrv) cases = small_cases();
  g_autofree char *suite = g_strjoinv("\n", cases);
  expect_all_wrong("misses_one", suite, "", "\\(wrong: 1 of ", false);
  expect_all_wrong("overruns_far", suite, "", "it wrote (.*past the end of|in a gap) ", false);
}

TEST(a_tenth_of_a_percent_shows_in_every_op) {
  if (skipped_as_slow())
    return;
  g_autoptr(GString) suite = g_string_new(NULL);
  /* The examples of these two give types that are too coarse to show it. */
  g_string_append(suite, "quantize x=6x32 scale=3x4 scales=computed\ncopy x=3x5x16\n");
  for (const om_op *const *op = om_ops; *op; op++)
    if (*op != &om_quantize && *op != &om_copy)
      g_string_append_printf(suite, "%s\n", is_full_run() ? (*op)->example : (*op)->small_example);
  expect_all_wrong("scales", suite->str, "--with dtype=f32", " is .*, expected ", true);
}

TEST(edges_passes_on_cpu_ref_with_nothing_unsupported) {
  g_auto(ran) r = judged("check -q --require-support -b cpu_ref %s", sample_of("edges", 5));
  assert_status(r, 0);
}

/* Adds words for what is awkward about the case. */
static void describe(const om_case *c, GString *words) {
  int odd = -1, odd_count = 0;
  for (int i = 0; i < c->tensor_count; i++)
    if (!om_is_dense(&c->tensors[i], OM_NCHW))
      odd = i, odd_count++;
  g_string_append_printf(words, "[%s]", om_format_of(c->dtype)->name);
  for (int axis = 0; axis < c->axis_count; axis++)
    g_string_append(words, c->axes[axis].extent >= 1900 ? "[long]" : "");
  if (odd_count != 1)
    return;
  const om_tensor *t = &c->tensors[odd];
  if (t->strides[t->rank - 1] == 2)
    g_string_append_printf(words, "[%s spread]", t->name);
  if (t->rank > 1 && t->strides[t->rank - 2] == 1)
    g_string_append_printf(words, "[%s transposed]", t->name);
  if (om_element_offset(t, om_element_count(t) - 1) > 1LL << 31)
    g_string_append_printf(words, "[%s far]", t->name);
}

static void expect_word(const GString *words, const om_op *op, const char *tensor,
                        const char *how) {
  g_autofree char *word = g_strconcat("[", tensor, how, "]", NULL);
  if (!strstr(words->str, word))
    g_error("edges has no case of %s with %s", op->name, word);
}

TEST(edges_has_each_kind_of_awkward_case_for_every_op) {
  g_auto(ran) r = shell(OPMATCH " cases edges");
  g_auto(GStrv) lines = g_strsplit(g_strchomp(r.out), "\n", -1);
  for (const om_op *const *op = om_ops; *op; op++) {
    g_autoptr(GString) words = g_string_new(NULL);
    g_autofree char *start = g_strconcat((*op)->name, " ", NULL);
    for (char **line = lines; *line; line++)
      if (g_str_has_prefix(*line, start)) {
        g_autoptr(om_case) c = om_case_parse(*line, NULL);
        describe(c, words);
      }
    for (const char *const *word = (const char *[]){"f64", "f16", "bf16", "long", NULL}; *word;
         word++)
      expect_word(words, *op, *word, "");
    g_autoptr(om_case) c = om_case_parse((*op)->small_example, NULL);
    for (const om_tensor *t = c->tensors; t < c->tensors + c->tensor_count; t++) {
      if (t->dims[t->rank - 1] > 1)
        expect_word(words, *op, t->name, " spread");
      if (t->rank > 1 && t->dims[t->rank - 1] > 1) {
        expect_word(words, *op, t->name, " transposed");
        expect_word(words, *op, t->name, " far");
      }
    }
  }
}

TEST(each_entry_of_the_page_of_ops_is_what_the_op_declares) {
  g_auto(ran) r = shell("tools/op-reference " OPMATCH
                        " $(sed -n 's/^## //p' docs/ops.md) | diff docs/ops.md -");
  assert_status(r, 0);
}
