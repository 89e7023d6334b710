/* Scores opmatch on the faults that `mutants` makes by rule. `-m slow` adds the cases of real size,
 * and three common rules to compare with. */
#include "tests/support/support.h"
#include "tests/zoo/rules.h"

#define MUTANTS "tests/zoo/mutants.so"

enum { SUSPECT, RANDOM, RIGHT, KINDS };

typedef struct {
  int results, opmatch, rules[RULES]; /* how many there were, and how many each rejected */
  int excused;                        /* of opmatch's, by a habit */
} score;

static void count(score *scores, const json_t *result) {
  const char *algorithm = field(result, "algorithm"), *line = field(result, "case"),
             *verdict = field(result, "verdict");
  bool rejected = g_str_equal(verdict, "wrong");
  if (!rejected && !g_str_equal(verdict, "pass"))
    g_error("%s on %s: %s, %s", algorithm, line, verdict, field(result, "reason"));
  int kind = strstr(algorithm, ":suspect:")  ? SUSPECT
             : strstr(algorithm, ":random:") ? RANDOM
                                             : RIGHT;
  if (rejected == (kind == RIGHT))
    g_print("%s %s on %s\n", rejected ? "accused" : "missed", algorithm, line);
  if (json_object_get(result, "right_if")) {
    g_print("excused %s on %s\n", algorithm, line);
    scores[kind].excused++;
  }
  unsigned rules = g_test_slow() && !json_object_get(result, "definition")
                       ? rules_that_reject(MUTANTS, "", algorithm, line)
                       : 0;
  scores[kind].results++;
  scores[kind].opmatch += rejected;
  for (int rule = 0; rule < RULES; rule++)
    scores[kind].rules[rule] += (int)(rules >> rule & 1);
}

static void print_scores(const char *dtype, const char *size, const score *scores) {
  const char *const names[KINDS] = {"faults at suspect places", "faults at random places", "right"};
  for (const score *s = scores; s < scores + KINDS; s++) {
    g_autofree char *others =
        g_strdup_printf(", assert_close %d, allclose at 1e-2 %d, NMSE %d", s->rules[ASSERT_CLOSE],
                        s->rules[ALLCLOSE], s->rules[NMSE]);
    g_print("%s, %s, %s, rejected of %d: opmatch %d (%d by habit)%s\n", dtype, size,
            names[s - scores], s->results, s->opmatch, s->excused, g_test_slow() ? others : "");
  }
}

static void visit(const char *suite, const char *dtype, size_t quick_sizes, int step, int fewest) {
  const char *const sizes[] = {"small", "middling", "real"};
  score all[KINDS] = {0};
  for (size_t size = 0; size < (g_test_slow() ? G_N_ELEMENTS(sizes) : quick_sizes); size++) {
    g_auto(ran) lines = shell("grep -e ^let -e name=%s tests/zoo/%s.suite", sizes[size], suite);
    g_auto(ran) r =
        judged("check -q -b " MUTANTS " --with dtype=%s %s", dtype,
               sample_of(write_text("sized.suite", lines.out), size && !g_test_slow() ? step : 1));
    score scores[KINDS] = {0};
    for (size_t i = 0; i < json_array_size(r.results); i++)
      count(scores, json_array_get(r.results, i));
    print_scores(dtype, sizes[size], scores);
    for (int kind = 0; kind < KINDS; kind++) {
      all[kind].results += scores[kind].results;
      all[kind].excused += scores[kind].excused;
      all[kind].opmatch += scores[kind].opmatch;
    }
  }
  g_assert_cmpint(all[SUSPECT].results, >, fewest);
  g_assert_cmpint(all[SUSPECT].opmatch, ==, all[SUSPECT].results);
  g_assert_cmpfloat(all[RANDOM].opmatch, >=, 0.95 * all[RANDOM].results);
  g_assert_cmpint(all[SUSPECT].excused, ==, 0);
  g_assert_cmpfloat(all[RANDOM].excused, <=, 0.02 * all[RANDOM].results);
  g_assert_cmpint(all[RIGHT].opmatch, ==, 0);
}

TEST(generated_faults_are_caught_in_f32) {
  visit("generated", "f32", 2, 4, 300);
}

TEST(generated_faults_are_caught_in_bf16) {
  visit("generated", "bf16", 2, 4, 300);
}

TEST(generated_faults_are_caught_in_f16) {
  visit("generated", "f16", 1, 4, 300);
}

TEST(they_are_caught_inside_the_library_in_f32) {
  visit("library", "f32", 2, 1, 300);
}

TEST(they_are_caught_inside_the_library_in_bf16) {
  visit("library", "bf16", 1, 1, 150);
}
