/* Copying part of a factor into the order in which multiply_tile reads it. A sliver is a few of its
 * rows or columns, the lanes, and holds all of those for one term and then for the next. */
#pragma once

#include "plugins/cpu_ref/f32/avx2.h"

enum { MOST_LANES = 512, MOST_TERMS = 512 };

/* The element of lane i and term k is data[lanes[i] + terms[k]]. */
typedef struct {
  const float *data;
  const int64_t *lanes, *terms;
  int64_t lane_count, term_count;
} scattered;

typedef struct {
  float *data;
  int64_t width; /* TILE_ROWS or TILE_COLUMNS */
  int64_t pitch; /* from sliver_pitch */
} slivers;

/* Whole vectors are stored, so each sliver ends in some slack. */
static inline int64_t sliver_pitch(int64_t width, int64_t depth) {
  return round_up(width * depth, TILE_COLUMNS) + TILE_COLUMNS;
}

/* It may spoil the term after the last. */
AVX2 void pack_slivers(const scattered *from, slivers to);
