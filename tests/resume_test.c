/* A run that is cut off loses nothing, and can be finished. */
#include "tests/support/support.h"

#define RUN                                                                                        \
  "check -b '" FAULTY ",algo=@(right|sleepy)' 'gemm a={1,2,3,4,5}x{1,2,3,4,5,6,7,8}x4 b=4x3'"

/* Each of the 80 results is there once, in one finished run, and what was there has stayed. */
static void expect_to_finish(const char *path) {
  g_autofree char *before = NULL, *after = NULL;
  g_assert_true(g_file_get_contents(path, &before, NULL, NULL));
  assert_lacks(before, "\"type\":\"end\"");
  g_auto(ran) r = shell(OPMATCH " " RUN " --resume -o %s", path);
  assert_status(r, 0);
  assert_contains(r.out, "40 cases: 80 pass");
  g_assert_true(g_file_get_contents(path, &after, NULL, NULL));
  *(strrchr(before, '\n') ? strrchr(before, '\n') : before) = '\0';
  g_assert_true(g_str_has_prefix(after, before));
  g_auto(ran) types = shell("cut -d, -f1 %s | uniq -c | tr -d ' \\n'", path);
  g_assert_cmpstr(types.out, ==, "1{\"type\":\"run\"80{\"type\":\"result\"1{\"type\":\"end\"");
}

TEST(a_signal_leaves_whole_lines_and_no_worker) {
  for (int i = 0; i < 2; i++) {
    const char *path = write_text("signalled.jsonl", "");
    /* A shell's background jobs ignore SIGINT, so the program takes the shell's own place. */
    g_auto(ran) r =
        shell("(while [ -e /proc/$$/exe -a $(wc -l <%1$s) -lt 5 ]; do sleep 0.01; done; "
              "grep -hs \" (worker) . $$ \" /proc/[0-9]*/stat | cut -d' ' -f1 >%2$s; "
              "kill -%3$s $$) & exec " OPMATCH " " RUN " -o %1$s",
              path, scratch_path("workers"), i ? "INT" : "KILL");
    g_assert_cmpint(r.status, !=, 0);
    g_auto(ran) left =
        shell("[ $(wc -w <%1$s) = 1 ] && for p in $(cat %1$s); do "
              "timeout 20 sh -c \"while [ -e /proc/$p/exe ]; do sleep 0.01; done\" || exit; done",
              scratch_path("workers"));
    assert_status(left, 0);
    expect_to_finish(path);
  }
}

TEST(a_file_cut_anywhere_can_be_finished) {
  g_auto(ran) whole = judged(RUN);
  for (int bytes = 0; bytes < 12000; bytes += 2999) {
    g_auto(ran) cut =
        shell("head -c %d %s >%s", bytes, scratch_path("results.jsonl"), scratch_path("cut.jsonl"));
    expect_to_finish(scratch_path("cut.jsonl"));
  }
}

TEST(a_failed_write_stops_the_run) {
  g_auto(ran) r = shell(OPMATCH " " RUN " -o /dev/full");
  assert_status(r, 2);
  assert_contains(r.err, "No space left");
}

TEST(finished_work_is_not_repeated_and_its_failures_still_count) {
  const char *run =
      "check --shrink=0 --resume -b '" FAULTY ",algo=@(chatty|scales)' 'gemm a=2x4 b=4x3'";
  for (int i = 0; i < 2; i++) {
    g_auto(ran) r = shell(OPMATCH " %s -o %s", run, scratch_path("twice.jsonl"));
    assert_status(r, 1);
    assert_text(r.err, "chatter", i == 0, G_STRLOC);
  }
}

TEST(a_run_is_not_continued_on_other_terms_or_over_another_file) {
  const char *path = scratch_path("terms.jsonl");
  g_auto(ran) first = shell(OPMATCH " check -b cpu_ref 'adam x=4' --seed 5 -o %s", path);
  static const char *const tries[][2] = {
      {"check -b cpu_ref", "--resume"},
      {"check -b cpu_ref --resume --seed 6", "seed 5"},
      {"check -b cpu_ref --resume --full", "full"},
      {"bench -b cpu_ref --resume", "command"},
      {"check -b onednn --resume", "backends"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(tries); i++) {
    g_autofree char *words = g_strdup_printf("%s 'adam x=4' -o %s", tries[i][0], path);
    assert_refused(words, tries[i][1]);
  }
  for (int i = 0; i < 2; i++) {
    const char *text = i ? "my notes\n" : "my notes", *notes = write_text("notes.txt", text);
    g_auto(ran) r =
        shell(OPMATCH " check -b cpu_ref 'adam x=4' --resume -o %1$s || cat %1$s", notes);
    g_assert_cmpstr(r.out, ==, text);
  }
}

TEST(a_run_on_other_inputs_is_not_continued) {
  const char *path = scratch_path("inputs.jsonl");
  g_auto(ran) first = shell(OPMATCH " check -b cpu_ref 'copy x={1,2}' -o %s", path);
  const char *others[] = {"'copy x=2'", "'copy x=1'", "'copy x={3,1,2}'",
                          "'copy x={1,2}' --shard 1/1"};
  for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
    g_auto(ran) r = shell(OPMATCH " check -b cpu_ref %s --resume -o %s", others[i], path);
    assert_status(r, 2);
    assert_contains(r.err, "cannot continue it");
  }
  g_auto(ran) longer = shell(OPMATCH " check -b cpu_ref 'copy x={1,2,3}' --resume -o %s", path);
  assert_contains(longer.out, "3 cases: 3 pass");
}

