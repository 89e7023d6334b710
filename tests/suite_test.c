/* Suites: sweeps, lets, includes, --with, merging, and the forms that files are saved in. */
#include "core/case/suite.h"
#include "tests/support/support.h"

/* The cases, a line each, or else the error. `withs` has spaces between. */
static char *load(const char *path, const char *withs) {
  g_autoptr(GError) error = NULL;
  g_auto(GStrv) overrides = g_strsplit(withs, " ", -1);
  g_autoptr(GPtrArray) entries = om_suite_load((char *[]){(char *)path, NULL}, overrides, &error);
  GString *all = g_string_new(entries ? "" : error->message);
  for (guint i = 0; entries && i < entries->len; i++) {
    g_autofree char *line = om_entry_spell(entries->pdata[i]);
    g_string_append_printf(all, "%s\n", line);
  }
  return g_string_free(all, FALSE);
}

static void expect_cases(const char *suite, const char *withs, const char *cases) {
  g_autofree char *got = load(write_text("a.suite", suite), withs);
  g_assert_cmpstr(got, ==, cases);
}

static void expect_error(const char *suite, const char *withs, const char *part) {
  g_autofree char *got = load(write_text("a.suite", suite), withs);
  assert_contains(got, part);
}

#define BN "batchnorm.infer x="

TEST(braces_sweep_as_text_and_the_last_moves_fastest) {
  expect_cases("batchnorm.{infer, bwd} x={1,2}x3", "",
               BN "1x3\n" BN "2x3\nbatchnorm.bwd x=1x3\nbatchnorm.bwd x=2x3\n");
}

TEST(uses_of_one_let_move_together) {
  expect_cases("let d={1,2}\nlet e=${d}x${D}\n" BN "${e}x${d} name=\"d ${d}\"", "",
               BN "1x1x1 name=\"d 1\"\n" BN "2x2x2 name=\"d 2\"\n");
  expect_cases("let d=2\nlet d=${d}0\n" BN "{1,${d}}x1", "", BN "1x1\n" BN "20x1\n");
}

TEST(equal_cases_merge_and_keep_the_first_name) {
  expect_cases(BN "2x2\n" BN "2X2 eps=0.00001 count=3 name=a\n" BN "2x2 name=b", "",
               BN "2x2 name=a count=5\n");
}

TEST(quotes_keep_a_name_as_it_is) {
  const char *line = BN "2x2 name=\"A {b,c} #1 \\\"d\\\" \\${e} \\\\ = \xc3\xa9\"\n";
  expect_cases(line, "", line);
  expect_cases(BN "2x2 name=it's # a comment's end", "", BN "2x2 name=\"it's\"\n");
}

TEST(with_overrides_a_let_or_else_sets_a_key_where_there_is_one) {
  expect_cases("let batch=32\n" BN "${batch}x2\n" BN "9x9", "BATCH={1,2}",
               BN "1x2\n" BN "2x2\n" BN "9x9\n");
  expect_cases(BN "2x2 eps=3\ngemm a=1x1 b=1x1", "eps={1,2}",
               BN "2x2 eps=1\n" BN "2x2 eps=2\ngemm a=1x1 b=1x1\n");
  expect_cases("let eps=1\n" BN "${eps}x2", "eps=4", BN "4x2\n");
  expect_cases(BN "2x2", "y.dtype=f16", BN "2x2 y.dtype=f16\n");
  expect_error(BN "2x2", "stride=2", "--with stride: no let has that name");
  expect_error(BN "2x2", "eps", "expected KEY=VALUE");
}

TEST(includes_are_relative_to_their_file_and_share_lets) {
  write_text("sub/b.suite", "include \"c d.suite\"\n");
  write_text("sub/c d.suite", BN "${n}x2\nlet m=7");
  expect_cases("let n=3\nINCLUDE sub/b.suite # why\n" BN "${m}x2", "", BN "3x2\n" BN "7x2\n");
  write_text("sub/b.suite", "\n\nnonsense a=1");
  expect_error("include sub/b.suite", "", "sub/b.suite:3: there is no op");
  expect_error("\ninclude gone.suite", "", "a.suite:2: cannot include");
}

TEST(an_include_loop_or_flood_is_refused) {
  write_text("b.suite", "include ./a.suite");
  expect_error("include b.suite", "", "include loop");
  write_text("0.suite", "");
  for (int i = 1; i <= 30; i++) {
    g_autofree char *name = g_strdup_printf("%d.suite", i);
    g_autofree char *text = g_strdup_printf("include %d.suite\ninclude %d.suite", i - 1, i - 1);
    write_text(name, text);
  }
  expect_error("include 30.suite", "", "too many includes");
}

