#include "plugins/cudnn/plan.h"

struct possession {
  void *thing;
  void (*release)(void *thing);
  struct possession *older;
};

plan *plan_new(backend *b, const om_problem *problem, const method *m, om_message *why) {
  plan *p = or_die(malloc(sizeof *p));
  *p = (plan){b, problem, m, OM_OK, why, .suffix = ""};
  p->input_type = problem ? om_tensor_at(problem, 0)->dtype : 0;
  *why->text = '\0';
  take_reason(&(om_message){""}); /* an earlier plan's */
  if (m)
    m->build(p);
  return p;
}

void plan_free(plan *p) {
  disown_since(p, NULL);
  free(p);
}

void *own(plan *p, void *thing, void (*release)(void *thing)) {
  if (thing) {
    struct possession *newest = or_die(malloc(sizeof *newest));
    *newest = (struct possession){thing, release, p->possessions};
    p->possessions = newest;
  }
  return thing;
}

void disown_since(plan *p, const struct possession *mark) {
  for (struct possession *newest; (newest = p->possessions) != mark; free(newest)) {
    newest->release(newest->thing);
    p->possessions = newest->older;
  }
}

void *plan_memory(plan *p, size_t bytes) {
  return own(p, or_die(calloc(1, bytes)), free);
}

static void free_on_device(void *memory) {
  cudaFree(memory);
}

void *plan_device_memory(plan *p, size_t bytes) {
  void *memory = NULL;
  if (going(p))
    p->status = om_cuda_allocate(p->backend, bytes ? bytes : 1, &memory, p->why);
  own(p, memory, free_on_device);
  if (going(p))
    p->status = om_cuda_fill(p->backend, memory, 0, bytes, p->why);
  return memory;
}

bool require(plan *p, bool holds, const char *format, ...) {
  if (holds || !going(p))
    return going(p);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(p->why->text, sizeof p->why->text, format, arguments);
  va_end(arguments);
  p->status = OM_UNSUPPORTED;
  return false;
}

bool applies(plan *p, bool holds) {
  return require(p, holds, "%s", "");
}

const void *entry_for_fn(plan *p, const void *table, size_t entry_size) {
  const char *const *name = table, *fn = om_word(p->problem, "fn");
  while (*name && strcmp(*name, fn) != 0)
    name = (const char *const *)((const char *)name + entry_size);
  require(p, *name, "this plugin does not know fn=%s", fn);
  return name;
}

void take_reason(om_message *reason) {
  static const char LABEL[] = "Reason: ";
  om_message log = {""};
  lib.cudnnGetLastErrorString(log.text, sizeof log.text);
  /* One error is a bare line. Engines that decline add a traceback each, with the root cause first.
   */
  const char *label = strstr(log.text, LABEL), *cause = label ? label + strlen(LABEL) : log.text;
  *reason->text = '\0';
  if (*cause)
    om_say(reason, OM_OK, " (cuDNN says: %.*s)", (int)strcspn(cause, "\n"), cause);
}

bool check_cudnn(plan *p, const char *doing, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS)
    return going(p);
  om_message reason;
  take_reason(&reason);
  /* The older calls report many a limit as a bad parameter. In a graph, that is a mistake of ours.
   */
  int category = CUDNN_STATUS_CATEGORY((int)status);
  p->status = category == CUDNN_STATUS_NOT_SUPPORTED ||
                      (category == CUDNN_STATUS_BAD_PARAM && p->method->name)
                  ? OM_UNSUPPORTED
                  : failure_on(p->backend);
  om_say(p->why, p->status, "%s gave %s%s", doing, lib.cudnnGetErrorString(status), reason.text);
  return false;
}

bool check_cuda(plan *p, const char *doing, cudaError_t error) {
  if (going(p))
    p->status = om_cuda_check(error, doing, p->why);
  return going(p);
}

om_status failure_on(const backend *b) {
  return b->handle && cudaDeviceSynchronize() != cudaSuccess ? OM_FATAL : OM_FAILED;
}

void append(char *list, size_t size, const char *separator, const char *word) {
  size_t used = strlen(list);
  snprintf(list + used, size - used, "%s%s", used ? separator : "", word);
}
