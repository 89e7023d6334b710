#include "core/report/rows.h"

#include "core/analysis/ranking.h"

const char *const om_columns[] = {
    "backend",   "algorithm",     "verdict",      "expected",     "declares",
    "workspace", "error_ratio",   "first_choice", "backend_best", "standing",
    "noisy",     "ratio",         "place",        "time_ns",      "low_ns",
    "high_ns",   "first_call_ns", "flop_per_s",   "bytes_per_s",  "note",
    "reason",    "repeat",        "shrunk",       "right_if",     NULL};

static const char *word_for(om_rank rank) {
  static const char *const words[] = {[OM_BARRED] = "barred",
                                      [OM_TIES] = "tie",
                                      [OM_SEEMS_TO_LOSE] = "slower",
                                      [OM_LOSES] = "slower"};
  return rank.leads ? "winner" : words[rank.place];
}

static json_t *number_if(bool applies, double value) {
  return applies ? om_json_rounded(value) : NULL;
}

static json_t *row_of(const om_subject *subject, const om_result *r, om_rank rank, bool first,
                      bool best) {
  g_autofree char *declares = r->declared.flags ? om_declarations_list(&r->declared) : NULL;
  g_autofree char *right_if = r->right_if.flags ? om_declarations_list(&r->right_if) : NULL;
  const om_time *time = &r->time;
  bool timed = rank.place != OM_UNTIMED;
  double seconds = time->median / 1e9;
  return json_pack("[s s? s b s? o? o? b b s? b o? s? o? o? o? o? o? o? s? s? s? s? s?]",
                   r->backend, r->algorithm, om_verdict_name(r->outcome.verdict), r->expected,
                   declares, r->algorithm ? json_integer((json_int_t)r->workspace) : NULL,
                   number_if(r->outcome.verdict == OM_PASS, r->error_ratio), first, best,
                   word_for(rank), rank.noisy, number_if(rank.ratio > 0, rank.ratio),
                   !timed               ? NULL
                   : time->device_clock ? "device"
                                        : "host",
                   number_if(timed, time->median), number_if(timed, time->low),
                   number_if(timed, time->high), number_if(timed, r->prepare_ns + r->first_run_ns),
                   number_if(timed, subject->flops / seconds),
                   number_if(timed, subject->bytes / seconds), r->note, r->outcome.reason,
                   r->repeat, r->shrunk, right_if);
}

json_t *om_rows_of(const om_stored_case *c, const om_constraints *constraints) {
  g_autofree om_rank *ranking = om_ranking(c->results, constraints);
  g_autoptr(GPtrArray) backends = om_by_backend(c->results);
  g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL), bests = g_hash_table_new(NULL, NULL);
  const om_result *winners[] = {om_winner(c->results, constraints, false),
                                om_winner(c->results, constraints, true)};
  for (guint i = 0; i < backends->len; i++) {
    g_hash_table_add(firsts, (void *)om_first_choice(backends->pdata[i], constraints));
    g_hash_table_add(bests, (void *)om_backends_best(backends->pdata[i], constraints, winners));
  }
  json_t *rows = json_array();
  for (guint i = 0; i < c->results->len; i++) {
    const om_result *result = c->results->pdata[i];
    json_array_append_new(rows, row_of(&c->subject, result, ranking[i],
                                       g_hash_table_contains(firsts, result),
                                       g_hash_table_contains(bests, result)));
  }
  return rows;
}
