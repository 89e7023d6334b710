/* The reference's answers for a whole case on its usual inputs, as dense doubles. */
#pragma once

#include "core/case/case.h"

typedef struct {
  const om_case *c;
  om_evaluation request;
  double *tensors[OM_MAX_TENSORS]; /* the inputs, which may be changed, and the outputs' values */
} sampled;

sampled sample_case(const om_case *c, uint64_t seed);
void sample_again(const sampled *s);
void sampled_clear(sampled *s);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sampled, sampled_clear)

/* Of a suite's text: its last line's case, with this after the op's name and this at its end. */
om_case *case_in(const char *suite, const char *ending, const char *more, GError **error);
