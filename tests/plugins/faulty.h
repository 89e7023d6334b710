/* A backend for testing the harness. It wraps a right one, and each of its algorithms adds a fault
 * or a harmless oddity. */
#pragma once

#include <opmatch/elements.h>
#include <opmatch/plugin.h>
#include <stdbool.h>

typedef struct {
  const om_call *call; /* for the wrapped backend, in host memory */
  size_t workspace;    /* as declared */
  int64_t calls;       /* of this plan, before this one */
  om_message *why;
} turn;

/* A plan of a small sum of products has had this many calls only once it is being timed. */
enum { LATE = 30 };

om_status run_wrapped(const turn *t, const om_call *call);

typedef om_status fault_function(const turn *t);

typedef struct {
  const char *name;
  fault_function *run;
  const char *declares;
} fault;

/* Ends with an empty one. */
extern const fault faults[];
