/* The account of a recorded program, for a terminal. */
#pragma once

#include "core/analysis/page.h"
#include "core/record/findings.h"

typedef struct om_account {
  const om_findings *findings;
  const om_ending *ending;
  const char *folder, *suite;
  double least_share; /* that must be judged, from 0 to 1 */
} om_account;

/* Its last line is the verdict, unless nothing was judged or found. */
void om_account_print(const om_account *account, om_page *page);
