/* A backend whose faults are made by rule: for each pass of an op's kernel, each of a dozen places
 * is dropped or doubled. An algorithm's name is PASS:drop:KIND:PLACE, and one more is called
 * `right`. The option seed=N chooses the block and the random places. */
#include <inttypes.h>
#include <opmatch/elements.h>
#include <stdlib.h>

#include "tests/zoo/mutant.h"

enum { RANDOM_PLACES = 6, SUSPECT_PLACES = 6 };

static unsigned seed;

static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  (void)backend, (void)why;
  seed = count ? (unsigned)strtoul(options[0].value, NULL, 10) : 1;
  return OM_OK;
}

static const kernel *kernel_for(const om_problem *problem) {
  const kernel *const families[] = {fused_kernels, line_kernels, window_kernels, sequence_kernels};
  for (size_t f = 0; f < sizeof families / sizeof *families; f++)
    for (const kernel *k = families[f]; k->op; k++)
      if (strncmp(problem->op, k->op, strlen(k->op)) == 0)
        return k;
  return NULL;
}

static void offer_faults(const pass *p, unsigned *state, om_listing *listing) {
  int64_t block = 32 << rand_r(state) % 8;
  while (block >= p->length && block > 1)
    block /= 2;
  int64_t edge = (p->length - 1) / block * block;
  int64_t places[SUSPECT_PLACES + RANDOM_PLACES] = {0,     p->length - 1, block - 1,
                                                    block, edge - 1,      edge};
  for (int i = 0; i < SUSPECT_PLACES + RANDOM_PLACES; i++) {
    bool is_new = true, is_random = i >= SUSPECT_PLACES;
    places[i] = is_random ? rand_r(state) % p->length : places[i];
    for (int j = is_random ? SUSPECT_PLACES : 0; j < i; j++)
      is_new &= places[j] != places[i];
    for (int doubles = 0; is_new && doubles <= !p->compares; doubles++) {
      char name[100];
      snprintf(name, sizeof name, "%s:%s:%s:%" PRId64, p->name, doubles ? "double" : "drop",
               is_random ? "random" : "suspect", places[i]);
      om_offer(listing, name, 0, NULL, 0);
    }
  }
}

__attribute__((unused)) static om_status offer_serial(const om_problem *problem, const pass *passes,
                                                      int count, om_listing *listing,
                                                      om_message *why) {
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (om_tensor_at(problem, i)->dtype == OM_F64)
      return om_say(why, OM_UNSUPPORTED, "it computes in f32");
  int64_t longest = 0;
  for (int i = 0; i < count; i++)
    longest = passes[i].length > longest ? passes[i].length : longest;
  char declares[64];
  snprintf(declares, sizeof declares, "long_sums=%" PRId64, longest);
  om_offer(listing, "right", 0, longest > OM_LONGEST_CHAIN ? declares : NULL, 0);
  return OM_OK;
}

/* The kernels take one value of each list for all axes or items. */
static bool has_even_lists(const om_problem *problem) {
  for (uint32_t k = 0; k < problem->key_count; k++) {
    const om_key *key = om_key_at(problem, k);
    for (uint32_t i = 1; key->is_list && strcmp(key->name, "axes") != 0 && i < key->count; i++)
      if (om_integers(problem, key->name)[i] != om_integer(problem, key->name))
        return false;
  }
  return true;
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  (void)state;
  const kernel *k = kernel_for(problem);
  pass passes[MOST_PASSES];
  int count = k && has_even_lists(problem) ? k->passes(problem, passes) : 0;
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    count *= om_is_dense(om_tensor_at(problem, i), OM_NCHW);
  if (!count)
    return om_say(why, OM_UNSUPPORTED, "it has no kernel for this case");
#ifdef SERIAL
  return offer_serial(problem, passes, count, listing, why);
#endif
  om_offer(listing, "right", 0, NULL, 0);
  unsigned random =
      seed * 7919 + (unsigned)om_element_count(om_tensor_at(problem, 0)) + (unsigned)problem->dtype;
  for (int i = 0; i < count; i++)
    if (passes[i].length > 1)
      offer_faults(&passes[i], &random, listing);
  return OM_OK;
}

static void read_name(const kernel *k, const char *name, mutant *m) {
  pass passes[MOST_PASSES];
  for (int i = 0, count = k->passes(m->problem, passes); i < count; i++)
    if (strncmp(name, passes[i].name, strlen(passes[i].name)) == 0 &&
        name[strlen(passes[i].name)] == ':') {
      m->pass = i;
      m->weight = strstr(name, ":double:") ? 2 : 0;
      m->place = strtoll(strrchr(name, ':') + 1, NULL, 10);
    }
}

static om_status run(const om_call *call, om_message *why) {
  (void)why;
  const om_problem *problem = call->problem;
  mutant m = {problem, .pass = -1};
  read_name(kernel_for(problem), call->algorithm, &m);
  for (uint32_t t = 0; t < problem->tensor_count; t++) {
    const om_tensor *tensor = om_tensor_at(problem, t);
    int64_t count = om_element_count(tensor);
    m.data[t] = calloc(count + 1, sizeof(real));
    for (int64_t i = 0; tensor->access & OM_READ && i < count; i++)
      m.data[t][i] = (real)om_load(tensor->dtype, call->data[t], i);
  }
  kernel_for(problem)->run(&m);
  for (uint32_t t = 0; t < problem->tensor_count; t++) {
    const om_tensor *tensor = om_tensor_at(problem, t);
    for (int64_t i = 0, count = om_element_count(tensor); tensor->access & OM_WRITE && i < count;
         i++)
      om_store(tensor->dtype, call->data[t], i, m.data[t][i]);
    free(m.data[t]);
  }
  return OM_OK;
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(1), .name = "mutants", .open = open_backend,
                                   .list = list, .run = run};
  return &plugin;
}
