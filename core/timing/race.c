#include "core/timing/race.h"

#include <math.h>

#include "core/base/machine.h"
#include "core/base/random.h"

#define TURN_NS 1e6
#define LONGEST_WARM_UP_NS 5e7
#define STILL_WARMING 0.95

/* A contender stops once it is surely this much slower than its team's best, or than the best. */
#define BEHIND_ITS_TEAM 1.2
#define BEHIND_THE_LEADER 4.0

enum { ENOUGH_ROUNDS = 20, MOST_ROUNDS = 200, MOST_CALLS = 1 << 20, OVERRUN = 10 };

typedef struct {
  om_contender *contenders;
  int count;
  om_turn_function *turn;
  void *data;
  const GArray **running; /* the rounds of each contender that is still in, or NULL */
  bool warm_up;
} race;

/* Returns nanoseconds a call, or 0 after taking the contender out. */
static double take_turn(race *r, int i, bool warm_up) {
  om_contender *contender = &r->contenders[i];
  double nanoseconds;
  if (r->turn(i, contender->calls, warm_up, &nanoseconds, r->data))
    return fmax(nanoseconds, 1) / (double)contender->calls;
  g_clear_pointer(&contender->rounds, g_array_unref);
  r->running[i] = NULL;
  return 0;
}

/* Takes turns until two in a row are no faster than those before, and sizes a turn on the way. A
 * slow call has been warmed up enough by the probes. */
static double settle(race *r, int i) {
  om_contender *contender = &r->contenders[i];
  int64_t most = contender->most_calls ? contender->most_calls : MOST_CALLS;
  double best = INFINITY, spent = 0;
  contender->calls = 1;
  for (int step = 0, steady = 0;
       r->running[i] && steady < 2 && (!step || spent + best < LONGEST_WARM_UP_NS); step++) {
    double each = take_turn(r, i, step > 0 && best < TURN_NS);
    spent += each * (double)contender->calls;
    steady = each < STILL_WARMING * best ? 0 : steady + 1;
    best = fmin(best, each);
    contender->calls = (int64_t)CLAMP(TURN_NS / best, 1, (double)most);
  }
  return r->running[i] ? best : INFINITY;
}

/* Each pair of rounds has a fresh order, forward and then backward. */
static void run_round(race *r, int round, uint64_t seed) {
  g_autofree int *order = g_new0(int, r->count);
  for (int i = 0; i < r->count; i++) {
    int64_t place = om_random_below(om_random(seed, round / 2), i, i + 1);
    order[i] = order[place];
    order[place] = i;
  }
  for (int k = 0; k < r->count; k++) {
    int i = order[round % 2 ? r->count - 1 - k : k];
    double each = r->running[i] ? take_turn(r, i, r->warm_up) : 0;
    if (r->running[i])
      g_array_append_val(r->contenders[i].rounds, each);
  }
}

static bool can_put_out(const om_contender *rival, const om_contender *contender) {
  return !(rival->handicaps & ~contender->handicaps);
}

/* Its ratio to the fastest that could put it out: of its team, or of all. */
static om_estimate lag_of(const race *r, int i, bool within_team) {
  const om_contender *all = r->contenders;
  g_autofree const GArray **rivals = g_new(const GArray *, r->count);
  for (int j = 0; j < r->count; j++)
    rivals[j] = can_put_out(&all[j], &all[i]) && (!within_team || all[j].team == all[i].team)
                    ? r->running[j]
                    : NULL;
  return om_ratio_of(r->running[i], rivals[om_fastest(rivals, r->count)]);
}

static bool is_first_of_team(const race *r, int i) {
  for (int j = 0; j < i; j++)
    if (r->contenders[j].team == r->contenders[i].team &&
        can_put_out(&r->contenders[j], &r->contenders[i]))
      return false;
  return true;
}

/* Stops the clear losers, and returns whether each of the rest surely loses or surely ties. */
static bool review(race *r) {
  bool clear = true;
  for (int i = 0; i < r->count; i++) {
    if (!r->running[i])
      continue;
    om_estimate ratio = lag_of(r, i, false);
    if (ratio.low > BEHIND_THE_LEADER ||
        (!is_first_of_team(r, i) && lag_of(r, i, true).low > BEHIND_ITS_TEAM))
      r->running[i] = NULL;
    clear &= om_differs(ratio) ||
             (ratio.high < OM_SMALLEST_DIFFERENCE && ratio.low > 1 / OM_SMALLEST_DIFFERENCE);
  }
  return clear;
}

void om_race(om_contender *contenders, int count, double budget, uint64_t seed,
             om_turn_function *turn, void *data) {
  g_autofree const GArray **running = g_new(const GArray *, count);
  race r = {contenders, count, turn, data, running};
  double quickest = INFINITY;
  for (int i = 0; i < count; i++) {
    running[i] = contenders[i].rounds = g_array_new(FALSE, FALSE, sizeof(double));
    quickest = fmin(quickest, settle(&r, i));
  }
  /* Waking a worker's threads and refilling the caches would swamp a short call. */
  r.warm_up = quickest < 4 * TURN_NS;

  g_autoptr(GArray) durations = g_array_new(FALSE, FALSE, sizeof(double));
  for (int rounds = 1; rounds <= MOST_ROUNDS; rounds++) {
    double start = om_now();
    run_round(&r, rounds - 1, seed);
    g_array_append_vals(durations, &(double){om_now() - start}, 1);
    if (rounds < OM_FEWEST_ROUNDS || rounds % 2)
      continue;
    bool clear = review(&r);
    /* By the usual round, or one stall would both end the race and spoil its few rounds. */
    double spent = rounds * om_estimate_of(durations).median / budget;
    if (rounds >= ENOUGH_ROUNDS ? clear || spent > 1 : spent > OVERRUN)
      break;
  }
}
