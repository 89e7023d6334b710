/* A case's tensors laid out in the arena between guard zones. Every algorithm of every backend runs
 * on these same buffers. */
#pragma once

#include "core/proxy/proxy.h"
#include "core/tensor/view.h"

typedef struct om_stage {
  /* As the case has them, except that an output in place of an input takes over its access. */
  om_tensor tensors[OM_JOB_TENSORS];
  om_arena *arena;
  om_arena *master; /* the same layout, never shown to a worker: the inputs that a run updates */
  om_job job;
  int round; /* chooses the poisons */
} om_stage;

/* The most bytes that a stage for these tensors takes, less the workspace. */
double om_stage_footprint(const om_tensor *tensors, int count);

bool om_stage_init(om_stage *stage, const om_tensor *tensors, int count, uint64_t workspace,
                   om_arena *arena, om_arena *master, GError **error);

/* Starts a new set of inputs, which the caller then writes through om_stage_input. */
void om_stage_begin(om_stage *stage, int round);
om_view om_stage_input(const om_stage *stage, int index);
om_view om_stage_output(const om_stage *stage, int index);

/* Says that the caller has changed an input since the stage was last armed. */
void om_stage_touch(om_stage *stage);

/* Puts the inputs in place and poisons the outputs, in another way for a `repeat`. Returns the job
 * of one examined call of the plan. */
om_job om_stage_arm(om_stage *stage, const om_plan *plan, uint64_t workspace, bool repeat);

/* Puts back the inputs that a run updates, so that the job can be run again. */
void om_stage_rewind(om_stage *stage, om_job *job);

/* Runs the plan with zeros in place of the floating-point inputs, and examines nothing. */
bool om_stage_run_on_zeros(om_stage *stage, om_plan *plan, uint64_t workspace, om_outcome *outcome);

/* What the output's elements held before the job, or DBL_MAX if it is an input too. */
double om_stage_poison(const om_stage *stage, const om_job *job, int index);

/* The byte in a tensor's guard zones and gaps. */
uint8_t om_stage_guard(const om_stage *stage, int index);

/* Copies a tensor's region between two places with the arena's layout. */
void om_stage_copy(const om_stage *stage, int index, char *to, const char *from);
