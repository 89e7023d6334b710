/* Where a worker's backend finds a job's tensors: in the arena, or in a device's copy of it. */
#pragma once

#include "core/worker/mirror.h"
#include "core/worker/packing.h"
#include "core/worker/shield.h"

/* Set the descriptor and the backend of the mirror's examiner, and zero the rest. */
typedef struct om_memory {
  int arena_fd;
  om_block arena;
  om_regions fenced;
  om_shield shield;
  uint64_t shielded; /* the edition of the inputs that it shows */
  om_mirror mirror;
} om_memory;

/* Readies the job's memory, and gives the addresses of its tensors and its workspace. */
om_status om_memory_enter(om_memory *memory, const om_job *job, void **data, void **workspace,
                          om_message *why);

/* Pushes the job's tensors and workspace, and its plan's packed constants, out of every cache. */
om_status om_memory_evict(om_memory *memory, const om_job *job, const om_packing *packing,
                          om_message *why);

/* After an examined run: looks for a changed input, and brings back what the harness must see. */
om_status om_memory_leave(om_memory *memory, const om_job *job, om_reply *reply, om_message *why);

void om_memory_free(om_memory *memory);
