#include "plugins/cpu_ref/rows.h"

#include <math.h>
#include <opmatch/elements.h>

void load_floats(float *to, run_of_elements from, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    to[i] = (float)om_load(from.dtype, from.data, from.start + i * from.step);
}

void store_floats(run_of_elements to, const float *from, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    om_store(to.dtype, to.data, to.start + i * to.step, from[i]);
}

float exponentials(float *x, float shift, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count; i++)
    total += x[i] = expf(x[i] - shift);
  return (float)total;
}

void hyperbolic_tangents(float *x, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    x[i] = tanhf(x[i]);
}

float largest_of(const float *x, int64_t count) {
  float peak = -INFINITY;
  for (int64_t i = 0; i < count; i++)
    peak = x[i] > peak ? x[i] : peak;
  return peak;
}
