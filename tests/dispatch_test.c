/* libopmatch, as a user's program links it. */
#include <omp.h>
#include <opmatch/dispatch.h>

#include "core/probe/recording.h"
#include "tests/support/support.h"

#define GEMMS "'gemm a={2,200}x16 b=16x8'"

/* Benches and picks, and edits the table with sed. */
static const char *table_of(const char *bench, const char *edit) {
  const char *path = scratch_path("table.json");
  g_auto(ran) r =
      shell(OPMATCH " bench --shrink=0 --budget=0.001 --overwrite -o %1$s.jsonl %2$s; " OPMATCH
                    " pick %1$s.jsonl --overwrite -o %1$s && sed -i '%3$s' %1$s",
            path, bench, edit);
  assert_status(r, 0);
  return path;
}

static om_message why;

static om_dispatch_table *open_table(const char *path, uint32_t flags) {
  om_dispatch_table *table;
  om_status status = om_dispatch_open(
      path, &(om_dispatch_settings){sizeof(om_dispatch_settings), flags}, &table, &why);
  g_assert_cmpstr(status == OM_OK ? "" : why.text, ==, "");
  return table;
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_dispatch_table, om_dispatch_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_dispatch_plan, om_dispatch_release)

static om_dispatch_plan *prepare(om_dispatch_table *table, const char *text, uint32_t flags) {
  om_dispatch_plan *plan;
  om_status status = om_dispatch_prepare(table, text, flags, &plan, &why);
  g_assert_cmpstr(status == OM_OK ? "" : why.text, ==, "");
  return plan;
}

static void expect_miss(om_dispatch_table *table, const char *text, uint32_t flags,
                        const char *said) {
  om_dispatch_plan *plan;
  g_assert_cmpint(om_dispatch_prepare(table, text, flags, &plan, &why), ==, OM_UNSUPPORTED);
  g_assert_null(plan);
  assert_contains(why.text, said);
}

TEST(each_table_runs_its_own_definition_of_an_op) {
  om_dispatch_table *tables[2];
  for (int i = 0; i < 2; i++) {
    g_autofree char *bench = g_strdup_printf(
        "-b cpu_ref 'op by(x) -> y; y = %d * x; end; op f(x) -> y; y = by(x) + 1; end' 'f x=4'",
        i + 2);
    tables[i] = open_table(table_of(bench, ""), 0);
  }
  for (int i = 0; i < 2; i++) {
    g_autoptr(om_dispatch_table) table = tables[i];
    g_autoptr(om_dispatch_plan) plan = prepare(table, i ? "f x=3" : "f x=4", OM_GUESS);
    _Alignas(256) float x[4] = {1, 2, 3, 4}, y[4], workspace[256];
    g_assert_cmpuint(om_dispatch_describe(plan)->workspace, <=, sizeof workspace);
    g_assert_cmpint(om_dispatch_run(plan, (void *[]){x, y}, workspace, NULL, &why), ==, OM_OK);
    g_assert_cmpfloat(y[2], ==, 3 * (i + 2) + 1);
  }
}

static void *allocate(GPtrArray *owner, size_t bytes) {
  g_ptr_array_add(owner, g_aligned_alloc0(1, bytes + 1, 256));
  return owner->pdata[owner->len - 1];
}

static void load(const om_recording *recording, GPtrArray *memory, om_view *views,
                 om_probe *probe) {
  for (int i = 0; i < recording->c->tensor_count; i++) {
    const om_tensor *tensor = &recording->c->tensors[i];
    views[i] = om_view_of(tensor, allocate(memory, om_tensor_bytes(tensor)));
  }
  g_assert_true(om_recording_load(recording, views, probe, NULL));
}

