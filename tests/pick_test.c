/* Which algorithm `pick` chooses, what it says that gains and costs, and how it reads many files.
 */
#include "tests/support/made_up.h"
#include "tests/support/support.h"

static const char LAYERS[] = "case copy x=1 | {'name':'dilated','count':2}\n"
                             "a tensor 1 {'declares':['tf32']}\n"
                             "a atomic 10 {'declares':['nondeterministic']}\n"
                             "a roomy 20 {'workspace':2048}\n"
                             "a plain 31\n"
                             "b broken wrong\n"
                             "b only 40\n"
                             "case copy x=2\n"
                             "a first 100\n"
                             "a second 60\n"
                             "b only 30\n";

typedef struct {
  ran r;
  json_t *table;
} picked;

static picked pick(const char *files, const char *flags) {
  const char *path = write_text("table.json", "");
  ran r = shell(OPMATCH " pick %s %s -o %s", files, flags, path);
  return (picked){r, json_load_file(path, 0, NULL)};
}

static void picked_clear(picked *p) {
  ran_clear(&p->r);
  json_decref(p->table);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(picked, picked_clear)

static json_t *choice(const picked *p, int index, const char *role) {
  return json_object_get(json_array_get(json_object_get(p->table, "choices"), index), role);
}

static const char *winner(const picked *p, int index) {
  return field(choice(p, index, "winner"), "algorithm");
}

TEST(the_constraints_change_the_field) {
  const char *flags[][2] = {{"", "atomic"},
                            {"--allow TF32", "tensor"},
                            {"--allow half_partials", "atomic"},
                            {"--allow all --deterministic", "tensor"},
                            {"--deterministic", "roomy"},
                            {"--deterministic --max-workspace 2K", "roomy"},
                            {"--deterministic --max-workspace '1.5 kib'", "plain"}};
  for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
    g_auto(picked) p = pick(made_up("layers.jsonl", LAYERS), flags[i][0]);
    assert_status(p.r, 0);
    g_assert_cmpstr(winner(&p, 0), ==, flags[i][1]);
  }
  assert_refused("pick x --allow fp8", "short_sums, tf32, rounds");
  assert_refused("pick x --max-workspace -1", "expected a size");
}

TEST(gains_and_prices_count_each_case_as_often_as_it_runs) {
  g_auto(picked) p = pick(made_up("layers.jsonl", LAYERS), "--deterministic");
  assert_contains(p.r.out, "70.0 us in all");
  assert_contains(p.r.out, "1.43x as fast as a alone");
  assert_contains(p.r.out, "1.57x as fast as b alone");
  assert_contains(p.r.out, "2.00x as fast as a's first choice");
  assert_contains(p.r.out, "b's first choice, on 1 of them; it fails on 1");
  assert_contains(p.r.out, "determinism costs 2.0x on this layer");
  assert_contains(p.r.out, "determinism costs 1.40x overall");
  assert_contains(p.r.out,
                  "barring tf32 costs 2.19x overall, and at most 20.0x, on copy x=1 (dilated)");
}

TEST(an_algorithm_that_failed_in_any_run_cannot_win) {
  const char *fast = made_up("fast.jsonl", "case copy x=1\na racy 1\na sound 5");
  const char *bad = made_up("bad.jsonl", "case copy x=1\na racy wrong\na sound pass");
  for (int i = 0; i < 2; i++) {
    g_autofree char *files = g_strjoin(" ", i ? fast : bad, i ? bad : fast, NULL);
    g_auto(picked) p = pick(files, "");
    g_assert_cmpstr(winner(&p, 0), ==, "sound");
  }
  g_auto(picked) p =
      pick(made_up("timed.jsonl", "case copy x=1\na x 1 {'verdict':'wrong'}\na y 2"), "");
  g_assert_cmpstr(winner(&p, 0), ==, "y");
}

