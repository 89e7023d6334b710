/* The statistics and the race, on made-up times. */
#include "core/timing/race.h"
#include "tests/support/support.h"

static om_estimate estimate_of_1_to(int count) {
  g_autoptr(GArray) series = g_array_new(FALSE, FALSE, sizeof(double));
  for (int i = count; i > 0; i--)
    g_array_append_vals(series, &(double){i}, 1);
  return om_estimate_of(series);
}

TEST(intervals_match_the_sign_tests_tables) {
  const int table[][3] = {{6, 1, 6}, {9, 2, 8}, {20, 6, 15}, {100, 40, 61}};
  for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
    om_estimate e = estimate_of_1_to(table[i][0]);
    g_assert_cmpfloat(e.median, ==, (table[i][0] + 1) / 2.0);
    g_assert_cmpfloat(e.low, ==, table[i][1]);
    g_assert_cmpfloat(e.high, ==, table[i][2]);
  }
}

/* A machine whose speed wanders, with noise on top. */
typedef struct {
  const double *nanoseconds; /* of each contender; 0 fails */
  GRand *random;
  double drift;
  int64_t turns[4];
} machine;

static bool take_turn(int i, int64_t calls, G_GNUC_UNUSED bool warm_up, double *nanoseconds,
                      void *data) {
  machine *m = data;
  m->turns[i]++;
  m->drift *= g_rand_double_range(m->random, 0.99, 1.02);
  *nanoseconds =
      m->nanoseconds[i] * (double)calls * m->drift * g_rand_double_range(m->random, 0.97, 1.03);
  return m->nanoseconds[i] > 0;
}

static machine race(om_contender *contenders, const double *nanoseconds, int count, int seed) {
  g_autoptr(GRand) random = g_rand_new_with_seed(seed);
  machine m = {nanoseconds, random, 1};
  om_race(contenders, count, 1e9, seed, take_turn, &m);
  return m;
}

static void clear(om_contender *contenders, int count) {
  for (int i = 0; i < count; i++)
    g_clear_pointer(&contenders[i].rounds, g_array_unref);
}

TEST(under_drift_equals_tie_and_a_tenth_is_found) {
  for (int seed = 0; seed < 50; seed++) {
    om_contender c[3] = {0};
    race(c, (double[]){1000, 1000, 1100}, 3, seed);
    g_assert_false(om_differs(om_ratio_of(c[0].rounds, c[1].rounds)));
    g_assert_true(om_differs(om_ratio_of(c[2].rounds, c[0].rounds)));
    g_assert_cmpuint(c[0].rounds->len, >=, 20);
    g_assert_cmpint(om_fastest((const GArray *[]){c[2].rounds, NULL, c[1].rounds}, 3), ==, 2);
    clear(c, 3);
  }
}

TEST(a_clear_loser_stops_early_unless_it_is_its_teams_best) {
  om_contender c[4] = {{"a"}, {"a"}, {"b"}, {"c"}};
  c[1].team = c[0].team;
  race(c, (double[]){1000, 2000, 2000, 9000}, 4, 1);
  g_assert_cmpuint(c[1].rounds->len, ==, OM_FEWEST_ROUNDS);
  g_assert_cmpuint(c[2].rounds->len, ==, c[0].rounds->len);
  g_assert_cmpuint(c[3].rounds->len, ==, OM_FEWEST_ROUNDS);
  clear(c, 4);
}

TEST(short_calls_are_batched_and_a_failure_leaves_the_race) {
  om_contender c[3] = {0};
  machine m = race(c, (double[]){100, 5e6, 0}, 3, 1);
  g_assert_cmpint(c[0].calls, >, 5000);
  g_assert_cmpint(c[1].calls, ==, 1);
  g_assert_null(c[2].rounds);
  g_assert_cmpint(m.turns[2], ==, 1);
  clear(c, 3);
}

TEST(a_rival_that_may_be_barred_stops_no_one_and_a_first_choice_stays) {
  om_contender c[4] = {{0}, {.handicaps = 1}, {0}, {.handicaps = 1}};
  race(c, (double[]){18000, 1000, 9000, 2000}, 4, 1);
  g_assert_cmpuint(c[0].rounds->len, ==, c[1].rounds->len);
  g_assert_cmpuint(c[2].rounds->len, ==, c[1].rounds->len);
  g_assert_cmpuint(c[3].rounds->len, ==, OM_FEWEST_ROUNDS);
  clear(c, 4);
}

static bool warm_slowly(G_GNUC_UNUSED int i, int64_t calls, G_GNUC_UNUSED bool warm_up,
                        double *nanoseconds, void *data) {
  double *each = data;
  *each = MAX(*each * 0.8, 1000);
  *nanoseconds = *each * (double)calls;
  return true;
}

TEST(no_round_counts_until_the_times_have_settled) {
  om_contender c = {0};
  om_race(&c, 1, 1e9, 1, warm_slowly, &(double){50000});
  g_assert_cmpfloat_with_epsilon(g_array_index(c.rounds, double, 0), 1000, 1);
  clear(&c, 1);
}
