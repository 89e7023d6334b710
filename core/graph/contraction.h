/* Sums of products of any geometry: out[item][row][column] is the sum, over the terms, of the first
 * factor at that item, row and term times the second at that item, column and term. */
#pragma once

#include "core/graph/step.h"

enum { SPATIAL_AXES = 3 };

/* An element of a factor, or a step between two. Only a convolution has coordinates. */
typedef struct {
  int64_t offset, coordinates[SPATIAL_AXES];
} point;

/* Items, lines or terms, counted over some axes of which the last is the fastest. */
typedef struct {
  int rank;
  int64_t sizes[OM_MAX_RANK];
  point steps[OM_MAX_RANK];
} grid;

static inline void add_axis(grid *g, int64_t size, point step) {
  g->sizes[g->rank] = size;
  g->steps[g->rank++] = step;
}

/* A coordinate names a place only if `every` divides it, and that place is within `size`. Anywhere
 * else the factor is 0. */
typedef struct {
  int64_t first, every, size, stride;
} spatial_axis;

typedef struct {
  const array *values; /* NULL if all are 1 */
  grid items, lines, terms;
  int spatial_rank;
  spatial_axis space[SPATIAL_AXES];
} factor;

void contract(const graph_step *s, const factor *first, const factor *second);
