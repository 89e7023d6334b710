/* Random numbers as a function of a seed and a counter, so that threads need share no state. */
#pragma once

#include <stdint.h>

/* The output function of SplitMix64 (Steele, Lea and Flood, 2014). */
static inline uint64_t om_random(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

/* For filling tensors. The multipliers are those of Wellons' lowbias32; the key enters twice, so
 * that two keys do not give one sequence in two orders. */
static inline uint32_t om_random_32(uint64_t key, uint32_t counter) {
  uint32_t bits = counter + (uint32_t)key;
  bits = (bits ^ bits >> 16) * 0x7feb352dU + (uint32_t)(key >> 32);
  bits = (bits ^ bits >> 15) * 0x846ca68bU;
  return bits ^ bits >> 16;
}

static inline int64_t om_random_below(uint64_t seed, uint64_t counter, int64_t limit) {
  return (int64_t)(om_random(seed, counter) % (uint64_t)limit);
}

/* A seed of its own for the thing with this name. */
static inline uint64_t om_seed_for(uint64_t seed, const char *name) {
  for (; *name; name++)
    seed = om_random(seed, (unsigned char)*name);
  return seed;
}
