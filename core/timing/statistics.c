#include "core/timing/statistics.h"

#include <math.h>

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* How many of the lowest values the interval leaves out: the most that fall below the median with
 * no more than this chance. -1 if even the lowest is too likely to lie above it. */
static int left_out(guint count, double chance) {
  double log_chance = -(double)count * G_LN2, tail = exp(log_chance);
  int k = -1;
  for (; tail <= chance; k++) {
    log_chance += log((double)(count - (k + 1)) / (k + 2));
    tail += exp(log_chance);
  }
  return k;
}

static om_estimate estimate(double *values, guint count, double comparisons) {
  qsort(values, count, sizeof *values, ascending);
  int k = left_out(count, 0.025 / comparisons);
  om_estimate found = {(values[(count - 1) / 2] + values[count / 2]) / 2, values[MAX(k, 0)],
                       values[count - 1 - MAX(k, 0)]};
  /* With too few rounds for so many comparisons, it reaches three times as far as their range. That
   * is about Student's interval for six rounds and a hundred comparisons. */
  if (k < 0 && comparisons > 1)
    return (om_estimate){found.median, found.median + 3 * (found.low - found.median),
                         found.median + 3 * (found.high - found.median)};
  return found;
}

om_estimate om_estimate_of(const GArray *series) {
  g_autofree double *values = g_memdup2(series->data, series->len * sizeof *values);
  return estimate(values, series->len, 1);
}

om_estimate om_ratio_among(const GArray *a, const GArray *b, double comparisons) {
  guint count = MIN(a->len, b->len);
  /* By their logarithms, so that the two orders give each other's inverse. */
  g_autofree double *logs = g_new(double, count);
  for (guint i = 0; i < count; i++)
    logs[i] = log(g_array_index(a, double, i) / g_array_index(b, double, i));
  om_estimate found = estimate(logs, count, comparisons);
  return (om_estimate){exp(found.median), exp(found.low), exp(found.high)};
}

om_estimate om_ratio_of(const GArray *a, const GArray *b) {
  return om_ratio_among(a, b, 1);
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
