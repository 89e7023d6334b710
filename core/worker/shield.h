/* A second, private mapping of the arena, through which a backend on the host reads its inputs.
 * The system copies a page only when it is written to. So the harness's inputs stay as they are,
 * nothing is copied for a right backend, and only the copied pages need to be compared. */
#pragma once

#include "core/worker/protocol.h"

/* Starts as zeros. */
typedef struct om_shield {
  char *bytes;
  size_t size;
  om_regions open; /* only its inputs are accessible */
  int page_map;    /* 0 if the system cannot tell which pages it has copied */
  bool clean;      /* of copied pages. Its user resets this before each run */
} om_shield;

/* Makes the job's inputs appear as the arena has them. */
om_status om_shield_raise(om_shield *shield, const om_regions *regions, const char *arena,
                          size_t size, om_message *why);

/* Where they have first changed since, or 0. */
uint64_t om_shield_first_change(om_shield *shield, const char *arena);
