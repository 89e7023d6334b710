#include "core/timing/statistics.h"

#include <math.h>

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* How many of the lowest values the interval leaves out: the most that fall below the median no
 * more than 2.5% of the time. */
static guint left_out(guint count) {
  double log_chance = -(double)count * G_LN2, tail = exp(log_chance);
  for (guint k = 0;; k++) {
    log_chance += log((double)(count - k) / (k + 1));
    tail += exp(log_chance);
    if (tail > 0.025)
      return k;
  }
}

static om_estimate estimate(double *values, guint count) {
  qsort(values, count, sizeof *values, ascending);
  guint k = left_out(count);
  return (om_estimate){(values[(count - 1) / 2] + values[count / 2]) / 2, values[k],
                       values[count - 1 - k]};
}

om_estimate om_estimate_of(const GArray *series) {
  g_autofree double *values = g_memdup2(series->data, series->len * sizeof *values);
  return estimate(values, series->len);
}

om_estimate om_ratio_of(const GArray *a, const GArray *b) {
  guint count = MIN(a->len, b->len);
  g_autofree double *ratios = g_new(double, count);
  for (guint i = 0; i < count; i++)
    ratios[i] = g_array_index(a, double, i) / g_array_index(b, double, i);
  return estimate(ratios, count);
}

bool om_differs(om_estimate ratio) {
  return (ratio.low > 1 && ratio.median > OM_SMALLEST_DIFFERENCE) ||
         (ratio.high < 1 && ratio.median < 1 / OM_SMALLEST_DIFFERENCE);
}

int om_fastest(const GArray *const *series, int count) {
  int fastest = -1;
  for (int i = 0; i < count; i++)
    if (series[i] && (fastest < 0 || om_ratio_of(series[i], series[fastest]).median < 1))
      fastest = i;
  return fastest;
}
