/* The end of a run's table: each backend's total time, each op's share of it, and the verdicts. */
#pragma once

#include "core/analysis/page.h"
#include "core/results/constraints.h"

typedef struct om_summary {
  int64_t cases, verdicts[OM_VERDICT_COUNT];
  int64_t expected;            /* failures, which those leave out */
  int64_t habitual;            /* failures with a right_if, which they leave out too */
  int64_t noisy, last_resorts; /* cases */
  uint32_t missed;             /* the objections to barred algorithms that would have won */
  om_constraints constraints;
  GPtrArray *totals;
  GArray *habits;
} om_summary;

om_summary *om_summary_new(om_constraints constraints);
void om_summary_free(om_summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_summary, om_summary_free)

void om_summary_add(om_summary *summary, const om_subject *subject, GPtrArray *results);

/* `declaring` is what to add to the command, to accept a habit. */
void om_summary_print(const om_summary *summary, const char *declaring, om_page *page);

int64_t om_summary_failures(const om_summary *summary);
