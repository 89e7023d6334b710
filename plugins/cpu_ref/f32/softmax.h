/* The softmax of one line, which attention shares. */
#pragma once

#include "plugins/cpu_ref/algorithm.h"

/* `x` may be `y`. */
void softmax_line(const float *x, float *y, int64_t length, int64_t step, bool logs);
