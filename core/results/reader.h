/* Reading a results file back. docs/results.md describes the format. */
#pragma once

#include "core/results/json.h"
#include "core/results/result.h"

/* A case's results within one run. The subject's strings last as long as the om_stored. */
typedef struct om_stored_case {
  om_subject subject;
  GPtrArray *results; /* of om_result */
} om_stored_case;

typedef struct om_stored_run {
  json_t *header;      /* its first line */
  json_t *backends;    /* their records, by label */
  json_t *definitions; /* of its cases' ops, by their names */
  int64_t line, seed;
  const char *cache; /* "hot" or "cold", or NULL if nothing was timed */
  GArray *cases;     /* of om_stored_case */
  bool ended;
} om_stored_run;

typedef struct om_stored {
  GArray *runs; /* of om_stored_run; none if the file has no whole line */
  GStringChunk *strings;
  /* The bytes that a continued run keeps: all but a torn last line, or the last run's end. */
  int64_t lasting_bytes;
} om_stored;

om_stored *om_stored_read(const char *path, GError **error);

void om_stored_free(om_stored *stored);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_stored, om_stored_free)

/* Whether the path ends as a results file's does. */
bool om_names_results(const char *path);

/* Visits each of a file's results that is no pass. */
typedef void om_result_visitor(const om_subject *subject, const om_result *result, void *data);
bool om_stored_failures(const char *path, om_result_visitor *visit, void *data, GError **error);
