/* A worker's side of the examiner: loading it, testing it, and sending it on errands. */
#pragma once

#include "core/worker/protocol.h"

/* Set `backend`, and zero the rest. */
typedef struct om_examiner {
  const om_backend *backend;
  om_examine_function *examine; /* NULL unless it has passed its test on this device */
  bool sought;
  char *desk; /* on the device: its cells, and then a tray */
} om_examiner;

/* Whether there is one for the backend's device. The first call finds out. */
bool om_examiner_ready(om_examiner *examiner);

/* `tensor` is on the device. `tray` is on the host: it holds any weights, and gets the result. */
om_status om_examiner_reduce(om_examiner *examiner, const om_errand *errand, const void *tensor,
                             void *tray, om_message *why);

om_status om_examiner_digest(om_examiner *examiner, const void *bytes, uint64_t size,
                             uint32_t *digest, om_message *why);

om_status om_examiner_copy(om_examiner *examiner, void *to, const void *from, uint64_t size,
                           om_message *why);

void om_examiner_free(om_examiner *examiner);
