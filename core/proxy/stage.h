/* A case's tensors laid out in the arena between guard zones, and the master copy of its inputs.
 * Every algorithm of every backend runs on these same buffers. */
#pragma once

#include "core/proxy/arena.h"
#include "core/tensor/view.h"
#include "core/worker/protocol.h"

typedef struct om_stage {
  /* As the case has them, except that an output in place of an input takes over its access. */
  om_tensor tensors[OM_JOB_TENSORS];
  om_arena *arena;
  om_arena *master; /* the same layout, never shown to a worker */
  om_job job;
  int round; /* chooses the poisons */
  bool inputs_in_place;
} om_stage;

/* The bytes that a stage for these tensors takes, less the workspace. */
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
 * of one examined call. */
om_job om_stage_arm(om_stage *stage, uint64_t workspace, bool repeat);

/* Turns the floating-point inputs that are in place to zeros, until the stage is next armed. */
void om_stage_zero_inputs(om_stage *stage);

/* Puts back the inputs that a run updates. */
void om_stage_rewind(om_stage *stage);

/* Says what the job's run changed that it must not have, or returns NULL. The caller frees it. */
char *om_stage_inspect(om_stage *stage, const om_job *job);

/* What the output's elements held before the job, or DBL_MAX if it is an input too. */
double om_stage_poison(const om_stage *stage, const om_job *job, int index);

/* Copies the outputs' bytes; and after a repeat, gives the first element that differs or NULL. */
void om_stage_keep_outputs(const om_stage *stage);
char *om_stage_compare_outputs(const om_stage *stage);
