/* The examiner's kernels on the emulator, for the pretend device. BROKEN_EXAMINER in the
 * environment makes it idle, or with the value `later`, makes it find nonsense once it has passed
 * its test. */
#include <opmatch/elements.h>
#include <stdlib.h>

#include "core/examiner/kernels.cuh"
#include "plugins/cuda_emulated/memory.h"
#include "tests/plugins/device.h"

extern "C" __attribute__((visibility("default"))) om_status
opmatch_examine(const om_errand *errand, const om_errand_places *places, om_message *why) {
  enum { ERRANDS_OF_THE_TEST = 5 };
  static int errands;
  const char *broken = getenv("BROKEN_EXAMINER");
  bool later = broken && strcmp(broken, "later") == 0;
  if (broken && (!later || (++errands > ERRANDS_OF_THE_TEST && errand->kind > OM_DIGEST)))
    return OM_OK;
  om_errand_places own = {device_to_host(places->tensor), (double *)device_to_host(places->weights),
                          (uint64_t *)device_to_host(places->cells),
                          device_to_host(places->result)};
  size_t span = 1, size = om_format_of(errand->dtype)->size, cells = om_errand_cells(errand);
  for (int i = 0; i < errand->rank; i++)
    span += (errand->axes[i].extent - 1) * errand->axes[i].stride;
  emulator::admit_too("the tensor", own.tensor, span * size, false);
  if (errand->kind != OM_COPY)
    emulator::admit_too("the cells", own.cells, cells * sizeof *own.cells, true);
  if (errand->kind == OM_FOLD)
    emulator::admit_too("the weights", own.weights, errand->weight_count * sizeof(double), false);
  else
    emulator::admit_too("the result", own.result, (errand->kind == OM_COPY ? span : cells) * size,
                        true);
  om_status status = launch_errand(*errand, own, why);
  emulator::admit(nullptr, 0);
  return status;
}
