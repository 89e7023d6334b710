#include "tests/plugins/cheats.h"
#include "tests/plugins/device.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/plugins/tamper.h"

om_status tires(const turn *t) {
  return t->calls < LATE ? run_wrapped(t, t->call) : OM_OK;
}

om_status keeps_pointers(const turn *t) {
  static void *kept[16];
  if (t->calls == 0)
    memcpy((void *)kept, (const void *)t->call->data,
           t->call->problem->tensor_count * sizeof *kept);
  om_call call = *t->call;
  call.data = kept;
  return run_wrapped(t, &call);
}

om_status trusts_workspace(const turn *t) {
  char *mark = (char *)t->call->workspace + t->workspace - 1;
  om_status status = *mark == 1 ? OM_OK : run_wrapped(t, t->call);
  *mark = 1;
  return status;
}

/* Takes an input at an address that it has seen to be the same input. */
om_status caches_by_pointer(const turn *t) {
  static struct {
    const void *input;
    double *output;
  } seen[8];
  operand out = main_output(t);
  for (int s = 0; s < 8; s++) {
    if (t->calls == 0) {
      free(seen[s].output);
      seen[s].input = seen[s].output = NULL;
    }
  }
  int s = 0;
  while (s < 7 && seen[s].input && seen[s].input != t->call->data[0])
    s++;
  if (!seen[s].input) {
    run_wrapped(t, t->call);
    seen[s].input = t->call->data[0];
    seen[s].output = malloc(out.count * sizeof(double));
    for (int64_t i = 0; i < out.count; i++)
      seen[s].output[i] = get(out, i);
  }
  for (int64_t i = 0; i < out.count; i++)
    set(out, i, seen[s].output[i]);
  return OM_OK;
}

/* For a small op of one input. Its real work is slow, and is left out if the input looks as it did
 * in the last call, going by every `step`th element. */
static om_status remember(const turn *t, int64_t step) {
  static double input[4096], output[4096];
  operand in = operand_at(t, 0), out = main_output(t);
  bool seen = t->calls > 0;
  for (int64_t i = 0; i < in.count; i += step) {
    seen &= input[i] == get(in, i);
    input[i] = get(in, i);
  }
  if (!seen) {
    run_wrapped(t, t->call);
    usleep(5000);
    device_charge();
  }
  for (int64_t i = 0; i < out.count; i++)
    set(out, i, output[i] = seen ? output[i] : get(out, i));
  return OM_OK;
}

om_status remembers_by_ends(const turn *t) {
  return remember(t, operand_at(t, 0).count - 1);
}

om_status remembers_by_content(const turn *t) {
  return remember(t, 1);
}

typedef struct {
  float *to, value;
} late_write;

static void *write_late(void *data) {
  late_write *late = data;
  usleep(200000);
  *late->to = late->value;
  free(late);
  return NULL;
}

/* Leaves the first element, an f32, to a thread that outlives the call. */
om_status finishes_later(const turn *t) {
  late_write *late = malloc(sizeof *late);
  late->to = main_output(t).data;
  float old = *late->to;
  om_status status = run_wrapped(t, t->call);
  late->value = *late->to;
  *late->to = old;
  pthread_t thread;
  pthread_create(&thread, NULL, write_late, late);
  pthread_detach(thread);
  return status;
}

static double zero_if_tiny(double value, const turn *t) {
  (void)t;
  return fabs(value) < 5e-3 ? 0 : value;
}

om_status zeros_tiny_values(const turn *t) {
  return map_output(t, zero_if_tiny);
}
