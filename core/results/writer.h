/* Writing results as JSON Lines. docs/results.md describes the format. */
#pragma once

#include "core/results/reader.h"

/* A backend, as the first line of a run describes it. It owns nothing. */
typedef struct om_backend_info {
  const char *label, *plugin, *path, *version, *hardware;
  char **option_keys, **option_values, **libraries;
  const char *digest; /* of the plugin's file */
  bool on_device, needs_worker;
} om_backend_info;

typedef struct om_run_header {
  const char *command;
  uint64_t seed;
  bool full, cold;
  const om_backend_info *backends;
  size_t backend_count;
  const char *shard; /* "2/8", or NULL */
} om_run_header;

typedef struct om_writer om_writer;

/* Starts a run. Refuses a file that holds anything, unless it may overwrite it. */
om_writer *om_writer_open(const char *path, bool overwrite, const om_run_header *run,
                          GError **error);

/* Continues the last run of a file that has just been read, if it is the same run as this. */
om_writer *om_writer_resume(const char *path, const om_stored *stored, const om_run_header *run,
                            GError **error);

void om_writer_free(om_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_writer, om_writer_free)

/* Each has handed its lines to the system when it returns. The last one also closes the file. */

bool om_write_results(om_writer *writer, const om_subject *subject, GPtrArray *results,
                      GError **error);
bool om_write_end(om_writer *writer, double seconds, double backend_seconds, GError **error);