/* Runs the recording's inputs, and records what comes of them. */
static void run_and_record(om_dispatch_table *table, const om_recording *recording,
                           const char *path) {
  g_autoptr(om_dispatch_plan) plan = prepare(table, recording->c->text, 0);
  const om_dispatch_choice *choice = om_dispatch_describe(plan);
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_aligned_free);
  om_view inputs[OM_MAX_TENSORS] = {0}, views[OM_MAX_TENSORS] = {0}, outputs[OM_MAX_TENSORS] = {0};
  om_probe probe;
  load(recording, memory, inputs, &probe);
  load(recording, memory, views, &probe);
  void *data[OM_MAX_TENSORS] = {NULL};
  for (uint32_t i = 0; i < choice->problem->tensor_count; i++) {
    data[i] = views[i].data;
    if (om_tensor_at(choice->problem, i)->access & OM_WRITE)
      outputs[i] = views[i];
  }
  g_assert_cmpint(om_dispatch_run(plan, data, allocate(memory, choice->workspace), NULL, &why), ==,
                  OM_OK);
  om_result result = {(char *)choice->backend, (char *)choice->algorithm, {OM_PASS, ""}};
  g_assert_true(om_recording_save(path, recording->c, &probe, inputs, outputs, &result, NULL));
}

TEST(what_the_tables_choices_give_passes_a_replay) {
  g_auto(ran) files = shell("grep -L dtype=f64 tests/vectors/*.safetensors");
  g_auto(GStrv) paths = g_strsplit(g_strchomp(files.out), "\n", -1);
  g_autoptr(GPtrArray) recordings =
      g_ptr_array_new_with_free_func((GDestroyNotify)om_recording_free);
  g_autoptr(GString) bench = g_string_new("-b cpu_ref -b onednn");
  for (char **path = paths; *path; path++) {
    om_recording *recording = om_recording_open(*path, NULL);
    g_ptr_array_add(recordings, recording);
    g_string_append_printf(bench, " '%s'", recording->c->text);
  }
  g_autoptr(om_dispatch_table) table = open_table(table_of(bench->str, ""), 0);
  for (guint i = 0; i < recordings->len; i++) {
    g_autofree char *name = g_strdup_printf("dispatched-%u", i);
    run_and_record(table, recordings->pdata[i], scratch_path(name));
  }
  g_auto(ran) r = judged("replay -b cpu_ref,top=1 %s*", scratch_path("dispatched-"));
  g_assert_cmpint(recordings->len, >=, 30);
  g_assert_cmpint(count_verdicts(&r, "stored", "pass"), ==, recordings->len);
}

TEST(a_shape_that_was_never_checked_is_a_miss_unless_a_guess_is_asked_for) {
  g_autoptr(om_dispatch_table) table = open_table(table_of("-b cpu_ref,top=1 " GEMMS, ""), 0);
  g_autoptr(om_dispatch_plan) known = prepare(table, "GEMM b=16x8  a=2x16 alpha=1", OM_GUESS);
  g_assert_null(om_dispatch_describe(known)->guessed_from);
  expect_miss(table, "gemm a=150x16 b=16x8", 0, "not in the table");
  g_autoptr(om_dispatch_plan) guess = prepare(table, "gemm a=150x16 b=16x8", OM_GUESS);
  g_assert_cmpstr(om_dispatch_describe(guess)->guessed_from, ==, "gemm a=200x16 b=16x8");
  expect_miss(table, "gemm a=2x16 b=16x8 dtype=f64", OM_GUESS, "no winner in the table accepts");
  expect_miss(table, "copy x=2", OM_GUESS, "no winner in the table accepts");
  om_dispatch_plan *plan;
  g_assert_cmpint(om_dispatch_prepare(table, "gemm a=2x3 b=4x5", OM_GUESS, &plan, &why), ==,
                  OM_FAILED);
}

TEST(a_guess_passes_over_a_nearer_winner_that_refuses) {
  g_autoptr(om_dispatch_table) table =
      open_table(table_of("-b cpu_ref,top=1 " GEMMS, "/a=200/s/sgemm/absent/"), 0);
  g_autoptr(om_dispatch_plan) guess = prepare(table, "gemm a=150x16 b=16x8", OM_GUESS);
  g_assert_cmpstr(om_dispatch_describe(guess)->guessed_from, ==, "gemm a=2x16 b=16x8");
  expect_miss(table, "gemm a=200x16 b=16x8", 0, "no longer offers absent");
}

TEST(a_case_that_was_found_wrong_is_never_guessed) {
  g_autoptr(om_dispatch_table) table =
      open_table(table_of("-b " FAULTY ",algo=skips_large_blocks 'gemm a={2,201}x8 b=8x8'", ""), 0);
  expect_miss(table, "gemm a=201x8 b=8x8", OM_GUESS, "has no winner");
}

