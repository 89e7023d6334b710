/* A pretend device. It hands out inaccessible addresses, and keeps the bytes somewhere else. If
 * TRAFFIC in the environment names a file, the bytes that crossed its bus are written there. */
#pragma once

#include <opmatch/plugin.h>

/* Each allocation is an inaccessible half, and then the real one. */
enum { DEVICE_CAPACITY = 256 << 20 };

static inline void *device_to_host(const void *pointer) {
  return pointer ? (char *)pointer + DEVICE_CAPACITY : NULL;
}

extern const om_device pretend_device;

/* Advances its clock by one call. */
void device_charge(void);

void device_close(void);