TEST(whether_algo_matched_anything_is_asked_of_the_whole_run) {
  const char *path = scratch_path("globs.jsonl");
  g_auto(ran) early = shell("f=%s; set -- " OPMATCH
                            " check -b cpu_ref,algo=im2col 'conv.fwd x=1x2x5 w=2x2x3' 'copy x=2'; "
                            "\"$@\" -o $f.all && head -3 $f.all >$f && \"$@\" -o $f --resume",
                            path);
  assert_status(early, 0);
  g_auto(ran) never = shell(
      "set -- " OPMATCH
      " check -b cpu_ref,algo=nope -b b=cpu_ref 'copy x=2' --resume -o %s.never; \"$@\"; \"$@\"",
      path);
  assert_status(never, 2);
}

/* Runs the command, makes the change, and resumes. $f is a scratch file. */
static void expect_no_resume_after(const char *setup, const char *command, const char *change,
                                   const char *said) {
  g_auto(ran) r = shell("f=%1$s; rm -f $f*; %2$s; chmod u+w $f*; run() { " OPMATCH
                        " %3$s --resume -o $f.jsonl; }; "
                        "run && run || exit 9; %4$s; run",
                        scratch_path("stale"), setup, command, change);
  assert_status(r, 2);
  assert_contains(r.err, said);
}

TEST(nothing_that_has_changed_keeps_its_old_verdict) {
  const char *suite = "echo copy x=4 name=a count=2 >$f";
  expect_no_resume_after("cp lib/opmatch/plugins/cpu_ref.so $f.so", "check -b $f.so 'copy x=4'",
                         "echo >>$f.so", "stale.so has other content");
  expect_no_resume_after(suite, "check -b cpu_ref $f", "sed -i s/=2/=3/ $f", "had another count");
  expect_no_resume_after(suite, "check -b cpu_ref $f", "sed -i s/=a/=b/ $f", "had another name");
  expect_no_resume_after(suite, "check -b cpu_ref $f", "sed -i '1s/\"version\":\"/&0/' $f.jsonl",
                         "another version of opmatch");
  expect_no_resume_after(suite, "check -b cpu_ref $f", "sed -i '1s/\"digest\":\"/&0/' $f.jsonl",
                         "another build of opmatch");
  expect_no_resume_after("cp tests/vectors/gemm-000.safetensors $f", "replay -b cpu_ref $f",
                         "truncate -s -2 $f; printf xx >>$f", "which has changed since");
}

TEST(a_deadline_leaves_a_run_that_can_be_finished) {
  const char *run = OPMATCH " check --resume -b '" FAULTY ",algo=right' 'copy x={1,2,3}'";
  g_auto(ran) cut = shell("%s --deadline 1e-6 -o %s", run, scratch_path("late.jsonl"));
  assert_status(cut, 2);
  assert_contains(cut.err, "the deadline passed with 3 of 3 cases left; --resume continues");
  g_auto(ran) rest = shell("%s --deadline 600 -o %s", run, scratch_path("late.jsonl"));
  assert_status(rest, 0);
  assert_contains(rest.out, "3 cases: 3 pass");
  assert_refused("check --deadline 0 'copy x=1'", "--deadline must be");
}

TEST(a_failure_from_before_the_deadline_still_counts) {
  const char *run = OPMATCH " check --shrink=0 --resume -b " FAULTY ",algo=scales";
  g_auto(ran) first = shell("%s 'copy x=1' -o %s", run, scratch_path("failed.jsonl"));
  g_auto(ran) cut =
      shell("%s 'copy x={1,2}' --deadline 1e-6 -o %s", run, scratch_path("failed.jsonl"));
  assert_status(cut, 1);
  assert_contains(cut.err, "1 of 2 cases left");
}