TEST(a_winner_from_another_environment_gives_way_to_one_that_loads) {
  g_autoptr(om_dispatch_table) table = open_table(
      table_of("-b far=cpu_ref,top=1,env.A=1 -b near=" FAULTY ",algo=sleepy 'copy x=4'", ""), 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, "copy x=4", 0);
  g_assert_cmpstr(om_dispatch_describe(plan)->backend, ==, "near");
}

TEST(a_table_that_does_not_hold_here_is_noticed) {
  const struct {
    const char *edit, *said;
    om_status status;
  } tables[] = {{"s/\"cores\":/&9/", "the machine is", OM_UNSUPPORTED},
                {"s/OpenBLAS 0/OpenBLAS 7/", "version is \"OpenBLAS 7", OM_UNSUPPORTED},
                {"s/\"format\":1/\"format\":2/", "in format 2", OM_FAILED},
                {"3s/:/;/", "table.json:3: ", OM_FAILED},
                {"s/cpu_ref.so/gone.so/", "gone.so is gone", OM_FAILED},
                {"s/\"algorithm\"/\"x\"/", "damaged", OM_FAILED},
                {"s/\"place\":\"host/&x/", "no choices for the host", OM_FAILED}};
  const char *original = table_of("-b cpu_ref 'copy x=4'", ""),
             *path = scratch_path("other.table.json");
  for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
    g_auto(ran) r = shell("sed '%s' %s >%s", tables[i].edit, original, path);
    om_dispatch_table *refused;
    g_assert_cmpint(om_dispatch_open(path, NULL, &refused, &why), ==, tables[i].status);
    g_assert_null(refused);
    g_autoptr(om_dispatch_table) stale =
        tables[i].status == OM_UNSUPPORTED ? open_table(path, OM_EVEN_IF_STALE) : NULL;
    assert_contains(why.text, tables[i].said);
  }
}

TEST(memory_unlike_that_which_was_checked_is_refused) {
  g_autoptr(om_dispatch_table) table =
      open_table(table_of("-b cpu_ref 'copy x=4 x.offset=1'", ""), 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, "copy x=4 x.offset=1", 0);
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_aligned_free);
  float *x = allocate(memory, 20), *y = allocate(memory, 16);
  void *workspace = allocate(memory, om_dispatch_describe(plan)->workspace);
  g_assert_cmpint(om_dispatch_run(plan, (void *[]){x + 1, y}, workspace, NULL, &why), ==, OM_OK);
  g_assert_cmpint(om_dispatch_run(plan, (void *[]){x, y}, workspace, NULL, &why), ==, OM_FAILED);
  assert_contains(why.text, "x lies 0 bytes past a 256-byte boundary, and the case has it 4 past");
  g_assert_cmpint(om_dispatch_run(plan, (void *[]){x + 1, NULL}, workspace, NULL, &why), ==,
                  OM_FAILED);
}

enum { THREADS = 4, SIDE = 32, AREA = SIDE * SIDE };

static void *multiply_often(void *plan) {
  static int threads;
  float mine = (float)g_atomic_int_add(&threads, 1) + 1;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_aligned_free);
  float *a = allocate(memory, sizeof(float[AREA])), *c = allocate(memory, sizeof(float[AREA]));
  void *workspace = allocate(memory, om_dispatch_describe(plan)->workspace);
  for (int i = 0; i < AREA; i++)
    a[i] = mine;
  for (int i = 0; i < 2000; i++) {
    c[0] = c[AREA - 1] = 0;
    g_assert_cmpint(om_dispatch_run(plan, (void *[]){a, a, c}, workspace, NULL, &(om_message){""}),
                    ==, OM_OK);
    g_assert_cmpfloat(c[0] + c[AREA - 1], ==, 2 * SIDE * mine * mine);
  }
  return NULL;
}

/* oneDNN's plans hold the pointers of the call in hand, so they show any sharing. */
TEST(several_threads_run_one_plan_while_another_builds_more) {
  g_autoptr(om_dispatch_table) table =
      open_table(table_of("-b onednn,top=1 'gemm a=32x32 b=32x32'", ""), 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, "gemm a=32x32 b=32x32", 0);
  GThread *threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    threads[i] = g_thread_new(NULL, multiply_often, plan);
  for (int i = 0; i < THREADS; i++) {
    om_dispatch_release(prepare(table, "gemm a=40x32 b=32x32", OM_GUESS));
    g_thread_join(threads[i]);
  }
}

