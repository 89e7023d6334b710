/* Hard inputs that several families of ops share. Each list draws the tensor `x`. */
#pragma once

#include "core/ops/op.h"

/* For ops that take a mean and a variance. */
extern const om_probe_rule om_norm_probes[];

/* For ops that exponentiate logits. */
extern const om_probe_rule om_logit_probes[];

/* For ops that take the largest, the smallest or the sum of several values. */
extern const om_probe_rule om_reduction_probes[];
