#include "core/results/result.h"

const char *om_verdict_name(om_verdict verdict) {
  static const char *const names[] = {"pass", "wrong", "unsupported", "crash", "timeout", "error"};
  G_STATIC_ASSERT(G_N_ELEMENTS(names) == OM_VERDICT_COUNT);
  return names[verdict];
}

bool om_conclude(om_outcome *outcome, om_verdict verdict, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *reason = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_free(outcome->reason);
  *outcome = (om_outcome){verdict, reason};
  return false;
}

void om_outcome_clear(om_outcome *outcome) {
  g_free(outcome->reason);
  *outcome = (om_outcome){OM_PASS};
}

om_result *om_result_new(const char *backend, const char *algorithm) {
  om_result result = {g_strdup(backend), g_strdup(algorithm)};
  return g_memdup2(&result, sizeof result);
}

void om_result_free(void *pointer) {
  om_result *result = pointer;
  g_free(result->backend);
  g_free(result->algorithm);
  om_outcome_clear(&result->outcome);
  g_free(result->note);
  g_free(result->repeat);
  g_free(result->shrunk);
  g_free(result->saved);
  g_clear_pointer(&result->time.rounds, g_array_unref);
  g_free(result);
}
