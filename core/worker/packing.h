/* The memory in which a plan keeps its packed constants, between guard zones, on the host or on a
 * device. A function here returns OM_UNLIKE if the backend has misused it. */
#pragma once

#include "core/worker/protocol.h"

/* Set the backend and the size, and zero the rest. */
typedef struct om_packing {
  const om_backend *backend;
  uint64_t size;
  char *block;     /* owned: the bytes and their guards */
  char *bytes;     /* where the backend packs */
  uint64_t digest; /* of the block, as `pack` left it */
  bool unexamined; /* there has been a run since the digest was compared */
} om_packing;

/* Moves the bytes, and fills them and their guards with the poison. */
om_status om_packing_begin(om_packing *packing, uint8_t poison, om_message *why);

/* Follows `pack`. Looks at the guards, and notes the content. */
om_status om_packing_seal(om_packing *packing, uint8_t poison, om_message *why);

/* Whether all is still as it was sealed. */
om_status om_packing_examine(om_packing *packing, om_message *why);

void om_packing_free(om_packing *packing);

/* Sets bytes of the backend's memory, wherever that is. */
om_status om_backend_fill(const om_backend *backend, void *to, uint8_t byte, size_t size,
                          om_message *why);
