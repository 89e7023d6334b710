#include "core/probe/samples.h"

#include "core/base/random.h"
#include "core/probe/planning.h"

#define SAMPLE_COST 0x1p19

enum { STRATA = OM_SAMPLES - 2 };

/* Each axis takes the strata in an order of its own, or a kernel could swap two axes unseen. */
static int64_t first_place(int sample, int axis, int64_t room, uint64_t seed) {
  if (sample < 2)
    return sample ? 0 : room;
  uint64_t own = om_random(seed, axis), stratum = (own + sample * (own >> 32 | 1)) % STRATA;
  return ((int64_t)stratum * (room + 1) + om_random_below(own, sample, room + 1)) / STRATA;
}

int om_samples(const om_case *c, const om_probe *probe, uint64_t seed,
               om_tile samples[static OM_SAMPLES]) {
  if (!probe->sampled)
    return 0;
  om_tile size = probe->period, least = om_tile_least(c, &size, probe->sampled), halves[2];
  for (; om_tile_cost(c, &size) > fmax(SAMPLE_COST, 1.5 * om_tile_cost(c, &least));
       size = halves[0])
    om_tile_thin(c, &size, probe->sampled, halves);
  if (2 * OM_SAMPLES * om_tile_cost(c, &size) > om_tile_cost(c, &probe->period))
    return 0;
  for (int i = 0; i < OM_SAMPLES; i++) {
    samples[i] = om_tile_whole(c);
    for (int axis = 0; axis < c->axis_count; axis++)
      if (probe->sampled >> axis & 1) {
        int64_t extent = c->axes[axis].extent, wanted = i ? 1 : probe->last_sample;
        samples[i].count[axis] = CLAMP(wanted, size.count[axis], extent);
        samples[i].first[axis] = first_place(i, axis, extent - samples[i].count[axis], seed);
      }
  }
  return OM_SAMPLES;
}
