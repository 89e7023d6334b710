#include "core/analysis/ranking.h"

/* Past this, a difference that is not sure is down to noise, not to likeness. */
#define WIDEST_TIE 1.25

#define WIDEST_INTERVAL 1.5
#define MOST_WAITING 0.25

om_estimate om_time_ratio(const om_time *a, const om_time *b, double drift) {
  if (a->run == b->run)
    return om_ratio_of(a->rounds, b->rounds);
  return (om_estimate){a->median / b->median, a->low / b->high / drift, a->high / b->low * drift};
}

bool om_is_unsteady(const om_time *time) {
  return time->high > WIDEST_INTERVAL * time->low ||
         (!time->device_clock && time->waited > MOST_WAITING);
}

static bool is_timed(const om_result *result, bool on_device) {
  return (result->outcome.verdict == OM_PASS || result->right_if.flags) && result->time.rounds &&
         result->time.device_clock == on_device;
}

const om_result *om_winner(GPtrArray *results, const om_constraints *constraints, bool on_device) {
  const om_result *winner = NULL;
  for (guint i = 0; i < results->len; i++) {
    const om_result *each = results->pdata[i];
    if (is_timed(each, on_device) && om_constraints_admit(constraints, each) &&
        (!winner || om_time_ratio(&each->time, &winner->time, OM_DRIFT).median < 1))
      winner = each;
  }
  return winner;
}

const om_result *om_backends_best(GPtrArray *own, const om_constraints *constraints,
                                  const om_result *const winners[2]) {
  const om_result *best = om_winner(own, constraints, false);
  best = best ? best : om_winner(own, constraints, true);
  const om_result *winner = best && winners ? winners[best->time.device_clock] : NULL;
  return winner && strcmp(winner->backend, best->backend) == 0 ? winner : best;
}

const om_result *om_first_choice(GPtrArray *results, const om_constraints *constraints) {
  for (guint i = 0; i < results->len; i++) {
    const om_result *each = results->pdata[i];
    if (each->algorithm && each->outcome.verdict != OM_UNSUPPORTED_CASE &&
        !(om_objections(constraints, &each->declared, each->workspace) & constraints->barred))
      return each;
  }
  return NULL;
}

double om_time_beside(const om_result *result, const om_result *other) {
  return other->time.median * om_time_ratio(&result->time, &other->time, OM_DRIFT).median;
}

GPtrArray *om_by_backend(GPtrArray *results) {
  GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  g_autoptr(GHashTable) by_label = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < results->len; i++) {
    om_result *result = results->pdata[i];
    GPtrArray *group = g_hash_table_lookup(by_label, result->backend);
    if (!group) {
      g_ptr_array_add(groups, group = g_ptr_array_new());
      g_hash_table_insert(by_label, result->backend, group);
    }
    g_ptr_array_add(group, result);
  }
  return groups;
}

static om_rank standing_of(const om_result *result, const om_result *leader,
                           const om_constraints *constraints) {
  om_estimate ratio =
      leader ? om_time_ratio(&result->time, &leader->time, OM_DRIFT) : (om_estimate){0};
  if (!om_constraints_admit(constraints, result))
    return (om_rank){OM_BARRED, .ratio = ratio.median};
  if (om_differs(ratio))
    return (om_rank){OM_LOSES, .ratio = ratio.median};
  return (om_rank){ratio.median < WIDEST_TIE ? OM_TIES : OM_SEEMS_TO_LOSE,
                   .noisy = ratio.high >= WIDEST_TIE, .ratio = ratio.median};
}

static void rank(GPtrArray *results, const om_constraints *constraints, bool on_device,
                 om_rank *ranking) {
  const om_result *leader = om_winner(results, constraints, on_device);
  om_rank *leaders = NULL;
  bool tied = false;
  for (guint i = 0; i < results->len; i++) {
    const om_result *result = results->pdata[i];
    if (result == leader)
      leaders = &ranking[i];
    else if (is_timed(result, on_device))
      tied |= (ranking[i] = standing_of(result, leader, constraints)).place == OM_TIES;
  }
  if (leaders)
    *leaders = (om_rank){tied ? OM_TIES : OM_WINS, .leads = true,
                         .noisy = om_is_unsteady(&leader->time), .ratio = 1};
}

om_rank *om_ranking(GPtrArray *results, const om_constraints *constraints) {
  om_rank *ranking = g_new0(om_rank, results->len);
  rank(results, constraints, false, ranking);
  rank(results, constraints, true, ranking);
  return ranking;
}
