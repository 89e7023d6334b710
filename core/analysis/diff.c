#include "core/analysis/diff.h"

#include <math.h>

#include "core/analysis/pairing.h"
#include "core/base/text.h"
#include "core/results/compatibility.h"

/* What a call's threads take to meet, and to pass their data on, depends on the cores that they
 * got. Two workers of one backend have differed by 18 us in every round of a case. */
#define THREADS_LUCK_NS 2.5e4

static const om_constraints EVERYONE = {0, UINT64_MAX};

/* One backend on one case. */
typedef struct {
  om_diff *diff;
  om_twins *twins;
  const om_stored_case *old_case, *new_case;
  GPtrArray *old, *new;
} contest;

static const om_result *winner_of(GPtrArray *results, const om_constraints *constraints) {
  return om_backends_best(results, constraints, NULL);
}

/* Some algorithm that the constraints admit, timed or not. */
static const om_result *admitted(GPtrArray *results, const om_constraints *constraints) {
  for (guint i = 0; i < results->len; i++)
    if (om_constraints_admit(constraints, results->pdata[i]))
      return results->pdata[i];
  return NULL;
}

static unsigned roles_of(const om_result *result, GPtrArray *results,
                         const om_constraints *constraints) {
  return (result && result == winner_of(results, constraints) ? OM_AS_WINNER : 0) |
         (result && result == om_first_choice(results, constraints) ? OM_AS_FIRST_CHOICE : 0);
}

static void note(const contest *c, om_change change) {
  change.old_case = c->old_case;
  change.new_case = c->new_case;
  change.backend = om_json_words(c->twins->new ? c->twins->new : c->twins->old, "label");
  /* With no new time, a case counts by what it used to take. */
  const om_result *best = change.ratio > 0 ? NULL : winner_of(c->old, &c->diff->rules.constraints);
  if (best)
    change.added = best->time.median * (double)c->old_case->subject.count;
  g_array_append_val(c->diff->changes, change);
}

static GHashTable *by_algorithm(GPtrArray *results) {
  GHashTable *table = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < results->len; i++) {
    om_result *result = results->pdata[i];
    g_hash_table_insert(table, result->algorithm ? result->algorithm : "", result);
  }
  return table;
}

/* Returns whether something became wrong. */
static bool compare_verdicts(const contest *c) {
  const om_constraints *constraints = &c->diff->rules.constraints;
  g_autoptr(GHashTable) before = by_algorithm(c->old);
  const om_result *winner = winner_of(c->old, constraints),
                  *first = om_first_choice(c->new, constraints);
  bool broke = false;
  for (guint i = 0; i < c->new->len; i++) {
    const om_result *new = c->new->pdata[i];
    const om_result *old = g_hash_table_lookup(before, new->algorithm ? new->algorithm : "");
    bool failed = old && om_is_failure(old->outcome.verdict),
         fails = om_is_failure(new->outcome.verdict);
    unsigned roles =
        (old && old == winner ? OM_AS_WINNER : 0) | (new == first ? OM_AS_FIRST_CHOICE : 0);
    /* A fault that was there is news again if the library has come to prefer it. */
    bool promoted =
        failed && new == first && !(roles_of(old, c->old, constraints) & OM_AS_FIRST_CHOICE);
    if (fails && (!failed || promoted))
      note(c, (om_change){OM_BECAME_WRONG, !new->expected, .roles = roles, .old = old, .new = new});
    else if (failed && new->outcome.verdict == OM_PASS)
      note(c, (om_change){OM_MENDED, .roles = roles, .old = old, .new = new});
    broke |= fails && !failed;
  }
  return broke;
}

static bool gained(const om_result *old, const om_result *new, uint32_t flags) {
  return old && new &&
         om_objections(&EVERYONE, &new->declared, 0) &
             ~om_objections(&EVERYONE, &old->declared, 0) & flags;
}

