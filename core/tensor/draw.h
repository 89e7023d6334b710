/* Filling a tensor with seeded random values. */
#pragma once

#include "core/tensor/view.h"

typedef enum {
  OM_DRAW_USUAL,      /* not chosen: whoever holds the draw puts a default in its place */
  OM_DRAW_NORMAL,     /* bell-shaped, with mean `base` and deviation `scale`, and no far tails */
  OM_DRAW_UNIFORM,    /* from `base` to `base + scale` */
  OM_DRAW_LATTICE,    /* +-(base + scale * i) for i below `choices`, or else 0 */
  OM_DRAW_MAGNITUDES, /* +-2^e, for e from `base` to `base + scale` */
  OM_DRAW_DISTINCT,   /* in any type, no two alike among 4,091 neighbours in memory */
  OM_DRAW_CODES,      /* each finite number of a type of eight or four bits is as likely */
} om_distribution;

typedef struct om_draw {
  om_distribution distribution;
  double base, scale;
  bool positive;  /* of magnitudes and lattices */
  double shift;   /* added last */
  int choices;    /* at most 65,536. For indices, if not 0: they take so many values, at the ends */
  double density; /* of a lattice: the share of the elements that are not 0 */
  int phase; /* if not 0, which elements those are is fixed, and phases 1, 2, … take turns at them
              */
} om_draw;

#define OM_NORMAL(mean, deviation) {OM_DRAW_NORMAL, (mean), (deviation)}
#define OM_UNIFORM(low, high) {OM_DRAW_UNIFORM, (low), (high) - (low)}
#define OM_CONSTANT(value) {OM_DRAW_UNIFORM, (value), 0}
#define OM_INTEGERS(largest, share)                                                                \
  {OM_DRAW_LATTICE, 1, 1, .choices = (largest), .density = (share)}
#define OM_MAGNITUDES(least, most) {OM_DRAW_MAGNITUDES, (least), (most) - (least)}
#define OM_FEW_INDICES(count) {.choices = (count)}

/* A value beyond the range of a type of eight or four bits becomes its nearest. */
void om_draw_into(const om_draw *draw, uint64_t seed, const om_view *view);
