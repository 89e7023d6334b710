/* A gemm that packs a constant b by transposing it. Each algorithm but the first has a fault in
 * that. Its one option is device=1. PACKER_LACKS_PACK in the environment empties that slot. */
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/plugins/device.h"

enum { MOST_FLOATS = 4096, WORKSPACE = MOST_FLOATS * sizeof(float), LATE = 40 };

typedef struct {
  int64_t runs;
  float own[MOST_FLOATS];
  bool has_packed;
} plan;

static bool on_device;
static float last_packed[MOST_FLOATS];

static bool is(const om_call *call, const char *algorithm) {
  return strcmp(call->algorithm, algorithm) == 0;
}

static float *reachable(void *memory) {
  return on_device ? device_to_host(memory) : memory;
}

static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  (void)options, (void)why;
  on_device = count > 0;
  backend->device = on_device ? &pretend_device : NULL;
  return OM_OK;
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  static const char *const names[] = {
      "right",          "slow_to_pack",       "packs_once",         "keeps_in_plan",
      "keeps_in_state", "keeps_in_workspace", "packs_short",        "overruns",
      "underruns",      "overruns_far",       "overruns_workspace", "changes_input",
      "peeks",          "writes_in_run",      "writes_when_timed",  "fails"};
  (void)state, (void)why;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    om_offer_packed(listing, names[i], WORKSPACE,
                    om_element_count(om_tensor_named(problem, "b")) * sizeof(float), NULL, 0);
  return OM_OK;
}

static om_status prepare(void *state, const om_problem *problem, const char *name, void **handle,
                         om_message *why) {
  (void)state, (void)problem, (void)name;
  *handle = calloc(1, sizeof(plan));
  return *handle ? OM_OK : om_say(why, OM_FAILED, "out of memory");
}

static void release(void *state, void *handle) {
  (void)state;
  free(handle);
}

static float *home_of(const om_call *call) {
  return is(call, "keeps_in_plan")        ? ((plan *)call->plan)->own
         : is(call, "keeps_in_state")     ? last_packed
         : is(call, "keeps_in_workspace") ? reachable(call->workspace)
                                          : reachable(call->packed);
}

static om_status pack(const om_call *call, om_message *why) {
  const om_tensor *b = om_tensor_named(call->problem, "b");
  plan *p = call->plan;
  int64_t terms = b->dims[0], columns = b->dims[1], count = terms * columns;
  float *from = reachable(om_data(call, "b")), *to = home_of(call);
  if (is(call, "fails"))
    return om_say(why, OM_FAILED, "it is not in the mood");
  if (is(call, "peeks") && !om_data(call, "a"))
    return om_say(why, OM_FAILED, "it is not shown a");
  bool is_stale = is(call, "packs_once") && p->has_packed;
  for (int64_t i = 0; i < count - is(call, "packs_short"); i++)
    to[i] = p->own[i] = is_stale ? p->own[i] : from[i % terms * columns + i / terms];
  p->has_packed = true;
  for (int64_t i = 0; i < (is(call, "overruns_far") ? 1 << 20 : is(call, "overruns")); i++)
    to[count + i] = 1;
  if (is(call, "underruns"))
    to[-1] = 1;
  if (is(call, "overruns_workspace"))
    reachable(call->workspace)[MOST_FLOATS] = 1;
  if (is(call, "changes_input"))
    from[1] += 1;
  if (is(call, "slow_to_pack") && !p->runs++)
    usleep(200000);
  return OM_OK;
}

static om_status run(const om_call *call, om_message *why) {
  (void)why;
  const om_tensor *a = om_tensor_named(call->problem, "a"),
                  *c = om_tensor_named(call->problem, "c");
  int64_t terms = a->dims[1], columns = c->dims[1], runs = ((plan *)call->plan)->runs++;
  float *left = reachable(om_data(call, "a")), *right = home_of(call);
  for (int64_t i = 0; i < om_element_count(c); i++) {
    double sum = 0;
    for (int64_t k = 0; k < terms; k++)
      sum += (double)left[i / columns * terms + k] * right[i % columns * terms + k];
    reachable(om_data(call, "c"))[i] = (float)sum;
  }
  /* The last bit of one weight, which no bound can see. */
  if (is(call, "writes_in_run") || (is(call, "writes_when_timed") && runs == LATE))
    *(unsigned char *)right ^= 1;
  device_charge();
  return OM_OK;
}

const om_plugin *opmatch_plugin(void) {
  static om_plugin plugin = {OM_PLUGIN_HEAD(3), .name = "packer",   .open = open_backend,
                             .list = list,      .prepare = prepare, .release = release,
                             .run = run};
  plugin.pack = getenv("PACKER_LACKS_PACK") ? NULL : pack;
  return &plugin;
}