/* What a library does unasked is its very first choice, whatever the constraints. */
static void compare_declarations(const contest *c) {
  const om_result *old = om_first_choice(c->old, &EVERYONE),
                  *new = om_first_choice(c->new, &EVERYONE);
  if (gained(old, new, om_any_imprecision()))
    note(c, (om_change){OM_BECAME_IMPRECISE,
                        gained(old, new, om_any_imprecision() & c->diff->rules.constraints.barred),
                        .roles = OM_AS_FIRST_CHOICE, .old = old, .new = new});
  if (gained(old, new, OM_NONDETERMINISTIC))
    note(c, (om_change){OM_BECAME_NONDETERMINISTIC, true, .roles = OM_AS_FIRST_CHOICE, .old = old,
                        .new = new});

  /* A tie may go either way, and a new rival takes nothing from those who need determinism. */
  om_constraints constraints = c->diff->rules.constraints, steady = constraints;
  steady.barred |= OM_NONDETERMINISTIC;
  const om_result *was = winner_of(c->old, &constraints), *is = winner_of(c->new, &constraints);
  const om_result *other = winner_of(c->new, &steady);
  if (!gained(was, is, OM_NONDETERMINISTIC) ||
      (other && !om_differs(om_time_ratio(&other->time, &is->time, 1))))
    return;
  if (was == old && is == new)
    g_array_index(c->diff->changes, om_change, c->diff->changes->len - 1).roles |= OM_AS_WINNER;
  else
    note(c, (om_change){OM_BECAME_NONDETERMINISTIC, !other, .roles = OM_AS_WINNER, .old = was,
                        .new = is});
}

/* Of the new time to the old, with an interval that allows for all that can mislead. */
static om_estimate slowdown_of(const contest *c, const om_time *old, const om_time *new) {
  double drift = c->diff->rules.drift;
  bool paired = c->old_case == c->new_case && old->run == new->run; /* their rounds took turns */
  c->diff->separate_runs |= !paired;
  om_estimate ratio = paired
                          ? om_ratio_among(new->rounds, old->rounds, c->diff->comparisons)
                          : (om_estimate){new->median / old->median, new->low / old->high / drift,
                                          new->high / old->low * drift};
  /* On a busy machine, one worker can be a thousand times slower than its twin in every round. */
  if (om_is_unsteady(old) || om_is_unsteady(new))
    return (om_estimate){ratio.median, 0, INFINITY};
  if ((old->threaded || new->threaded) && !new->device_clock)
    return (om_estimate){ratio.median, ratio.low / (1 + THREADS_LUCK_NS / old->median),
                         ratio.high * (1 + THREADS_LUCK_NS / new->median)};
  return ratio;
}

static void compare_times(const contest *c, const om_result *old, const om_result *new,
                          unsigned roles) {
  if (!old || !new || !old->time.rounds || !new->time.rounds || c->twins->unlike)
    return;
  const om_diff_rules *rules = &c->diff->rules;
  om_estimate ratio = slowdown_of(c, &old->time, &new->time);
  double count = (double)c->new_case->subject.count;
  for (int role = 0; role < 2; role++) {
    c->twins->old_nanoseconds[role] += roles >> role & 1 ? count * old->time.median : 0;
    c->twins->new_nanoseconds[role] += roles >> role & 1 ? count * new->time.median : 0;
  }
  if (roles & OM_AS_WINNER) {
    c->twins->sum_of_logs += log(ratio.median);
    c->twins->worst_ratio = fmax(c->twins->worst_ratio, ratio.median);
    c->twins->ratios++;
  }
  bool too_slow = ratio.median > rules->max_slowdown, sure = om_differs(ratio);
  bool regression = too_slow && ratio.low > fmin(OM_SMALLEST_DIFFERENCE, rules->max_slowdown);
  c->diff->too_noisy += !sure && (om_is_unsteady(&old->time) || om_is_unsteady(&new->time));
  /* By the paired ratio, and about the middle of the two times, so that neither side leads. */
  double added = count * sqrt(old->time.median * new->time.median) *
                 (sqrt(ratio.median) - 1 / sqrt(ratio.median));
  if (sure || too_slow)
    note(c, (om_change){regression || (sure && ratio.median > 1 && !too_slow) ? OM_SLOWER
                        : too_slow                                            ? OM_PERHAPS_SLOWER
                                                                              : OM_FASTER,
                        regression, .roles = roles, .old = old, .new = new, .ratio = ratio.median,
                        .added = added});
}

/* The winner or the first choice is gone, and another stands in. Its time tells whether that hurts.
 */
