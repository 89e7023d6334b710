/* Plain kernels, whose every reducing loop can be told to drop or double one of its places.
 * They share nothing with the reference. */
#pragma once

#include <opmatch/plugin.h>
#include <stdbool.h>
#include <tgmath.h>

/* Built with SERIAL they are right f32 kernels, which sum in one accumulator and have no faults. */
#ifdef SERIAL
typedef float real;
#else
typedef double real;
#endif

enum { MOST_PASSES = 5, MOST_TENSORS = 12 };

typedef struct {
  const om_problem *problem;
  real *data[MOST_TENSORS]; /* dense, in logical order. Outputs that are not read start as zeros */
  int pass;                 /* the faulty one, or -1 */
  int64_t place;
  real weight; /* 0 or 2 */
} mutant;

/* How often a pass takes a place. */
static inline real times(const mutant *m, int pass, int64_t place) {
  return pass == m->pass && place == m->place ? m->weight : 1;
}

static inline real *values_of(const mutant *m, const char *name) {
  int index = om_tensor_index(m->problem, name);
  return index < 0 ? NULL : m->data[index];
}

typedef struct {
  const char *name;
  int64_t length;
  bool compares; /* so that taking a place twice is no fault */
} pass;

typedef struct {
  const char *op; /* the start of its name */
  /* Lists the problem's passes and returns their number, or 0 if the kernel cannot run it. */
  int (*passes)(const om_problem *problem, pass *passes);
  void (*run)(const mutant *m);
} kernel;

extern const kernel line_kernels[], window_kernels[], sequence_kernels[],
    fused_kernels[]; /* each ends with {0} */

static inline int64_t dim_of(const om_problem *problem, const char *name, int axis) {
  const om_tensor *tensor = om_tensor_named(problem, name);
  return tensor->dims[axis < 0 ? tensor->rank + axis : axis];
}

static inline int64_t count_of(const om_problem *problem, const char *name) {
  return om_element_count(om_tensor_named(problem, name));
}

/* Softmax's first two passes over a row, which are pass `first` and the next. Gives the maximum,
 * and the sum of exp(x - maximum). */
void partition(const mutant *m, int first, const real *x, int64_t length, real *top, real *sum);
