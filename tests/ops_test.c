/* What must hold for every op in the catalogue. */
#include "core/case/case.h"
#include "core/ops/catalogue.h"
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
    g_autoptr(GRegex) storage =
        g_regex_new(" ([a-z_]+\\.)?(dtype|layout|strides|offset|inplace)=[^ ]*", 0, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(storage, *text, -1, 0, "", 0, NULL);
    g_string_append_printf(suite, "%s layout={nchw,nhwc}\n", plain);
    for (int round = 0; round < 2; round++) {
      g_string_append_printf(
          suite, "%s dtype=%s", plain,
          round ? om_format_of(g_rand_int_range(random, OM_F64, OM_BF16 + 1))->name : "f32");
      for (int i = 0; i < c->tensor_count; i++)
        if (g_rand_boolean(random))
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

TEST(one_wrong_element_or_an_overrun_shows_in_every_op) {
  g_auto(GStrv) cases = small_cases();
  g_autofree char *suite = g_strjoinv("\n", cases);
  g_auto(ran) r = judged("check -q -b '" FAULTY ",algo=@(misses_one|overruns_far)' %s",
                         write_text("a.suite", suite));
  g_assert_cmpint(count_verdicts(&r, NULL, "wrong"), ==, 2 * g_strv_length(cases));
}

TEST(a_tenth_of_a_percent_shows_in_every_op) {
  g_autoptr(GString) suite = g_string_new(NULL);
  int count = 0;
  for (; om_ops[count]; count++)
    g_string_append_printf(suite, "%s\n", om_ops[count]->example);
  g_auto(ran) r =
      judged("check -q -b " FAULTY ",algo=scales --with dtype=f32 --with y.dtype=f32 %s",
             write_text("a.suite", suite->str));
  g_assert_cmpint(count_verdicts(&r, NULL, "wrong"), ==, count);
}

TEST(edges_passes_on_cpu_ref_with_nothing_unsupported) {
  g_auto(ran) r = judged("check -q --require-support -b cpu_ref edges");
  assert_status(r, 0);
}

TEST(the_op_reference_is_what_the_declarations_give) {
  g_auto(ran) r = shell("tools/op-reference " OPMATCH " | diff docs/ops.md -");
  assert_status(r, 0);
}
