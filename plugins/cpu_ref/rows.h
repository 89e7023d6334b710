/* Moving runs of any type to and from floats, and functions of whole runs. */
#pragma once

#include <opmatch/problem.h>

/* Elements of a tensor that lie `step` apart. */
typedef struct {
  int32_t dtype;
  void *data;
  int64_t start, step;
} run_of_elements;

void load_floats(float *to, run_of_elements from, int64_t count);
void store_floats(run_of_elements to, const float *from, int64_t count);

/* Replaces each x by exp(x - shift), and returns their sum. */
float exponentials(float *x, float shift, int64_t count);
void hyperbolic_tangents(float *x, int64_t count);

/* It ignores NaN. */
float largest_of(const float *x, int64_t count);
