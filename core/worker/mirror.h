/* The copy of the arena that a device holds. With an examiner, a large case's inputs go up once and
 * never come back, and its outputs come back only if the harness asks. */
#pragma once

#include "core/worker/examiner.h"

typedef struct om_block {
  char *bytes;
  size_t size;
} om_block;

/* Set the examiner's backend, and zero the rest. */
typedef struct om_mirror {
  om_examiner examiner;
  /* Apart, so that one algorithm's greed fails no other. */
  om_block tensors, workspace;
  om_block originals;               /* of the tensors that a run updates */
  char *snapshot;                   /* of all of a small case's tensors, while it is examined */
  om_editions held;                 /* zeros if nothing is */
  bool intact;                      /* no run has gone unexamined since the inputs went up */
  uint32_t digests[OM_JOB_TENSORS]; /* of the inputs, as they went up */
} om_mirror;

om_status om_mirror_enter(om_mirror *mirror, const om_job *job, const char *arena, om_message *why);

/* After an examined run: looks for a changed input, and brings back what the harness must see. */
om_status om_mirror_leave(om_mirror *mirror, const om_job *job, char *arena, om_reply *reply,
                          om_message *why);

/* Brings back the outputs. */
om_status om_mirror_fetch(om_mirror *mirror, const om_job *job, char *arena, om_message *why);

void om_mirror_free(om_mirror *mirror);
