/* Changing an input's random values by the line that each is in and its place there. */
#pragma once

#include "core/case/tile.h"

/* Takes a value v to level + scale * v. */
typedef struct om_level {
  double level, scale;
} om_level;

enum { OM_MOST_LEVELS = 7 };

typedef struct om_shaping {
  enum {
    OM_UNSHAPED,
    OM_LEVELLED,  /* each line has the next of the `levels` */
    OM_RAMPED,    /* the same, but it starts at 0 and has that level only at its end */
    OM_MASKED,    /* runs of each line become `quiet`, in the next of `count` ways */
    OM_SUNK,      /* all become `quiet` but the first */
    OM_BALANCED,  /* signs that cancel, so that a line of equal sizes sums to nearly 0 */
    OM_SPOTLIT,   /* all become `quiet` but the next `count` places, in the order of places.h */
    OM_SELECTING, /* all become `quiet` but one place: the first in the last line, and so on back */
  } kind;
  om_axis_set across, along; /* lines are counted over the first, free axes fastest */
  int64_t count;
  int64_t lines; /* that one turn uses up. If 0, all lines are treated as the first */
  const om_level *levels;
  bool varies; /* the levels' scales are raised to several steps of the type */
  om_level quiet;
  bool in_order; /* a spotlight that will reach every place takes them from the last to the first */
  bool alternates; /* a spotlight negates every other place in its order */
  uint64_t seed;   /* of the order of places, which is the same in every turn */
} om_shaping;

/* The ways to mask a line. Only the last leaves nothing of it. */
enum { OM_PARTIAL_MASKS = 5, OM_ALL_MASKS = 6 };

/* An input whose elements overlap is left as it is, unless whole lines do. */
void om_shape_lines(const om_shaping *shaping, int turn, const om_case *c, int index, uint64_t seed,
                    const om_view *input);
