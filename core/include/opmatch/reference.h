/* The extra table of the backend that the others are judged by. Other plugins can ignore it. */
#ifndef OPMATCH_REFERENCE_H
#define OPMATCH_REFERENCE_H

#include "plugin.h"

enum {
  OM_TRUNCATING = 1 << 0,
  OM_TF32 = 1 << 1,
  OM_TRANSFORM = 1 << 2,
  OM_HALF_PARTIALS = 1 << 3,
  OM_HALF_INTERMEDIATES = 1 << 4,
  OM_DROPS_NAN = 1 << 5,
  OM_NONDETERMINISTIC = 1 << 6,
  OM_LONG_SUMS = 1 << 7,
  OM_NARROW_INPUTS = 1 << 8,
  OM_NARROW_OUTPUTS = 1 << 9,
  OM_ROUNDS = 1 << 10,
  OM_APPROXIMATE = 1 << 11,
  OM_ROUNDS_LOGITS = 1 << 12,
  OM_SPREADS_NAN = 1 << 13,
  OM_SATURATES = 1 << 14,
  OM_LIMITED_RANGE = 1 << 15
};

/* The types that inputs or outputs are narrowed to. */
enum { OM_AS_F16 = 1 << 0, OM_AS_BF16 = 1 << 1 };

/* An output passes within half an ulp and this many of its error scales. */
#define OM_ERROR_SCALES 4

/* What an algorithm declares, parsed. */
typedef struct om_declarations {
  uint32_t flags;
  uint32_t reserved;
  double transform;       /* G, with OM_TRANSFORM */
  double half_partials;   /* K, with OM_HALF_PARTIALS */
  double long_sums;       /* N, with OM_LONG_SUMS */
  double rounds;          /* N, with OM_ROUNDS */
  double approximate;     /* E, with OM_APPROXIMATE */
  double inputs, outputs; /* OM_AS_F16, OM_AS_BF16 or their sum, with OM_NARROW_INPUTS and so on */
} om_declarations;

/* Rounding errors may line up on any but random inputs. */
typedef enum om_inputs {
  OM_RANDOM_INPUTS = 0,
  OM_PATTERNED_INPUTS = 1, /* such as constants */
  OM_UNKNOWN_INPUTS = 2,   /* from a recording */
  OM_EXTREME_INPUTS = 3    /* so large that a step which is stored in a half type may overflow */
} om_inputs;

/* Each array has an entry for each of the problem's tensors, NULL where it does not apply. The
 * doubles are dense and in logical order, whatever the problem's strides say. */
typedef struct om_evaluation {
  uint32_t size;      /* sizeof(om_evaluation), as the caller knows it */
  int32_t correlated; /* an om_inputs */
  const om_problem *problem;
  const om_declarations *declared;
  const double *const *inputs;
  double *const *values;
  /* The scale of a right backend's error; infinite where unspecified. If it is not 0 beside a value
   * that is not finite, NaN and both infinities are right. */
  double *const *errors;
} om_evaluation;

typedef struct om_reference {
  uint32_t size; /* sizeof(om_reference) */
  om_status (*evaluate)(const om_evaluation *evaluation, om_message *why);
} om_reference;

#endif
