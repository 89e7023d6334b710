/* A defined op as a list of steps on runs of floats: one tile at a time, or if it reduces, one
 * line.
 */
#pragma once

#include <opmatch/graph.h>

#include "plugins/cpu_ref/loops/kernel.h"

enum { MOST_STEPS = 256 };

typedef void formula(float *y, const float *const *x, int64_t count);

/* For the element-wise primitive of this name; NULL if there is none. */
formula *formula_named(const char *name);

typedef struct {
  enum { LOAD, STORE, NUMBER, FORMULA, SPREAD, SUM, MAXIMUM } kind;
  formula *formula;
  int inputs[3]; /* earlier steps, or -1 */
  int operand;   /* of the loop, for LOAD and STORE */
  float number;
  bool is_single; /* it has one value for the whole line or tile */
  int home;       /* the run of the scratch memory that holds its values */
} step;

typedef struct {
  operands o;     /* the first has the whole shape of the loop, and no data */
  unsigned along; /* the axes that it reduces */
  int count, homes;
  step steps[MOST_STEPS];
} program;

/* A graph that joins tensors needs a program for each part of its outputs. This gives each to
 * `run`. It fails if the graph is more than element-wise steps, views, and reductions of the same
 * lines. */
bool compile(job *j, void (*run)(job *j, const program *p));
