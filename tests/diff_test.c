/* What `diff` calls a change, and a regression. */
#include "tests/support/made_up.h"
#include "tests/support/support.h"

#define ONE "case copy x=1\n"

static ran diff(const char *old, const char *new, const char *flags) {
  return shell(OPMATCH " diff %s %s %s", made_up("old.jsonl", old), made_up("new.jsonl", new),
               flags);
}

static void expect(const char *old, const char *new, const char *flags, int status,
                   const char *said) {
  g_auto(ran) r = diff(old, new, flags);
  assert_contains(r.out, said);
  assert_status(r, status);
}

static void expect_in_one_run(const char *sketch, const char *flags, int status, const char *said) {
  g_auto(ran) r =
      shell(OPMATCH " diff %s --old a --new b %s", made_up("both.jsonl", sketch), flags);
  assert_contains(r.out, said);
  assert_lacks(r.out, "Separate runs");
  assert_status(r, status);
}

TEST(verdicts_that_get_worse_are_regressions) {
  expect(ONE "a x 1", ONE "a x wrong {'reason':'y[0] is 3'}", "", 1,
         "a, winner and first choice: x, pass -> wrong\n      y[0] is 3");
  expect(ONE "a x 1", ONE "a x 1\na y crash", "", 1, "y, not run -> crash");
  expect(ONE "a x 1", ONE "a - unsupported", "", 1, "Became unsupported");
  expect(ONE "a x 1\na y wrong", ONE "a y wrong\na x 1", "", 1, "first choice: y");
  expect(ONE "a x 1\na y wrong", ONE "a x 1\na y wrong", "", 0, "0 regressions");
  expect(ONE "a x 1\na y 2", ONE "a x 1\na y wrong {'expected':true}", "", 0, "(expected)");
  expect(ONE "a x wrong", ONE "a x 1", "", 0, "Now passing");
  expect(ONE "a x pass", ONE "a x wrong", "", 1, "Became wrong");
}

#define RACY " {'declares':['nondeterministic']}"

TEST(new_declarations_count_where_they_take_something_away) {
  expect(ONE "a x 1", ONE "a x 1" RACY, "", 1,
         "winner and first choice: x, which declares nondeterministic");
  expect(ONE "a x 2", ONE "a x 2\na y 1" RACY, "", 0, "Became non-deterministic");
  expect(ONE "a x 1", ONE "a y 1 {'declares':['tf32']}\na x 1", "", 1, "Now in reduced precision");
  expect(ONE "a x 1", ONE "a y 1 {'declares':['tf32']}\na x 1", "--allow tf32", 0,
         "Now in reduced precision");
  g_auto(ran) tie = diff(ONE "a x 1\na y 1.01" RACY, ONE "a x 1.01\na y 1" RACY, "");
  assert_lacks(tie.out, "non-deterministic");
}

TEST(what_separate_runs_cannot_tell_is_no_regression) {
  expect(ONE "a x 10", ONE "a x 20", "", 0, "perhaps slower");
  expect(ONE "a x 10", ONE "a x 20", "", 0, "Separate runs cannot tell a change of less than 2.1x");
  expect(ONE "a x 10", ONE "a x 20", "--drift 5%", 1, "== Slower");
  expect(ONE "a x 10", ONE "a x 30", "", 1, "+20.0 us in all, 3.00x");
  expect(ONE "a x 10", ONE "a x 30", "--max-slowdown 4x", 0, "== Slower");
  expect(ONE "a x 30", ONE "a x 10", "", 0, "== Faster");
}

TEST(two_labels_in_one_run_tell_far_less_apart) {
  expect_in_one_run(ONE "a x 10\nb x 11.5", "", 1, "1.15x");
  expect_in_one_run(ONE "a x 10\nb x 11.5", "--max-slowdown 20%", 0, "1.15x");
  expect_in_one_run(ONE "a x 10\nb x 10.2", "--max-slowdown 1.05", 0, "0 regressions");
  expect_in_one_run(ONE "a x 10\na y 20\nb y 20\nb x 10", "", 1,
                    "b, first choice: +10.0 us in all, 2.00x, 10.0 us -> 20.0 us, x -> y");
}

TEST(changes_are_ordered_by_the_time_that_they_add) {
  g_auto(ran) r = diff(ONE "a x 100\ncase copy x=2 | {'count':50}\na x 10",
                       ONE "a x 900\ncase copy x=2 | {'count':50}\na x 30", "");
  g_assert_true(g_regex_match_simple("x=2.*\\+1.00 ms.*x=1.*\\+800 us", r.out, G_REGEX_DOTALL, 0));
}

TEST(changed_versions_come_first) {
  g_auto(ran) r = diff("run {'backends':[{'label':'a','version':'1.0'}]}\n" ONE "a x 1\nend",
                       "run {'backends':[{'label':'b','version':'2.0'}]}\n" ONE "b x 1\nend", "");
  g_assert_true(g_str_has_prefix(r.out, "a -> b\n  version   1.0 -> 2.0\n"));
  assert_status(r, 0);
}

TEST(a_layer_whose_case_changed_is_paired_by_its_name) {
  expect(
      "case act.fwd x=2x2x2 fn=tanh | {'name':'gate'}\na x 1\ncase act.fwd x=2x2x2 fn=relu | "
      "{'name':'gate'}\na x 5",
      "case act.fwd x=2x2x2 fn=relu layout=nhwc | {'name':'gate'}\na x 5\ncase act.fwd x=2x2x2 "
      "fn=tanh layout=nhwc | {'name':'gate'}\na x 4",
      "", 1,
      "== Slower (1)\nact.fwd x=2x2x2 fn=tanh layout=nhwc  gate\n  was act.fwd x=2x2x2 fn=tanh\n");
}

