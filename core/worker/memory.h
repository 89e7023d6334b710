/* A worker's side of the arena, and the copy of it that a device holds. */
#pragma once

#include "core/worker/protocol.h"

typedef struct om_block {
  char *bytes;
  size_t size;
} om_block;

typedef struct om_memory {
  const om_backend *backend;
  om_block arena;
  om_block tensors,
      workspace; /* on the device. Apart, so that one algorithm's greed fails no other */
  om_regions fenced;
} om_memory;

/* Makes sure that this much of the arena is mapped. */
om_status om_memory_map(om_memory *memory, size_t size, om_message *why);

/* Readies the job's memory, and gives the address that its tensors' offsets count from. */
om_status om_memory_enter(om_memory *memory, const om_job *job, char **base, char **workspace,
                          om_message *why);

/* Pushes the job's tensors and workspace out of every cache. */
om_status om_memory_evict(om_memory *memory, const om_job *job, om_message *why);

/* Brings back from a device what the harness will look at. */
om_status om_memory_leave(om_memory *memory, const om_job *job, om_message *why);

void om_memory_free(om_memory *memory);
