/* Running an op's reference, which gives each output's value in f64 and the scale of the error that
 * a right backend may have there. */
#pragma once

#include <opmatch/elements.h>
#include <opmatch/plugin.h>

#include "core/declarations/declarations.h"

enum { OM_MAX_TENSORS = 32 };

/* An output passes within half an ulp and this many of its error scales. */
#define OM_ERROR_SCALES 4

/* Rounding errors may line up on any but random inputs. */
typedef enum om_inputs {
  OM_RANDOM_INPUTS,
  OM_PATTERNED_INPUTS, /* such as constants */
  OM_UNKNOWN_INPUTS,   /* from a recording */
  OM_EXTREME_INPUTS    /* so large that a step which is stored in a half type may overflow */
} om_inputs;

/* A node of a defined op's graph, while a case's sums are taken in parts. */
typedef struct om_running_node {
  bool goes_on; /* from one tile to the next */
  void *sums;   /* so far. It starts as NULL, and the caller frees it */
} om_running_node;

/* Each array has an entry for each of the problem's tensors, NULL where it does not apply. The
 * doubles are dense and in logical order, whatever the problem's strides say. */
typedef struct om_evaluation {
  const om_problem *problem;
  om_declarations declared;
  om_inputs kind;
  const double *inputs[OM_MAX_TENSORS];
  double *values[OM_MAX_TENSORS];
  /* Infinite where the value is unspecified. If one is not 0 beside a value that is not finite, NaN
   * and both infinities are right. */
  double *errors[OM_MAX_TENSORS];

  /* A sum of products gets its factors' real values. These are the largest scale * zero point of
   * each, where that is taken out in floats; and else 0. */
  double offsets[2];

  /* The rest are zeros unless the problem is a tile of a larger one. */
  int64_t origins[OM_MAX_TENSORS][OM_MAX_RANK]; /* where each tensor starts in the whole */
  const om_tensor *wholes;                      /* the tensors that these are parts of */
  /* These are for a tile that has only a part of some sums. */
  double terms; /* in each whole sum, less any that are ignored */
  struct om_sum
      *running[OM_MAX_TENSORS];   /* an output's sums so far, which this tile goes on with */
  om_running_node *running_nodes; /* the same for a defined op, with an entry for each node */
  double times;                   /* that it occurs */
} om_evaluation;

/* For an output of so many elements. The caller frees it. */
struct om_sum *om_running_sums_new(int64_t count);

struct evaluation;

typedef struct om_reference {
  void (*function)(const struct evaluation *e); /* see evaluation.h */
  bool regroups;     /* right kernels group its steps otherwise, and so differ on Inf - Inf */
  bool knows_rounds; /* it allows for `rounds` by itself */
} om_reference;

/* The answers are the same on any number of threads. */
void om_evaluate(const om_reference *reference, const om_evaluation *request, int most_threads);

bool om_all_finite(const double *values, int64_t count);

/* The type that a kernel is taken to store its steps in: that of its first input of
 * floats. It is f64 only if every such input is. If it starts with codes, its outputs decide. */
om_dtype om_working_type(const om_tensor *tensors, int count);

/* Whether both factors, which come first, are floats of eight or four bits. */
static inline bool om_multiplies_small_floats(const om_tensor *tensors) {
  return om_is_small(tensors[0].dtype) && om_is_float(tensors[0].dtype) &&
         om_is_small(tensors[1].dtype) && om_is_float(tensors[1].dtype);
}
