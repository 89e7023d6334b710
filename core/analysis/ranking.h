/* How a case's results rank. Host and device backends rank apart, since the caller's tensors are in
 * one place or the other. Results are a GPtrArray of om_result. */
#pragma once

#include "core/results/constraints.h"
#include "core/timing/statistics.h"

/* How far one algorithm's times may differ between separate runs on a shared machine. */
#define OM_DRIFT 2.1

/* Of `a` to `b`. Times of one run are paired by round; otherwise the interval allows for `drift`.
 */
om_estimate om_time_ratio(const om_time *a, const om_time *b, double drift);

/* Whether it says more about the machine's other work than about the algorithm. */
bool om_is_unsteady(const om_time *time);

/* The fastest that the constraints admit, or NULL. */
const om_result *om_winner(GPtrArray *results, const om_constraints *constraints, bool on_device);

/* The fastest of one backend's results, wherever it runs. Paired ratios need not put close rivals
 * in one order, so `winners`, the host's and the device's or NULL, take precedence. */
const om_result *om_backends_best(GPtrArray *own, const om_constraints *constraints,
                                  const om_result *const winners[2]);

/* The first of one backend's algorithms that the constraints leave, be it right or not. */
const om_result *om_first_choice(GPtrArray *results, const om_constraints *constraints);

/* Its time, on the scale of the other's median, so that drift between rounds cancels. */
double om_time_beside(const om_result *result, const om_result *other);

/* Each backend's results, in their order. The caller frees it. */
GPtrArray *om_by_backend(GPtrArray *results);

typedef struct om_rank {
  enum { OM_UNTIMED, OM_BARRED, OM_WINS, OM_TIES, OM_SEEMS_TO_LOSE, OM_LOSES } place;
  bool leads;   /* it is the fastest, be that by a win or within a tie */
  bool noisy;   /* the times were too unsteady to place it */
  double ratio; /* of its time to the leader's; 0 if there is none */
} om_rank;

/* One for each result. The caller frees them. */
om_rank *om_ranking(GPtrArray *results, const om_constraints *constraints);
