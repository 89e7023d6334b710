/* What the generic loops call for each tile or line. */
#pragma once

#include "plugins/cpu_ref/loops/tiles.h"

/* Accesses, besides OM_READ and OM_WRITE. */
enum {
  SUMMED = 4, /* the loop adds up what the kernel gives it */
  UNMOVED = 8 /* floats that the kernel of a map reads by the steps of their tile */
};

typedef struct {
  float *at[MOST_TENSORS]; /* each operand as dense floats; NULL for one that is absent */
  int64_t count;
  const void *constants;
  float *scratch;    /* the thread's own, which lasts from one turn to the next */
  bool is_first;     /* on this thread */
  const tile *tiles; /* in a map */
  int64_t width;     /* of lines that lie side by side */
} turn;

typedef void kernel(const turn *t);

/* An output may be the same memory as an input. */
#define EACH(i, t) _Pragma("omp simd") for (int64_t i = 0; (i) < (t)->count; (i)++)