/* oneDNN divides this sum among the threads that it planned for, and loses the shares of any it
 * lacks. */
TEST(a_callers_openmp_settings_never_change_an_answer) {
  const char *text = "conv.wgrad x=4x16x8x8 w=16x16x1x1";
  g_autoptr(om_dispatch_table) table =
      open_table(table_of("-b onednn,top=1 'conv.wgrad x=4x16x8x8 w=16x16x1x1'", ""), 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, text, 0);
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_aligned_free);
  float *ones = allocate(memory, sizeof(float[4096])), *dw = allocate(memory, sizeof(float[256]));
  void *workspace = allocate(memory, om_dispatch_describe(plan)->workspace);
  for (int i = 0; i < 4096; i++)
    ones[i] = 1;
  int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  g_assert_cmpint(om_dispatch_run(plan, (void *[]){ones, ones, dw}, workspace, NULL, NULL), ==,
                  OM_OK);
  g_assert_cmpint(omp_get_max_threads(), ==, 1);
  omp_set_num_threads(threads);
  for (int i = 0; i < 256; i++)
    g_assert_cmpfloat(dw[i], ==, 256);
  om_status within = OM_FATAL;
#pragma omp parallel num_threads(2)
#pragma omp single
  within = om_dispatch_run(plan, (void *[]){ones, ones, dw}, workspace, NULL, &why);
  g_assert_cmpint(within, ==, threads > 1 ? OM_FAILED : OM_OK);
}

TEST(an_option_can_go_to_one_backend_and_an_unknown_flag_is_refused) {
  const char *path = table_of("-b cpu_ref 'copy x=4'", ""),
             *keys[] = {"other.gpu", "cpu_ref.gpu", "gpu"};
  om_dispatch_table *table;
  for (int i = 0; i < 3; i++) {
    om_dispatch_settings settings = {sizeof settings, 0, &(om_option){keys[i], "1"}, 1};
    g_assert_cmpint(om_dispatch_open(path, &settings, &table, NULL), ==, i ? OM_FAILED : OM_OK);
    om_dispatch_close(table);
  }
  g_assert_cmpint(om_dispatch_open(path,
                                   &(om_dispatch_settings){sizeof(om_dispatch_settings), OM_GUESS},
                                   &table, NULL),
                  ==, OM_FAILED);
}

TEST(the_example_runs) {
  g_auto(ran) r =
      shell("examples/dispatch %s 100", table_of("-b cpu_ref 'gemm a=64x128 b=128x64'", ""));
  assert_status(r, 0);
  assert_contains(r.out, "that is a guess, from gemm a=64x128 b=128x64\nc[0,0] = 192\n");
}

TEST(a_table_of_the_first_format_opens) {
  g_setenv("OPMATCH_PLUGIN_PATH", "lib/opmatch/plugins", TRUE);
  g_autoptr(om_dispatch_table) table = open_table("tests/stored/table-1.json", OM_EVEN_IF_STALE);
  g_unsetenv("OPMATCH_PLUGIN_PATH");
  g_autoptr(om_dispatch_plan) plan = prepare(table, "softmax.fwd x=4x8x16", 0);
  g_assert_cmpstr(om_dispatch_describe(plan)->algorithm, ==, "three_pass");
}

TEST(a_table_does_not_hold_for_a_plugin_that_was_rebuilt) {
  const char *plugin = scratch_path("mine.so");
  g_auto(ran) copied = shell("install lib/opmatch/plugins/cpu_ref.so %s", plugin);
  g_autofree char *bench = g_strdup_printf("-b %s 'copy x=4'", plugin);
  const char *path = table_of(bench, "");
  g_auto(ran) changed = shell("echo >>%s", plugin);
  om_dispatch_table *table;
  g_assert_cmpint(om_dispatch_open(path, NULL, &table, &why), ==, OM_UNSUPPORTED);
  assert_contains(why.text, "mine.so has other content");
}

