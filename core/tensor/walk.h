/* Visiting the elements of one shape under several sets of strides, in short straight runs. */
#pragma once

#include "core/tensor/view.h"

enum { OM_WALK_SETS = 4, OM_RUN_LENGTH = 1024 };

/* Offsets and steps are in elements, one for each set of strides. */
typedef struct om_run {
  int64_t count; /* at most OM_RUN_LENGTH, as a rule */
  int64_t offsets[OM_WALK_SETS], steps[OM_WALK_SETS];
} om_run;

typedef struct om_walk {
  const om_view *view; /* gives the shape, the first set of strides and the order of the walk */
  const int64_t *other_strides[OM_WALK_SETS - 1];
  void (*visit)(const om_run *run, const void *data);
  const void *data;
  bool parallel;
  bool long_runs; /* they may be of any length */
} om_walk;

void om_walk_runs(const om_walk *walk);

/* Move the run's elements, under one of its sets of strides, to or from a buffer of doubles. */
void om_run_load(const om_run *run, int set, const om_view *view, double *values);
void om_run_store(const om_run *run, int set, const om_view *view, const double *values);

/* Keeps finite values within the range of a type of eight or four bits. */
void om_run_clamp(const om_run *run, const om_view *view, double *values);
