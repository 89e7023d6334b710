/* What was learnt about one algorithm on one case. */
#pragma once

#include <opmatch/plugin.h>

#include "core/declarations/declarations.h"

enum { OM_RESULTS_FORMAT = 1, OM_TABLE_FORMAT = 1 };

typedef enum {
  OM_PASS,
  OM_WRONG,
  OM_UNSUPPORTED_CASE,
  OM_CRASH,
  OM_TIMEOUT,
  OM_ERROR,
  OM_VERDICT_COUNT
} om_verdict;

const char *om_verdict_name(om_verdict verdict);

static inline bool om_is_failure(om_verdict verdict) {
  return verdict != OM_PASS && verdict != OM_UNSUPPORTED_CASE;
}

/* Starts as a pass. */
typedef struct om_outcome {
  om_verdict verdict;
  char *reason; /* owned */
} om_outcome;

/* Replaces the outcome, and is false. The arguments may quote its old reason. */
bool om_conclude(om_outcome *outcome, om_verdict verdict, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void om_outcome_clear(om_outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_outcome, om_outcome_clear)

/* Where a result failed. Starts as zeros. */
typedef struct om_miss {
  char probe[64];            /* empty if it failed on none */
  char tensor[OM_NAME_SIZE]; /* empty unless an element is wrong, which the rest then describe */
  int rank;
  int64_t index[OM_MAX_RANK];
  double value, expected, bound;
} om_miss;

/* Nanoseconds a call. */
typedef struct om_time {
  GArray *rounds; /* of double; NULL if it was not timed. A case's results share their rounds */
  double median, low, high;
  int64_t calls; /* in each round */
  bool device_clock, cold;
  double waited; /* the time that the worker's threads spent waiting for a core, over that which
                    they ran */
  bool threaded; /* more than one of them did the work */
  int run;       /* where several runs are merged; only rounds of one run can be paired */
} om_time;

/* What all the results of a case share. It owns nothing. */
typedef struct om_subject {
  const char *text, *name, *file;
  int64_t count;
  double flops, bytes;
  const char *file_digest;
  const char *definition; /* of its op, if a suite defines that */
} om_subject;

/* It owns its strings, and those that do not apply are NULL. */
typedef struct om_result {
  char *backend, *algorithm;
  om_outcome outcome;
  om_miss miss;
  char *note;           /* from the backend */
  char *repeat;         /* a command that shows a failure again */
  char *shrunk, *saved; /* a smallest case that fails too, and the path of its recording */
  bool expected;        /* --expect lists it */
  bool unmatched;       /* the backend offered algorithms, and algo= matched none */
  bool last_resort;     /* as its backend offered it */
  om_declarations declared;
  om_declarations right_if; /* of a wrong one: what else it would have to declare, to pass */
  uint64_t workspace, packed;
  double prepare_ns, first_run_ns; /* together, what the first call costs */
  double error_ratio;              /* the worst error, as a share of its bound */
  double bound_width;              /* on typical inputs, as a share of the outputs' size */
  om_time time;
} om_result;

om_result *om_result_new(const char *backend, const char *algorithm);
void om_result_free(void *pointer);