static void compare_offers(const contest *c, const om_result *old, unsigned roles) {
  if (!old || old->outcome.verdict != OM_PASS ||
      !om_json_agree(c->twins->old, c->twins->new, "plugin"))
    return;
  g_autoptr(GHashTable) now = by_algorithm(c->new);
  const om_result *new = g_hash_table_lookup(now, old->algorithm ? old->algorithm : "");
  if (new ? new->outcome.verdict == OM_UNSUPPORTED_CASE
          : om_same(c->old_case->subject.text, c->new_case->subject.text))
    note(c, (om_change){OM_BECAME_UNSUPPORTED, .roles = roles, .old = old, .new = new});
}

static void compare_backend(const contest *c) {
  const om_constraints *constraints = &c->diff->rules.constraints;
  if (!c->new)
    return note(c, (om_change){OM_WENT_MISSING, true});
  bool broke = compare_verdicts(c);
  const om_result *was = admitted(c->old, constraints), *is = admitted(c->new, constraints);
  if (was && !is && !broke)
    note(c, (om_change){OM_BECAME_UNSUPPORTED, true, .old = was, .new = c->new->pdata[0]});
  if (!was && is && !om_first_choice(c->old, &EVERYONE))
    note(c, (om_change){OM_MENDED, .old = c->old->pdata[0], .new = is});
  compare_declarations(c);

  const om_result *winners[] = {winner_of(c->old, constraints), winner_of(c->new, constraints)};
  const om_result *firsts[] = {om_first_choice(c->old, constraints),
                               om_first_choice(c->new, constraints)};
  bool same = winners[0] == firsts[0] && winners[1] == firsts[1];
  if (is)
    compare_offers(c, winners[0],
                   OM_AS_WINNER | (firsts[0] == winners[0] ? OM_AS_FIRST_CHOICE : 0));
  if (is && firsts[0] != winners[0])
    compare_offers(c, firsts[0], OM_AS_FIRST_CHOICE);
  compare_times(c, winners[0], winners[1], OM_AS_WINNER | (same ? OM_AS_FIRST_CHOICE : 0));
  if (!same)
    compare_times(c, firsts[0], firsts[1], OM_AS_FIRST_CHOICE);
}

static void compare_case(om_diff *diff, GHashTable *twins, const om_stored_case *old,
                         const om_stored_case *new) {
  g_autoptr(GPtrArray) olds = om_by_backend(old->results), news = om_by_backend(new->results);
  g_autoptr(GHashTable) by_label = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < news->len; i++)
    g_hash_table_insert(by_label, ((om_result *)((GPtrArray *)news->pdata[i])->pdata[0])->backend,
                        news->pdata[i]);
  for (guint i = 0; i < olds->len; i++) {
    GPtrArray *results = olds->pdata[i];
    om_twins *pair = g_hash_table_lookup(twins, ((om_result *)results->pdata[0])->backend);
    if (pair)
      compare_backend(&(contest){
          diff, pair, old, new, results,
          pair->new ? g_hash_table_lookup(by_label, om_json_words(pair->new, "label")) : NULL});
  }
}

static char *why_unlike(const om_diff *diff, const json_t *old, const json_t *new) {
  const om_setup *a = diff->old.setup, *b = diff->new.setup;
  bool on_device = om_json_flag(old, "device");
  if (on_device != om_json_flag(new, "device"))
    return g_strdup("one is on a device, and one on the host");
  if (on_device && !om_same_device(old, new))
    return g_strdup("the devices differ");
  if (!a->cache || !b->cache)
    return g_strdup_printf("%s was timed", a->cache || b->cache ? "only one side" : "neither side");
  if (!om_same(a->cache, b->cache))
    return g_strdup("one run had cold caches");
  return om_machine_difference(a->machine, b->machine);
}

static void add_twins(om_diff *diff, const json_t *old, const json_t *new) {
  om_twins twins = {old, new, old && new ? why_unlike(diff, old, new) : NULL};
  g_ptr_array_add(diff->twins, g_memdup2(&twins, sizeof twins));
}

/* Those of one side's backends whose labels the other side lacks. */
static GPtrArray *strangers(json_t *backends, const json_t *others) {
  GPtrArray *found = g_ptr_array_new();
  const char *label;
  json_t *backend;
  json_object_foreach (backends, label, backend)
    if (!json_object_get(others, label))
      g_ptr_array_add(found, backend);
  return found;
}

