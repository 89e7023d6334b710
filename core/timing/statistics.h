/* Medians with their intervals, and telling two times apart. A series is a GArray of double, one
 * for each round, and is never empty. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The fewest rounds that have a 95% interval. */
enum { OM_FEWEST_ROUNDS = 6 };

/* Differences below this come and go with code alignment and the like, however long one measures.
 */
#define OM_SMALLEST_DIFFERENCE 1.03

/* A median and its 95% sign-test interval, which assumes nothing about the distribution. */
typedef struct om_estimate {
  double median, low, high;
} om_estimate;

om_estimate om_estimate_of(const GArray *series);

/* Of `a` to `b`, paired by round over the rounds that both ran, so that drift cancels. */
om_estimate om_ratio_of(const GArray *a, const GArray *b);

/* The same, as one of so many comparisons: all their intervals hold together, 95% of the time. */
om_estimate om_ratio_among(const GArray *a, const GArray *b, double comparisons);

/* Whether the ratio is surely not 1, and far enough from it to matter. */
bool om_differs(om_estimate ratio);

/* Which of these series is the fastest, passing over NULL ones; -1 if all are. */
int om_fastest(const GArray *const *series, int count);