TEST(the_host_and_the_device_each_have_a_winner) {
  g_auto(picked) p =
      pick(made_up("places.jsonl",
                   "case copy x=1\ngpu fast 1\ncpu slow 50\ncase copy x=2\ngpu fast wrong"),
           "");
  g_assert_cmpstr(json_string_value(choice(&p, 0, "place")), ==, "host");
  g_assert_cmpstr(winner(&p, 0), ==, "slow");
  g_assert_cmpstr(winner(&p, 1), ==, "fast");
  g_assert_true(json_is_null(choice(&p, 2, "winner")));
  assert_contains(p.r.out, "no winner on the device: nothing passed");
}

TEST(a_winner_that_needs_a_worker_has_a_second_that_does_not) {
  const char *sketch = "run {'backends':[{'label':'far','needs_worker':true}]}\n"
                       "case copy x=1\nfar w 1\nnear z 4\n"
                       "case copy x=2\nfar w 2\n"
                       "case copy x=3\nfar w 2\nnear z 1\nend";
  g_auto(picked) p = pick(made_up("workers.jsonl", sketch), "");
  g_assert_cmpstr(winner(&p, 0), ==, "w");
  g_assert_cmpstr(field(choice(&p, 0, "in_process"), "algorithm"), ==, "z");
  g_assert_true(json_is_null(choice(&p, 1, "in_process")));
  g_assert_null(choice(&p, 2, "in_process"));
}

TEST(unlike_runs_are_never_ranked_together) {
  const char *runs[][3] = {
      {"{}", "{'machine':{'processor':'Abacus','cores':4,'host':'other'}}", NULL},
      {"{}", "{'machine':{'processor':'Abacus','cores':8}}", "8 cores"},
      {"{'backends':[{'label':'a','version':'1'}]}", "{'backends':[{'label':'a','version':'2'}]}",
       "version"},
      {"{'backends':[{'label':'a','options':{'gpu':'0'}}]}",
       "{'backends':[{'label':'a','options':{'gpu':'1'}}]}", NULL},
      {"{'backends':[{'label':'a'}]}", "{'backends':[{'label':'a','options':{'env.N':'1'}}]}",
       "env.N"},
      {"{'backends':[{'label':'x','device':true,'hardware':'A; 1'}]}",
       "{'backends':[{'label':'y','device':true,'hardware':'A; 2'}]}", NULL},
      {"{'backends':[{'label':'x','device':true,'hardware':'A; 1'}]}",
       "{'backends':[{'label':'y','device':true,'hardware':'B; 1'}]}", "device"}};
  for (size_t i = 0; i < G_N_ELEMENTS(runs); i++) {
    g_autofree char *sketch =
        g_strdup_printf("run %s\ncase copy x=1\na x 1\nend\nrun %s\ncase copy x=2\na x 1\nend",
                        runs[i][0], runs[i][1]);
    g_auto(picked) p = pick(made_up("two.jsonl", sketch), "");
    assert_status(p.r, runs[i][2] ? 2 : 0);
    assert_contains(runs[i][2] ? p.r.err : p.r.out, runs[i][2] ? runs[i][2] : "2 of 2 cases");
  }
}

TEST(what_is_missing_is_said) {
  g_auto(picked) p =
      pick(made_up("shards.jsonl",
                   "run {'shard':'1/3'}\ncase copy x=1\na x 1\nend\nrun {'shard':'3/3'}"),
           "");
  assert_status(p.r, 0);
  assert_contains(p.r.err, "shard 2/3 is missing");
  assert_contains(p.r.err, "shards.jsonl:4: the run that starts here was cut off");
  g_auto(picked) untimed = pick(made_up("checked.jsonl", "case copy x=1\na x pass"), "");
  assert_status(untimed.r, 2);
  g_assert_null(untimed.table);
}

