/* Finding every implementation that oneDNN has for a problem. */
#pragma once

#include "plugins/onednn/plan.h"

enum { MOST_PLANS = 64 };

typedef struct {
  given operands[MOST_OPERANDS];
  plan *plans[MOST_PLANS]; /* whoever takes one leaves NULL in its place */
  int count;
} survey;

/* Clear the survey afterwards, whatever this returns. */
om_status survey_problem(survey *s, const om_problem *problem, dnnl_engine_t engine,
                         om_message *why);
void survey_clear(survey *s);
