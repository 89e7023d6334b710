/* Timing contenders in short interleaved turns, until it is clear how they rank. */
#pragma once

#include <stdint.h>

#include "core/timing/statistics.h"

typedef struct om_contender {
  const void *team;   /* the first and the best of each team are measured well, even if they lose */
  int64_t most_calls; /* in a turn; 0 for any number */
  uint32_t handicaps; /* a bit for each reason to bar it; it cannot put out one that lacks any */
  GArray *rounds;     /* out: nanoseconds a call; NULL if a turn failed. The caller frees it */
  int64_t calls;      /* out: in each turn */
} om_contender;

/* Makes that many calls, after one more off the clock if asked. Gives their time together. */
typedef bool om_turn_function(int contender, int64_t calls, bool warm_up, double *nanoseconds,
                              void *data);

/* The budget, in seconds, can be overrun by slow contenders: ten times to reach 20 rounds, and by
 * any amount to reach the fewest that give an interval. */
void om_race(om_contender *contenders, int count, double budget, uint64_t seed,
             om_turn_function *turn, void *data);
