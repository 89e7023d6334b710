#include "tests/plugins/device.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

static double clock_ns;
static bool is_cold;
static size_t traffic;

void device_close(void) {
  const char *path = getenv("TRAFFIC");
  FILE *file = path ? fopen(path, "we") : NULL;
  if (file) {
    fprintf(file, "%zu\n", traffic);
    fclose(file);
  }
}

void device_charge(void) {
  clock_ns += is_cold ? 3e6 : 1e6;
  is_cold = false;
}

static om_status allocate(void *state, size_t bytes, void **memory, om_message *why) {
  (void)state;
  if (bytes > DEVICE_CAPACITY)
    return om_say(why, OM_UNSUPPORTED, "the device has no room for %zu bytes", bytes);
  *memory = mmap(NULL, 2 * DEVICE_CAPACITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(device_to_host(*memory), bytes, PROT_READ | PROT_WRITE);
  return OM_OK;
}

static void release(void *state, void *memory) {
  (void)state;
  munmap(memory, 2 * DEVICE_CAPACITY);
}

static om_status upload(void *state, void *to, const void *from, size_t bytes, om_message *why) {
  (void)state, (void)why;
  traffic += bytes;
  memcpy(device_to_host(to), from, bytes);
  return OM_OK;
}

static om_status download(void *state, void *to, const void *from, size_t bytes, om_message *why) {
  (void)state, (void)why;
  traffic += bytes;
  memcpy(to, device_to_host(from), bytes);
  return OM_OK;
}

static om_status fill(void *state, void *to, int byte, size_t bytes, om_message *why) {
  (void)state, (void)why;
  memset(device_to_host(to), byte, bytes);
  return OM_OK;
}

static om_status synchronize(void *state, om_message *why) {
  (void)state, (void)why;
  return OM_OK;
}

static om_status evict(void *state, om_message *why) {
  (void)state, (void)why;
  is_cold = true;
  return OM_OK;
}

static om_status reset_clock(void *state, void *stream, om_message *why) {
  (void)state, (void)stream, (void)why;
  clock_ns = 0;
  return OM_OK;
}

static om_status read_clock(void *state, void *stream, double *nanoseconds, om_message *why) {
  (void)state, (void)stream, (void)why;
  *nanoseconds = clock_ns;
  return OM_OK;
}

const om_device pretend_device = {
    sizeof(om_device),          .allocate = allocate, .free = release,
    .upload = upload,           .download = download, .fill = fill,
    .synchronize = synchronize, .evict = evict,       .start_timer = reset_clock,
    .stop_timer = read_clock,
};
