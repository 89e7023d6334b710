/* Runs the user's program, with the recorder waiting in every Python that it starts, and
 * the judge beside it. */
#pragma once

#include "core/results/json.h"

typedef struct om_program {
  char **command;
  const char *folder; /* for the recordings */
  GArray *steps;      /* of gint64: those to sample; NULL for the usual ones */
  uint64_t disk;      /* bytes */
  json_t *references; /* by op: the path of a Python file, and a function's name */
} om_program;

typedef struct om_ending {
  char *failure;   /* how the program failed, or NULL */
  json_t *journal; /* the recorder's, or NULL if no model ran */
  int unwatched;   /* further processes that ran one */
} om_ending;

/* An interrupt or SIGTERM ends the program and not the caller. Fails only if it cannot be started.
 */
bool om_program_run(const om_program *program, om_ending *ending, GError **error);
void om_ending_clear(om_ending *ending);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_ending, om_ending_clear)