TEST(a_damaged_line_or_a_newer_format_is_named_by_every_reader) {
  const char *good = made_up("good.jsonl", LAYERS), *bad = scratch_path("bad.jsonl");
  const char *edits[][2] = {{"3s/.\\{9\\}$//", ":3: "},
                            {"1s/\"format\":1/\"format\":2/", ":1: the run is in format 2"},
                            {"4s/\"median\":/&-/", ":4: time_ns"}};
  const char *commands[] = {"pick", "report --format csv", "diff $good"};
  for (size_t e = 0; e < G_N_ELEMENTS(edits); e++)
    for (size_t c = 0; c < G_N_ELEMENTS(commands); c++) {
      g_auto(ran) r = shell("good=%s; sed '%s' $good >%s; " OPMATCH " %s %s", good, edits[e][0],
                            bad, commands[c], bad);
      assert_status(r, 2);
      g_assert_true(g_str_has_prefix(r.err, bad));
      assert_contains(r.err, edits[e][1]);
    }
}

TEST(a_table_replaces_a_table_but_never_the_results) {
  const char *results = made_up("mine.jsonl", LAYERS);
  g_auto(ran) r = shell("set -- " OPMATCH " pick %1$s -o; \"$@\" %1$s.json && \"$@\" %1$s.json || "
                        "exit 9; cp %1$s %1$s.2; \"$@\" %1$s.2",
                        results);
  assert_status(r, 2);
  assert_contains(r.err, "is no dispatch table");
}

TEST(shards_are_even_and_hold_each_case_once) {
  g_auto(ran) all = shell(OPMATCH " cases resnet50 | sort");
  g_auto(ran) parts =
      shell("for i in 1 2 3 4 5; do " OPMATCH " cases resnet50 --shard $i/5; done | sort");
  g_assert_cmpstr(parts.out, ==, all.out);
  g_auto(ran) sizes = shell("for i in 1 2 3 4 5; do " OPMATCH
                            " cases resnet50 --shard $i/5 | wc -l; done | sort -u");
  g_assert_cmpstr(sizes.out, ==, "19\n20\n");
  g_auto(ran) heavy = shell(OPMATCH " cases 'copy x={9999999,1,9999998,2}' --shard 2/2");
  g_assert_cmpstr(heavy.out, ==, "copy x=9999998\ncopy x=2\n");
  g_auto(ran) empty = judged("check -b cpu_ref 'copy x=1' --shard 2/2");
  assert_status(empty, 0);
  g_assert_cmpstr(field(json_array_get(empty.lines, 0), "shard"), ==, "2/2");
  assert_refused("check quick --shard 0/4", "from 1 to N");
}

TEST(results_of_the_first_format_open) {
  g_auto(picked) p = pick("tests/stored/results-1.jsonl", "");
  assert_contains(p.r.out, "6 of 6 cases have a winner");
  g_assert_cmpstr(winner(&p, 3), ==, "three_pass");
}

TEST(winners_over_rivals_from_another_run_are_called_unsure) {
  g_auto(picked) p =
      pick(made_up("apart.jsonl", "run\ncase copy x=1\na x 10\ncase copy x=2\na x 1\nend\n"
                                  "run\ncase copy x=1\nb x 18\ncase copy x=2\nb x 9\nend"),
           "");
  assert_contains(p.r.out, "1 of the winners and their gains are unsure");
  g_auto(picked) real = pick(made_up("real.jsonl", "case copy x=1\na x 1 {'workspace':1e9}\na y 2"),
                             "--max-workspace 0");
  g_assert_cmpstr(winner(&real, 0), ==, "y");
}

TEST(only_a_last_resort_that_wins_is_marked) {
  g_auto(picked) p = pick(made_up("resorts.jsonl", "case copy x=1\n"
                                                   "a slow 30 {'last_resort':true}\n"
                                                   "case copy x=2\n"
                                                   "a slow 30 {'last_resort':true}\n"
                                                   "b fast 10\n"),
                          "");
  assert_contains(p.r.out, "us  a last resort");
  assert_contains(p.r.out, "wins 1 case and takes 75% of the time");
  g_assert_nonnull(json_object_get(choice(&p, 0, "winner"), "last_resort"));
  g_assert_null(json_object_get(choice(&p, 1, "winner"), "last_resort"));
}
