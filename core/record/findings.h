/* What a recorded program did, and what was wrong with it. All strings are the journal's. */
#pragma once

#include "core/record/expected.h"
#include "core/record/program.h"

typedef enum { OM_FAULT, OM_EXPECTED, OM_HARMLESS } om_weight;

typedef struct om_finding {
  int64_t order, step;
  const char *layer, *op, *what, *detail;
  const char *file; /* the name of its recording, or NULL */
  om_weight weight;
} om_finding;

typedef struct om_tally {
  double times; /* in a step, as cases of the suite */
  int64_t right, wrong;
  GPtrArray *ran_on; /* the libraries, where PyTorch tells */
} om_tally;

/* Some of the calls of the sampled steps. */
typedef struct om_calls {
  const char *what;
  double calls, seconds;
} om_calls;

typedef struct om_findings {
  json_t *journal;
  int64_t steps, cases, verdicts, expected;
  int64_t unsampled_cases; /* counted once for each layer */
  int64_t unlisted;        /* calls whose case is not in the suite */
  GHashTable *tallies;     /* by the name of an op, or of a call that was traced */
  GArray *findings;        /* in the order that they happened; each op's first of each kind */
  uint32_t declared;       /* by any recording */
  om_calls all, judged;
  GArray *unjudged; /* of om_calls, the longest first */
} om_findings;

/* The journal must outlive it. */
om_findings om_findings_new(json_t *journal, const om_expected *expected);
void om_findings_clear(om_findings *findings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_findings, om_findings_clear)

/* Tallies the cases, and returns the text of their suite. The caller frees it. */
char *om_findings_take_cases(om_findings *findings);

/* The earliest, or NULL. */
const om_finding *om_findings_first_fault(const om_findings *findings);

/* Of the sampled steps' time, from 0 to 1, that was judged. */
double om_findings_share(const om_findings *findings);
