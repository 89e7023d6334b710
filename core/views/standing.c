#include "core/views/standing.h"

#include "core/timing/statistics.h"

/* Past this, a difference that is not sure is down to noise, not to likeness. */
#define WIDEST_TIE 1.25

static void rank(GPtrArray *results, bool on_device, om_standing *standings) {
  g_autofree const GArray **series = g_new(const GArray *, results->len);
  for (guint i = 0; i < results->len; i++) {
    const om_time *time = &((om_result *)results->pdata[i])->time;
    series[i] = time->device_clock == on_device ? time->rounds : NULL;
  }
  int leader = om_fastest(series, (int)results->len);
  if (leader < 0)
    return;
  standings[leader] = (om_standing){OM_WINS, true, 1};
  for (int i = 0; i < (int)results->len; i++) {
    if (!series[i] || i == leader)
      continue;
    om_estimate ratio = om_ratio_of(series[i], series[leader]);
    standings[i] = (om_standing){OM_LOSES, false, ratio.median};
    if (!om_differs(ratio))
      standings[i].place = ratio.median < WIDEST_TIE ? OM_TIES : OM_SEEMS_TO_LOSE;
    if (standings[i].place == OM_TIES)
      standings[leader].place = OM_TIES;
  }
}

om_standing *om_standings(GPtrArray *results) {
  om_standing *standings = g_new0(om_standing, results->len);
  rank(results, false, standings);
  rank(results, true, standings);
  return standings;
}