static void pair_backends(om_diff *diff) {
  json_t *olds = diff->old.setup->backends, *news = diff->new.setup->backends, *backend;
  if (diff->old.label)
    return add_twins(diff, json_object_get(olds, diff->old.label),
                     json_object_get(news, diff->new.label));
  const char *label;
  json_object_foreach (olds, label, backend)
    if (json_object_get(news, label))
      add_twins(diff, backend, json_object_get(news, label));
  g_autoptr(GPtrArray) gone = strangers(olds, news), come = strangers(news, olds);
  if (gone->len == 1 && come->len == 1 &&
      (json_object_size(olds) == 1 || (om_json_text(gone->pdata[0], "plugin") &&
                                       om_json_agree(gone->pdata[0], come->pdata[0], "plugin"))))
    return add_twins(diff, gone->pdata[0], come->pdata[0]);
  for (guint i = 0; i < gone->len; i++)
    add_twins(diff, gone->pdata[i], NULL);
  for (guint i = 0; i < come->len; i++)
    add_twins(diff, NULL, come->pdata[i]);
}

static GPtrArray *cases_of(om_side side) {
  GPtrArray *cases = g_ptr_array_new();
  for (guint i = 0; i < side.setup->cases->len; i++) {
    om_stored_case *c = side.setup->cases->pdata[i];
    bool has = !side.label;
    for (guint r = 0; !has && r < c->results->len; r++)
      has = om_same(((om_result *)c->results->pdata[r])->backend, side.label);
    if (has)
      g_ptr_array_add(cases, c);
  }
  return cases;
}

/* A new case may be an old layer that used to share a case with another, and so had no name. */
static void note_new_failures(om_diff *diff, GPtrArray *cases, GPtrArray *paired) {
  g_autoptr(GHashTable) old = g_hash_table_new(NULL, NULL);
  for (guint i = 0; i < paired->len; i++)
    g_hash_table_add(old, paired->pdata[i]);
  for (guint i = 0; i < cases->len; i++) {
    const om_stored_case *c = cases->pdata[i];
    for (guint r = 0; r < c->results->len && !g_hash_table_contains(old, c); r++) {
      const om_result *result = c->results->pdata[r];
      if (om_is_failure(result->outcome.verdict) &&
          (!diff->new.label || om_same(diff->new.label, result->backend)))
        g_array_append_vals(
            diff->changes,
            &(om_change){OM_BECAME_WRONG, !result->expected, c, c, result->backend, .new = result},
            1);
    }
  }
}

static int by_kind_and_time(const void *left, const void *right) {
  const om_change *a = left, *b = right;
  return a->kind != b->kind ? (int)a->kind - (int)b->kind
                            : (fabs(a->added) < fabs(b->added)) - (fabs(a->added) > fabs(b->added));
}

static void twins_free(void *twins) {
  g_free(((om_twins *)twins)->unlike);
  g_free(twins);
}

om_diff *om_diff_new(om_side old, om_side new, const om_diff_rules *rules) {
  om_diff diff = {old, new, *rules, g_ptr_array_new_with_free_func(twins_free),
                  g_array_new(FALSE, FALSE, sizeof(om_change))};
  pair_backends(&diff);
  g_autoptr(GHashTable) twins = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < diff.twins->len; i++)
    if (((om_twins *)diff.twins->pdata[i])->old)
      g_hash_table_insert(twins,
                          (void *)om_json_words(((om_twins *)diff.twins->pdata[i])->old, "label"),
                          diff.twins->pdata[i]);

  g_autoptr(GPtrArray) olds = cases_of(old), news = cases_of(new),
                       pairs = om_pair_cases(olds, news);
  /* Each backend's winner and first choice, in each case. */
  diff.comparisons = 2.0 * olds->len * g_hash_table_size(twins);
  for (guint i = 0; i < olds->len; i++) {
    diff.compared += pairs->pdata[i] != NULL;
    if (pairs->pdata[i])
      compare_case(&diff, twins, olds->pdata[i], pairs->pdata[i]);
    else
      g_array_append_vals(diff.changes, &(om_change){OM_WENT_MISSING, true, olds->pdata[i]}, 1);
  }
  note_new_failures(&diff, news, pairs);
  diff.only_new = news->len - diff.compared;
  g_array_sort(diff.changes, by_kind_and_time);
  for (guint i = 0; i < diff.changes->len; i++)
    diff.regressions += g_array_index(diff.changes, om_change, i).regression;
  return g_memdup2(&diff, sizeof diff);
}

void om_diff_free(om_diff *diff) {
  g_ptr_array_unref(diff->twins);
  g_array_unref(diff->changes);
  g_free(diff);
}
