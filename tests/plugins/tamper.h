/* Ways to run the wrapped backend on something other than what was asked. */
#pragma once

#include "tests/plugins/operands.h"

/* Runs on a changed copy of an input. */
om_status with_input(const turn *t, int index, double (*change)(operand o, int64_t i));

/* Runs on a copy of the problem in which a key has another value. */
om_status with_key(const turn *t, const char *key, om_key_type type, const void *value,
                   size_t size);

/* Runs, and then changes each element of the main output. */
om_status map_output(const turn *t, double (*change)(double value, const turn *t));

/* Runs, and then puts back the old content of some elements of the main output. */
om_status skipping(const turn *t, bool (*skips)(operand out, int64_t i));