TEST(a_missing_case_or_backend_and_a_run_that_was_cut_off_fail) {
  expect(ONE "a x 1\ncase copy x=2\na x 1", ONE "a x 1", "", 1,
         "Missing from the new results (1)\ncopy x=2");
  expect(ONE "a x 1\nb x 1", ONE "a x 1", "", 1, "b: it has no result");
  expect(ONE "a x 1", "run\n" ONE "a x 1", "", 1, "cut off");
  expect(ONE "a x 1", ONE "a x 1\ncase copy x=2\na x 1", "", 0, "1 case compared, and 1 new");
}

TEST(times_from_unlike_machines_are_not_compared) {
  expect(ONE "a x 1", "run {'machine':{'processor':'Slide rule'}}\n" ONE "a x 9\nend", "", 0,
         "times are not compared");
  expect(ONE "a x 1", ONE "gpu x 9", "", 0, "one is on a device");
}

TEST(a_label_must_be_there) {
  g_auto(ran) r = shell(OPMATCH " diff %s --old before --new aftr",
                        made_up("both.jsonl", ONE "before x 1\nafter x 1"));
  assert_status(r, 2);
  assert_contains(r.err, "did you mean after?");
  assert_refused("diff one.jsonl", "two files");
  assert_refused("diff a b --max-slowdown 0.1", "at least 1");
}

TEST(a_choice_that_is_gone_is_named_though_another_stands_in) {
  expect(ONE "a x 1\na y 2", ONE "a x unsupported\na y 2", "", 0,
         "winner and first choice: x, pass -> unsupported");
  expect(ONE "a x 3\na y 2", ONE "a y 2", "", 0, "a, first choice: x is no longer offered");
}

TEST(nothing_that_was_left_uncompared_passes_in_silence) {
  expect(ONE "a x 1", ONE "a x 1\ncase copy x=2\na x wrong", "", 1, "x, not run -> wrong");
  expect(ONE "a x 1", ONE "a x pass", "", 0, "only one side was timed");
  expect(ONE "a x 1\nb x 1", ONE "a x 1\nc x 1", "", 1, "b: it has no result");
  expect_in_one_run("run {'shard':'1/3'}\n" ONE "a x 1\nb x 1\nend", "", 0,
                    "and 1 more are missing");
  expect_in_one_run("run {'shard':'1/3'}\n" ONE "a x 1\nb x 1\nend\nrun {'shard':'2/3'}\nend", "",
                    1, "shard 3/3 is missing");
}

TEST(a_run_whose_threads_waited_for_a_core_accuses_no_one) {
  expect(ONE "a x 1",
         ONE "a x 9 {'time_ns':{'median':9e3,'low':9e3,'high':9e3,'rounds':[9e3],'waited':0.9}}",
         "", 0, "x (noisy)");
}

/* Six rounds, in microseconds. */
#define ROUNDS(backend, median, rounds, waited)                                                    \
  backend " x 1 {'time_ns':{'median':" #median "e3,'low':" #median "e3,'high':" #median            \
          "e3,'rounds':[" rounds "],'waited':" #waited "}}\n"
#define STEADY ROUNDS("a", 10, "10e3,10e3,10e3,10e3,10e3,10e3", 0)

TEST(noisy_times_of_one_run_accuse_no_one) {
  expect_in_one_run(ONE STEADY ROUNDS("b", 14, "14e3,14e3,14e3,14e3,14e3,14e3", 2), "", 0,
                    "too noisy to tell");
  expect_in_one_run(ONE STEADY ROUNDS("b", 90, "90e3,90e3,90e3,90e3,90e3,90e3", 2), "", 0, "9.00x");
}

TEST(microseconds_between_threaded_calls_can_be_luck) {
  expect_in_one_run(
      ONE STEADY
      "b x 1 {'time_ns':{'median':15e3,'low':15e3,'high':15e3,'rounds':[15e3],'threaded':true}}",
      "", 0, "perhaps slower");
  expect_in_one_run(
      ONE STEADY
      "b x 1 {'time_ns':{'median':50e3,'low':50e3,'high':50e3,'rounds':[50e3],'threaded':true}}",
      "", 1, "== Slower");
}

TEST(six_rounds_that_are_all_slower_can_be_chance) {
  expect_in_one_run(ONE STEADY ROUNDS("b", 12, "10.5e3,11e3,12e3,12e3,13e3,14e3", 0), "", 0,
                    "perhaps slower");
  expect_in_one_run(ONE STEADY ROUNDS("b", 20, "18e3,19e3,20e3,20e3,21e3,29e3", 0), "", 1,
                    "== Slower");
}

TEST(the_times_shown_are_those_measured_in_either_direction) {
  const char *sketch = ONE STEADY ROUNDS("b", 33, "29e3,30e3,30e3,30e3,31e3,31e3", 0);
  expect_in_one_run(sketch, "", 1, "10.0 us -> 33.0 us");
  g_auto(ran) back = shell(OPMATCH " diff %s --old b --new a", made_up("both.jsonl", sketch));
  assert_contains(back.out, "0.33x, 33.0 us -> 10.0 us");
}
