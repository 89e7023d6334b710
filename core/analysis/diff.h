/* What changed between two sets of results, backend by backend. */
#pragma once

#include "core/analysis/ranking.h"
#include "core/results/merged.h"

/* In the order that they are told in. */
typedef enum {
  OM_BECAME_WRONG,
  OM_BECAME_UNSUPPORTED,
  OM_WENT_MISSING,
  OM_BECAME_NONDETERMINISTIC,
  OM_BECAME_IMPRECISE,
  OM_SLOWER,
  OM_PERHAPS_SLOWER, /* the times are from separate runs, or too noisy */
  OM_FASTER,
  OM_MENDED,
  OM_CHANGE_KINDS
} om_change_kind;

enum { OM_AS_WINNER = 1, OM_AS_FIRST_CHOICE = 2 };

typedef struct om_change {
  om_change_kind kind;
  bool regression;
  const om_stored_case *old_case, *new_case; /* the second is NULL if it is missing */
  const char *backend;                       /* its new label; NULL if all lack the case */
  unsigned roles;
  const om_result *old, *new; /* either may be NULL */
  double ratio, added;        /* of the new time to the old; nanoseconds, with the case's count */
} om_change;

typedef struct om_side {
  const om_setup *setup;
  const char *label; /* NULL for all */
} om_side;

typedef struct om_diff_rules {
  om_constraints constraints;
  double max_slowdown, drift;
} om_diff_rules;

/* A backend's descriptions; one is NULL if only the other side has it. */
typedef struct om_twins {
  const json_t *old, *new;
  char *unlike; /* why their times cannot be compared, or NULL */
  /* Of the winners and of the first choices, over the cases where both sides have a time. */
  double old_nanoseconds[2], new_nanoseconds[2];
  /* Of the winners' ratios, case by case. */
  double sum_of_logs, worst_ratio;
  int64_t ratios;
} om_twins;

typedef struct om_diff {
  om_side old, new;
  om_diff_rules rules;
  GPtrArray *twins;
  GArray *changes; /* by kind, and then by the time added */
  int64_t compared, only_new, regressions;
  int64_t too_noisy;  /* pairs of times that say nothing, for the machine's other work */
  double comparisons; /* of times, at most */
  bool separate_runs; /* some times could not be paired by round */
} om_diff;

om_diff *om_diff_new(om_side old, om_side new, const om_diff_rules *rules);
void om_diff_free(om_diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_diff, om_diff_free)
