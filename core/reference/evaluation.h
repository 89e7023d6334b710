/* What an op's reference is given, and where it puts its answers.
 *
 * Several threads run the reference's function at once. Each loop that writes outputs is a
 * FOR_SHARE, which gives each thread its own part, or else stands behind works_alone. */
#pragma once

#include "core/reference/bounded.h"
#include "core/reference/team.h"

typedef struct evaluation {
  const om_evaluation *request;
  const om_problem *problem;
  arithmetic arithmetic;
  double margin; /* on the errors, for the reference's own rounding */
  bool loose;    /* where an output is not finite, NaN and both infinities are right */
  member me;
} evaluation;

#define FOR_SHARE(e, i, count)                                                                     \
  for (int64_t i = share_start((e)->me, (e)->me.place, count),                                     \
               i##_end = share_start((e)->me, (e)->me.place + 1, count);                           \
       (i) < i##_end; (i)++)

/* True on one of the threads. */
static inline bool works_alone(const evaluation *e) {
  return e->me.place == 0;
}

rounding rounding_of(int32_t dtype);

typedef struct {
  const om_tensor *tensor; /* NULL if the problem has none */
  const double *old;       /* NULL unless it is read too */
  double *values, *errors;
  double margin;
  bool loose;
  sum *running; /* NULL unless its sums come in parts */
  double times;
} output;

/* NULL if the problem has none. */
const double *input_named(const evaluation *e, const char *name);
const int64_t *dims_named(const evaluation *e, const char *name);
output output_named(const evaluation *e, const char *name);

bounded key_named(const evaluation *e, const char *name);

/* Where the tile starts along one of a tensor's dimensions, and the whole case's size there. */
int64_t origin_of(const evaluation *e, const char *name, int dimension);
int64_t whole_size_of(const evaluation *e, const char *name, int dimension);

/* The tensor with the strides that its doubles have. */
om_tensor dense_tensor(const evaluation *e, const char *name);

/* The lines of a dense tensor that run along one axis. */
typedef struct {
  int64_t count, length, step;
} lines;

lines lines_along(const evaluation *e, const char *name, int64_t axis);

static inline int64_t line_start(lines l, int64_t line) {
  return line / l.step * l.length * l.step + line % l.step;
}

bool all_integers(const double *values, int64_t count);

/* One thread's scratch memory, for g_free. The harness has made sure that there is room. */
void *zeroed(int64_t count, size_t size);

static inline void put(const output *out, int64_t index, bounded number) {
  out->values[index] = number.value;
  out->errors[index] = out->margin * number.error + (out->loose && !isfinite(number.value));
}

/* Joins this tile's part of an element's sum to those of earlier tiles, and gives all of it. */
static inline const sum *carried_on(const output *out, int64_t index, sum *part) {
  if (!out->running)
    return part;
  part->loose = out->loose;
  accumulate_part(&out->running[index], part, out->times);
  return &out->running[index];
}

/* Allows for an intermediate being stored in the output's type before it is scaled or added to. */
bounded maybe_stored(const evaluation *e, const output *out, bounded number);

/* result + beta * old, or just the result where the output is not read. */
bounded blend(const evaluation *e, const output *out, int64_t index, bounded beta, bounded result);