TEST(a_backend_runs_with_the_threads_that_it_was_measured_with) {
  int own = omp_get_max_threads();
  g_autofree char *bench = g_strdup_printf(
      "-b onednn,top=1,env.OMP_NUM_THREADS=%d,env.MKL_NUM_THREADS=1 'gemm a=32x32 b=32x32'",
      own + 1);
  g_autoptr(om_dispatch_table) table = open_table(table_of(bench, ""), 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, "gemm a=32x32 b=32x32", 0);
  multiply_often(plan);
  g_assert_cmpint(omp_get_max_threads(), ==, own);
}

TEST(a_winner_that_needs_a_variable_is_taken_in_a_program_that_has_it) {
  const char *path = table_of("-b cpu_ref,env.OPMATCH_TEST=1 'copy x=4'", "");
  g_auto(ran) r = shell(OPMATCH " pick -q %s.jsonl", path);
  assert_contains(r.out, "libopmatch cannot load cpu_ref, which wins 1 case");
  g_autoptr(om_dispatch_table) without = open_table(path, 0);
  expect_miss(without, "copy x=4", 0, "is started with OPMATCH_TEST=1");
  g_setenv("OPMATCH_TEST", "1", TRUE);
  g_autoptr(om_dispatch_table) with = open_table(path, 0);
  g_unsetenv("OPMATCH_TEST");
  om_dispatch_release(prepare(with, "copy x=4", 0));
}

TEST(a_plan_runs_on_the_constants_that_it_has_packed) {
  g_autoptr(om_dispatch_table) table = open_table(
      table_of("-b tests/plugins/packer.so,algo=right 'gemm a=1x2 b=2x1 constant=b'", ""), 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, "gemm a=1x2 b=2x1 constant=b", 0);
  g_assert_cmpuint(om_dispatch_describe(plan)->packed, ==, 8);
  _Alignas(256) float a[2] = {1, 10}, b[2] = {2, 3}, other[2] = {0}, c[1], packed[2],
                      workspace[4096];
  g_assert_cmpint(om_dispatch_run(plan, (void *[]){a, b, c}, workspace, NULL, &why), ==, OM_FAILED);
  assert_contains(why.text, "call om_dispatch_pack first");
  void *constants[] = {NULL, b, NULL};
  g_assert_cmpint(om_dispatch_pack(plan, constants, packed + 1, workspace, NULL, &why), ==,
                  OM_FAILED);
  assert_contains(why.text, "needs 8 bytes to pack into");
  for (int again = 0; again < 2; again++, b[0] = 5) {
    g_assert_cmpint(om_dispatch_pack(plan, constants, packed, workspace, NULL, &why), ==, OM_OK);
    g_assert_cmpint(om_dispatch_run(plan, (void *[]){a, b, c}, workspace, NULL, &why), ==, OM_OK);
    g_assert_cmpfloat(c[0], ==, again ? 35 : 32);
  }
  g_assert_cmpint(om_dispatch_run(plan, (void *[]){a, other, c}, workspace, NULL, &why), ==,
                  OM_FAILED);
  assert_contains(why.text, "b is not the memory that was packed");
}

TEST(a_last_resort_is_marked_from_the_bench_to_the_plan) {
  const char *path = scratch_path("resort.json");
  g_auto(ran) r = shell(
      OPMATCH
      " bench --budget=0.001 -b cpu_ref 'gemm a=2x2 b=2x2 dtype=f64' -o %1$s.jsonl && " OPMATCH
      " pick %1$s.jsonl -o %1$s && cat %1$s",
      path);
  g_assert_true(g_regex_match_simple("a last resort\\s+first call", r.out, 0, 0));
  assert_contains(r.out, "A last resort, which is not meant to be fast, wins 1 of the cases.");
  assert_contains(r.out, "wins 1 case and takes 100% of the time");
  assert_contains(r.out, "\"last_resort\":true");
  g_autoptr(om_dispatch_table) table = open_table(path, 0);
  g_autoptr(om_dispatch_plan) plan = prepare(table, "gemm a=2x2 b=2x2 dtype=f64", 0);
  g_assert_cmpuint(om_dispatch_describe(plan)->flags, ==, OM_LAST_RESORT);
}
