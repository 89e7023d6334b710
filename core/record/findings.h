/* What a recorded program did, and what was wrong with it. */
#pragma once

#include "core/record/program.h"
#include "core/runner/runner.h"

typedef struct om_finding {
  int64_t order, step;
  char *layer, *op, *what, *detail;
  char *file;    /* the recording, or NULL */
  bool harmless; /* so it is only a remark */
} om_finding;

typedef struct om_tally {
  double times; /* in a step */
  int64_t right, wrong;
  GPtrArray *ran_on; /* the libraries, where PyTorch tells */
} om_tally;

typedef struct om_findings {
  json_t *journal;
  int64_t steps, cases, judged;
  int64_t unsaved_cases; /* counted once for each layer */
  GHashTable *tallies;   /* by om_op */
  GArray *findings;      /* in the order that they happened; of wrong recordings, each op's first */
  uint32_t declared;     /* by any recording */
  json_t *outside;       /* how many calls were no case, by their description */
  json_t *unjudged;      /* how many cases of sampled steps got no verdict, by the reason */
} om_findings;

/* The journal must outlive it. */
om_findings om_findings_new(json_t *journal);
void om_findings_clear(om_findings *findings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_findings, om_findings_clear)

/* Tallies the cases, and returns the text of their suite. The caller frees it. */
char *om_findings_take_cases(om_findings *findings);

size_t om_findings_recordings(const om_findings *findings);

/* Replays one. An error means that the harness cannot go on. */
bool om_findings_judge(om_findings *findings, om_runner *runner, const char *folder, size_t index,
                       GError **error);

/* The earliest that is not harmless, or NULL. */
const om_finding *om_findings_first_finding(const om_findings *findings);