#define TEN "{0,1,2,3,4,5,6,7,8,9}"

TEST(a_sweep_past_the_limit_is_refused_before_it_is_expanded) {
  expect_error("nonsense\n" BN "1" TEN TEN TEN "x1" TEN TEN TEN, "", "a.suite:2: this sweep");
  expect_error(BN "1" TEN TEN TEN "x1", "eps=1" TEN TEN TEN TEN, "limit of a million");
  g_autoptr(GString) doubling = g_string_new("let a=12345678\n");
  for (int i = 0; i < 60; i++)
    g_string_append(doubling, "let a=${a}${a}\n");
  expect_error(doubling->str, "", "too long");
}

TEST(the_way_a_file_was_saved_changes_nothing) {
  const char *clean = BN "4x2 name=a\n" BN "3x3\n";
  expect_cases("\xef\xbb\xbf"
               "let n=4\r\n\r\n\t" BN "${n}x2\tname=a \r\n \r\n" BN "3x3\r\n",
               "", clean);
  expect_cases("LET n = 4 # caf\xe9\r" BN "${n}x2 NAME=a\r" BN "3x3", "", clean);
  expect_error("\r\n\r\nbad\r\n", "", "a.suite:3:");
  g_autofree char *got = load(write_bytes("wide.suite", "\xff\xfeg\0e\0", 6), "");
  assert_contains(got, "UTF-16");
}

TEST(mistakes_in_a_suite_name_their_cause) {
  expect_error(BN "{1,{2,3}}x2", "", "do not nest");
  expect_error("let d={1,2}\n" BN "{${d},3}x2", "", "do not nest");
  expect_error(BN "{1,2x2", "", "never closed");
  expect_error(BN "1}x2", "", "has no {");
  expect_error(BN "${n}x2", "", "${n} has no value");
  expect_error("let =3", "", "expected let NAME=VALUE");
  expect_error(BN "2x2 count=0", "", "count=0");
  expect_error("# nothing\n", "", "no cases");
}

TEST(with_does_not_multiply_counts) {
  expect_cases(BN "2x2 eps={1,2} count=3", "eps=4", BN "2x2 eps=4 count=3\n");
  expect_cases(BN "2x2", "layout={nchw,nhwc}", BN "2x2\n");
}

TEST(with_means_one_thing_throughout_an_input) {
  expect_cases(BN "2x2\nlet x=3\n" BN "${x}x2", "x=4", BN "2x2\n" BN "4x2\n");
}

TEST(with_values_are_read_as_in_a_line) {
  expect_cases("conv.fwd x=1x1x3x3 w=1x1x3x3", "pad={\"1,2\",0}",
               "conv.fwd x=1x1x3x3 w=1x1x3x3 pad=1,2\nconv.fwd x=1x1x3x3 w=1x1x3x3\n");
}

TEST(an_include_does_not_change_its_includers_lets) {
  write_text("b.suite", "let n=32\n" BN "${n}x1");
  expect_cases("let n=2\ninclude b.suite\n" BN "${n}x2", "", BN "32x1\n" BN "2x2\n");
}

TEST(lets_cannot_blow_a_small_file_up) {
  g_autoptr(GString) text = g_string_new("let a=xxxxxxxxxx\n");
  for (int i = 0; i < 16 + 1000; i++)
    g_string_append(text, i < 16 ? "let a=${a}${a}\n" : "let b=${a}\n");
  expect_error(text->str, "", "past the limit of 256 MiB");
}

TEST(a_comment_starts_only_at_a_word) {
  expect_cases(BN "2x2 name=a#b #c", "", BN "2x2 name=\"a#b\"\n");
  g_autofree char *both = load(BN "2x2 # one\n" BN "3x3", "");
  g_assert_cmpstr(both, ==, BN "2x2\n" BN "3x3\n");
}

TEST(cross_makes_a_case_awkward_in_one_way_at_a_time) {
  g_autofree char *got =
      load(write_text("a.suite", "let n=9\r\nCross\tsoftmax.fwd x=4x${n}\r\n"), "");
  assert_contains(got, "softmax.fwd x=4x9 dtype=bf16 name=each_type\n");
  assert_contains(got, "softmax.fwd x=4x9 y.strides=18,2 name=last_stride_2\n");
  assert_contains(got, "softmax.fwd x=4x9 log=1 name=each_switch\n");
  assert_contains(got, "softmax.fwd x=1x1904 name=one_long_row\n");
  expect_error("cross", "", "expected cross CASE");
  expect_error("cross sofmax.fwd", "", "did you mean softmax.fwd?");
}
