#include "core/analysis/pick.h"

#include <math.h>

#include "core/results/backend_options.h"

om_constraint om_constraint_at(int k) {
  if (k < 2)
    return k ? (om_constraint){OM_TOO_MUCH_WORKSPACE, "the workspace limit"}
             : (om_constraint){OM_NONDETERMINISTIC, "determinism"};
  om_constraint barring = {om_habits[k - 2].flag & om_any_imprecision()};
  g_snprintf(barring.name, sizeof barring.name, "barring %s", om_habits[k - 2].name);
  return barring;
}

static bool loads_in_process(const om_picks *picks, const om_result *result) {
  g_autofree char *obstacle =
      om_why_not_loadable(json_object_get(picks->setup->backends, result->backend), NULL, false);
  return !obstacle;
}

static om_gain *gain_over(GPtrArray *gains, GHashTable *by_label, const char *backend) {
  om_gain *gain = g_hash_table_lookup(by_label, backend);
  if (!gain) {
    g_ptr_array_add(gains, gain = g_memdup2(&(om_gain){backend}, sizeof *gain));
    g_hash_table_insert(by_label, (void *)backend, gain);
  }
  return gain;
}

static void add_gain(om_gain *gain, const om_choice *choice, const om_result *theirs) {
  double count = (double)choice->c->subject.count;
  gain->failures += om_is_failure(theirs->outcome.verdict);
  if (theirs->outcome.verdict != OM_PASS || !theirs->time.rounds)
    return;
  gain->cases++;
  gain->theirs += count * om_time_beside(theirs, choice->winner);
  gain->winners += count * choice->winner->time.median;
}

static void add_gains(om_picks *picks, const om_choice *choice, GPtrArray *results,
                      GHashTable *by_label[2]) {
  g_autoptr(GPtrArray) backends = om_by_backend(results);
  for (guint i = 0; i < backends->len; i++) {
    const om_result *best = om_backends_best(backends->pdata[i], &picks->constraints,
                                             (const om_result *[]){choice->winner, choice->winner});
    const om_result *first = om_first_choice(backends->pdata[i], &picks->constraints);
    if (best)
      add_gain(gain_over(picks->over_best, by_label[0], best->backend), choice, best);
    if (first)
      add_gain(gain_over(picks->over_first, by_label[1], first->backend), choice, first);
  }
}

static void add_price(om_picks *picks, om_choice *choice, GPtrArray *results, int k) {
  om_constraints strict = picks->constraints, loose = picks->constraints;
  uint32_t objection = om_constraint_at(k).objection;
  strict.barred |= objection;
  loose.barred &= ~objection;
  const om_result *with = om_winner(results, &strict, picks->on_device);
  const om_result *without = om_winner(results, &loose, picks->on_device);
  om_price *price = &picks->prices[k];
  choice->prices[k] = without && !with ? INFINITY : 1;
  price->emptied += without && !with;
  if (!with || !without)
    return;
  om_estimate ratio = om_time_ratio(&with->time, &without->time, 1);
  choice->prices[k] = om_differs(ratio) ? fmax(ratio.median, 1) : 1;
  double time = (double)choice->c->subject.count * without->time.median;
  price->without += time;
  price->with += time * choice->prices[k];
  if (choice->prices[k] > (price->dearest ? price->dearest->prices[k] : 1))
    price->dearest = choice;
}

static void add_doubts(om_picks *picks, const om_result *winner, GPtrArray *results) {
  g_autofree om_rank *ranking = om_ranking(results, &picks->constraints);
  bool noisy = false, across_runs = false;
  for (guint i = 0; i < results->len; i++) {
    bool apart = ((om_result *)results->pdata[i])->time.run != winner->time.run;
    across_runs |= apart && ranking[i].place > OM_BARRED && ranking[i].place != OM_LOSES;
    noisy |= !apart && ranking[i].noisy;
  }
  picks->noisy += noisy;
  picks->across_runs += across_runs;
}

static void choose(om_picks *picks, const om_stored_case *c, GHashTable *by_label[2]) {
  g_autoptr(GPtrArray) here = g_ptr_array_new(), loadable = g_ptr_array_new();
  for (guint i = 0; i < c->results->len; i++) {
    om_result *result = c->results->pdata[i];
    if (om_is_on_device(picks->setup, result->backend) != picks->on_device)
      continue;
    g_ptr_array_add(here, result);
    if (loads_in_process(picks, result))
      g_ptr_array_add(loadable, result);
  }
  if (!here->len)
    return;
  g_array_append_vals(picks->choices,
                      &(om_choice){c, om_winner(here, &picks->constraints, picks->on_device),
                                   om_winner(loadable, &picks->constraints, picks->on_device)},
                      1);
  om_choice *choice = &g_array_index(picks->choices, om_choice, picks->choices->len - 1);
  for (int k = 0; k < OM_CONSTRAINTS; k++)
    add_price(picks, choice, here, k);
  if (!choice->winner)
    return;
  if (loads_in_process(picks, choice->winner))
    choice->in_process = choice->winner;
  picks->won++;
  picks->nanoseconds += (double)c->subject.count * choice->winner->time.median;
  if (choice->winner->last_resort) {
    picks->last_resorts++;
    picks->in_last_resorts += (double)c->subject.count * choice->winner->time.median;
  }
  add_gains(picks, choice, here, by_label);
  add_doubts(picks, choice->winner, here);
}

om_picks *om_pick(const om_setup *setup, const om_constraints *constraints, bool on_device) {
  /* The choices have their room at once, since the prices point into them. */
  om_picks picks = {setup,
                    *constraints,
                    on_device,
                    g_array_sized_new(FALSE, FALSE, sizeof(om_choice), setup->cases->len),
                    .over_best = g_ptr_array_new_with_free_func(g_free),
                    .over_first = g_ptr_array_new_with_free_func(g_free)};
  g_autoptr(GHashTable) best = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) first = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < setup->cases->len; i++)
    choose(&picks, setup->cases->pdata[i], (GHashTable *[]){best, first});
  return g_memdup2(&picks, sizeof picks);
}

void om_picks_free(om_picks *picks) {
  g_array_unref(picks->choices);
  g_ptr_array_unref(picks->over_best);
  g_ptr_array_unref(picks->over_first);
  g_free(picks);
}
