/* cuda_emulated: cuda_native's kernels and launch code, compiled for the host. */
#include <mutex>
#include <strings.h>

#include "plugins/cuda_native/catalogue.cuh"

namespace {

/* An H100's, so that a case is divided as it would be there. */
Gpu gpu = {90, 132};

om_status take_option(const om_option &option, om_message *why) {
  static const char *const orders[] = {"shuffle", "forward", "reverse"};
  char *end;
  long number = strtol(option.value, &end, 10);
  if (strcmp(option.key, "order") == 0) {
    for (int order = 0; order < 3; order++)
      if (strcasecmp(option.value, orders[order]) == 0) {
        emulator::set_order((emulator::Order)order);
        return OM_OK;
      }
    return om_say(why, OM_FAILED, "order=%s: expected shuffle, forward or reverse", option.value);
  }
  if (strcmp(option.key, "arch") == 0) {
    gpu.architecture = (int)number;
    return !*end && number >= 75 && number < 1000
               ? OM_OK
               : om_say(why, OM_FAILED, "arch=%s: expected 75 or later, as in sm_75", option.value);
  }
  if (strcmp(option.key, "sms") == 0) {
    gpu.multiprocessors = (int)number;
    return !*end && number >= 1 && number < 1000
               ? OM_OK
               : om_say(why, OM_FAILED, "sms=%s: expected a number from 1 to 999", option.value);
  }
  return om_say(why, OM_FAILED, "it has no option '%s', only order, arch and sms", option.key);
}

om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                       om_message *why) {
  for (size_t i = 0; i < count; i++)
    if (om_status status = take_option(options[i], why))
      return status;
  /* sm_75's limit, sm_80's or sm_90's, or else the least of any later chip's. */
  int chip = gpu.architecture;
  gpu.shared_bytes = (size_t)(chip < 80 ? 64 : chip == 80 ? 163 : chip == 90 ? 227 : 99) << 10;
  emulator::set_shared_limit(gpu.shared_bytes);
  snprintf(backend->hardware, sizeof backend->hardware, "CPU, as an sm_%d with %d SMs",
           gpu.architecture, gpu.multiprocessors);
  return OM_OK;
}

om_status list(void *, const om_problem *problem, om_listing *listing, om_message *why) {
  return list_algorithms(gpu, problem, listing, why);
}

om_status run(const om_call *call, om_message *why) {
  static std::mutex one_at_a_time;
  std::lock_guard<std::mutex> lock(one_at_a_time);
  emulator::admit(call, workspace_of(gpu, call->problem, call->algorithm));
  om_status status = run_algorithm(gpu, call, why);
  emulator::admit(nullptr, 0);
  return status;
}

} // namespace

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(3),
                                   .name = "cuda_emulated",
                                   .summary =
                                       "cuda_native's kernels on the CPU, to check their logic",
                                   .flags = OM_ONLY_WHEN_NAMED | OM_NEVER_TIMED,
                                   .open = open_backend,
                                   .list = list,
                                   .run = run};
  return &plugin;
}
