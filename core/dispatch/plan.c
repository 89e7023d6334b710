/* Planning a case by the table, and running it. */
#include <stdatomic.h>

#include "core/case/problem.h"
#include "core/dispatch/nearest.h"
#include "core/worker/loading.h"

enum { ALIGNMENT = 256 };

/* A plugin's plan serves one thread at a time, so a plan here has as many as have been needed at
 * once. The list changes only under om_lock_to_change. */
typedef struct instance {
  atomic_bool taken;
  void *handle;
  struct instance *next;
} instance;

struct om_dispatch_plan {
  om_dispatch_choice choice;
  const om_loaded *backend;
  instance *instances;
  uint32_t tensor_count;
  uintptr_t offsets[OM_MAX_TENSORS]; /* in bytes */
  void *packed;                      /* NULL until om_dispatch_pack has filled it, */
  void *constants[OM_MAX_TENSORS];   /* from these */
};

/* What a backend offers for the problem. */
typedef struct {
  om_listing listing;     /* first, so that `add` finds the rest */
  GHashTable *algorithms; /* om_algorithm, by name; each owns its strings */
  om_message why;
} offers;

static void add_offer(om_listing *listing, const om_algorithm *algorithm) {
  om_algorithm copy = om_algorithm_adopt(algorithm);
  copy.name = g_strdup(copy.name);
  copy.declares = g_strdup(copy.declares ? copy.declares : "");
  g_hash_table_replace(((offers *)listing)->algorithms, (void *)copy.name,
                       g_memdup2(&copy, sizeof copy));
}

static void offer_free(void *algorithm) {
  g_free((char *)((om_algorithm *)algorithm)->declares);
  g_free(algorithm);
}

static void offers_free(void *pointer) {
  g_hash_table_unref(((offers *)pointer)->algorithms);
  g_free(pointer);
}

/* The entry's algorithm, if its backend offers it for this problem within the table's constraints.
 */
static const om_algorithm *offered(const om_dispatch_table *table, GHashTable *asked,
                                   const om_table_entry *entry, const om_problem *problem,
                                   om_message *why) {
  const om_loaded *loaded = entry->backend;
  offers *all = g_hash_table_lookup(asked, loaded);
  if (!all) {
    all = g_new(offers, 1);
    *all = (offers){{sizeof(om_listing), add_offer},
                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, offer_free)};
    g_hash_table_insert(asked, (void *)loaded, all);
    int own = om_enter(loaded);
    if (om_plugin_list(&loaded->plugin, loaded->backend.state, problem, &all->listing, &all->why) !=
        OM_OK)
      g_hash_table_remove_all(all->algorithms);
    om_leave(loaded, own);
  }
  const om_algorithm *algorithm = g_hash_table_lookup(all->algorithms, entry->algorithm);
  om_declarations declared;
  if (algorithm && om_declarations_parse(algorithm->declares, &declared, NULL) &&
      !(om_objections(&table->constraints, &declared, algorithm->workspace) &
        table->constraints.barred))
    return algorithm;
  om_say(why, OM_UNSUPPORTED, "%s no longer offers %s for this case%s%.3000s", entry->label,
         entry->algorithm,
         algorithm        ? " within the table's constraints"
         : *all->why.text ? ": "
                          : "",
         algorithm ? "" : all->why.text);
  return NULL;
}

static om_status add_instance(om_dispatch_plan *plan, om_message *why) {
  const om_loaded *loaded = plan->backend;
  void *handle = NULL;
  int own = om_enter(loaded);
  om_status status = loaded->plugin.prepare
                         ? loaded->plugin.prepare(loaded->backend.state, plan->choice.problem,
                                                  plan->choice.algorithm, &handle, why)
                         : OM_OK;
  om_leave(loaded, own);
  /* A line of the cache each, since threads write to them. */
  instance *added = status == OM_OK ? g_aligned_alloc(1, 64, 64) : NULL;
  if (added) {
    *added = (instance){false, handle, plan->instances};
    plan->instances = added;
  }
  return status;
}

static void plan_free(om_dispatch_plan *plan) {
  while (plan->instances) {
    instance *first = plan->instances;
    plan->instances = first->next;
    if (plan->backend->plugin.release)
      plan->backend->plugin.release(plan->backend->backend.state, first->handle);
    g_aligned_free(first);
  }
  g_free((void *)plan->choice.problem);
  g_free((void *)plan->choice.declares);
  g_free(plan);
}

static om_status take_first_that_accepts(const om_dispatch_table *table, GPtrArray *entries,
                                         om_dispatch_plan *plan, om_message *why) {
  g_autoptr(GHashTable) asked = g_hash_table_new_full(NULL, NULL, NULL, offers_free);
  om_status status = OM_UNSUPPORTED;
  for (guint i = 0; status == OM_UNSUPPORTED && i < entries->len; i++) {
    const om_table_entry *entry = entries->pdata[i];
    const om_algorithm *algorithm = offered(table, asked, entry, plan->choice.problem, why);
    if (!algorithm)
      continue;
    g_free((void *)plan->choice.declares);
    plan->choice = (om_dispatch_choice){sizeof plan->choice,
                                        plan->choice.problem,
                                        entry->label,
                                        entry->algorithm,
                                        g_strdup(algorithm->declares),
                                        entry->text,
                                        algorithm->workspace,
                                        algorithm->packed,
                                        algorithm->flags & OM_LAST_RESORT};
    plan->backend = entry->backend;
    status = add_instance(plan, why);
  }
  return status;
}

static om_status choose(om_dispatch_table *table, const om_case *c, bool guess,
                        om_dispatch_plan *plan, om_message *why) {
  om_table_entry *own = g_hash_table_lookup(table->by_text, c->text);
  if (own && !own->backend)
    return om_say(why, OM_UNSUPPORTED,
                  "\"%s\" was measured, and has no winner that can run in-process%s%s", c->text,
                  own->obstacle ? ": " : "", own->obstacle ? own->obstacle : "");
  if (!own && !guess)
    return om_say(why, OM_UNSUPPORTED, "\"%s\" is not in the table; bench it, or ask for a guess",
                  c->text);
  g_autoptr(GPtrArray) entries =
      own ? g_ptr_array_new_from_array((void **)&own, 1, NULL, NULL, NULL)
          : om_nearest_entries(table, c);
  om_status status = take_first_that_accepts(table, entries, plan, why);
  if (own)
    plan->choice.guessed_from = NULL;
  if (status == OM_UNSUPPORTED && !own)
    return om_say(why, status, "no winner in the table accepts \"%s\"", c->text);
  return status;
}

om_status om_dispatch_prepare(om_dispatch_table *table, const char *text, uint32_t flags,
                              om_dispatch_plan **plan, om_message *why) {
  *plan = NULL;
  om_message spare = {""};
  why = why ? why : &spare;
  if (flags & ~OM_GUESS)
    return om_say(why, OM_FAILED, "om_dispatch_prepare knows no flag but OM_GUESS");
  g_autoptr(GError) error = NULL;
  om_lock_to_change(); /* the definitions note what is used */
  g_autoptr(om_line) line = om_line_parse(table->definitions, text, &error);
  om_unlock();
  g_autoptr(om_case) c = line ? om_case_resolve(line, &error) : NULL;
  if (!c)
    return om_say(why, OM_FAILED, "%s", error->message);
  om_dispatch_plan *made = g_new(om_dispatch_plan, 1);
  *made = (om_dispatch_plan){.choice.problem = om_problem_new(c, c->tensors),
                             .tensor_count = c->tensor_count};
  for (int i = 0; i < c->tensor_count; i++)
    made->offsets[i] = om_bytes_of(c->tensors[i].dtype, c->tensors[i].offset);
  om_lock_to_change();
  om_status status = choose(table, c, flags & OM_GUESS, made, why);
  if (status == OM_OK)
    *plan = made;
  else
    plan_free(made);
  om_unlock();
  return status;
}

void om_dispatch_release(om_dispatch_plan *plan) {
  om_lock_to_change();
  g_clear_pointer(&plan, plan_free);
  om_unlock();
}

const om_dispatch_choice *om_dispatch_describe(const om_dispatch_plan *plan) {
  return &plan->choice;
}

/* What a kernel was never checked on, it may get wrong in silence. */
static om_status check_memory(const om_dispatch_plan *plan, uint32_t tensors, void *const *data,
                              void *workspace, om_message *why) {
  for (uint32_t i = 0; i < plan->tensor_count; i++) {
    if (!(tensors >> i & 1))
      continue;
    const om_tensor *tensor = om_tensor_at(plan->choice.problem, i);
    if (!data[i] && om_element_count(tensor))
      return om_say(why, OM_FAILED, "%s is NULL", tensor->name);
    if (data[i] && ((uintptr_t)data[i] - plan->offsets[i]) % ALIGNMENT)
      return om_say(why, OM_FAILED,
                    "%s lies %d bytes past a 256-byte boundary, and the case has it %d past; see "
                    "aligned_alloc, or %s.offset=",
                    tensor->name, (int)((uintptr_t)data[i] % ALIGNMENT),
                    (int)(plan->offsets[i] % ALIGNMENT), tensor->name);
    if (tensor->in_place_of && data[i] != data[tensor->in_place_of - 1])
      return om_say(why, OM_FAILED, "the case is in place, so %s must be its input's memory",
                    tensor->name);
  }
  if (plan->choice.workspace && (!workspace || (uintptr_t)workspace % ALIGNMENT))
    return om_say(why, OM_FAILED,
                  "it needs a workspace of %" G_GUINT64_FORMAT " bytes, on a 256-byte boundary",
                  plan->choice.workspace);
  return OM_OK;
}

static om_status check_packed(const om_dispatch_plan *plan, void *const *data, om_message *why) {
  if (!plan->packed)
    return om_say(why, OM_FAILED, "%s packs the case's constants, so call om_dispatch_pack first",
                  plan->choice.algorithm);
  for (uint32_t i = 0; i < plan->tensor_count; i++)
    if (plan->constants[i] && plan->constants[i] != data[i])
      return om_say(
          why, OM_FAILED,
          "%s is not the memory that was packed; pack again, or make a plan for each layer",
          om_tensor_at(plan->choice.problem, i)->name);
  return OM_OK;
}

static instance *take_instance(const om_dispatch_plan *plan) {
  instance *each = plan->instances;
  while (each && atomic_exchange_explicit(&each->taken, true, memory_order_acquire))
    each = each->next;
  return each;
}

/* Runs or packs on an instance that no other thread has. */
static om_status call_plugin(om_dispatch_plan *plan, om_call call, bool packs, om_message *why) {
  const om_loaded *loaded = plan->backend;
  om_status status = OM_OK;
  while (status == OM_OK) {
    om_lock_to_run();
    instance *mine = take_instance(plan);
    if (mine) {
      call.plan = mine->handle;
      int own = om_enter(loaded);
      status = packs ? om_plugin_pack(&loaded->plugin, &call, why) : loaded->plugin.run(&call, why);
      om_leave(loaded, own);
      atomic_store_explicit(&mine->taken, false, memory_order_release);
      om_unlock();
      return status;
    }
    om_unlock();
    om_lock_to_change();
    status = add_instance(plan, why);
    om_unlock();
  }
  return status;
}

static om_call call_for(const om_dispatch_plan *plan, void *const *data, void *packed,
                        void *workspace, void *stream) {
  return (om_call){sizeof(om_call),
                   plan->backend->backend.state,
                   plan->choice.problem,
                   plan->choice.algorithm,
                   NULL,
                   data,
                   workspace,
                   stream,
                   packed};
}

om_status om_dispatch_pack(om_dispatch_plan *plan, void *const *data, void *packed, void *workspace,
                           void *stream, om_message *why) {
  om_message spare;
  why = why ? why : &spare;
  if (!plan->choice.packed)
    return OM_OK;
  plan->packed = NULL;
  if (!packed || (uintptr_t)packed % ALIGNMENT)
    return om_say(why, OM_FAILED,
                  "it needs %" G_GUINT64_FORMAT " bytes to pack into, on a 256-byte boundary",
                  plan->choice.packed);
  uint32_t constant = plan->choice.problem->constant;
  om_status status = check_memory(plan, constant, data, workspace, why);
  if (status == OM_OK)
    status = call_plugin(plan, call_for(plan, data, packed, workspace, stream), true, why);
  for (uint32_t i = 0; i < plan->tensor_count; i++)
    plan->constants[i] = constant >> i & 1 ? data[i] : NULL;
  plan->packed = status == OM_OK ? packed : NULL;
  return status;
}

om_status om_dispatch_run(om_dispatch_plan *plan, void *const *data, void *workspace, void *stream,
                          om_message *why) {
  om_message spare;
  why = why ? why : &spare;
  om_status status = check_memory(plan, UINT32_MAX, data, workspace, why);
  if (status == OM_OK && plan->choice.packed)
    status = check_packed(plan, data, why);
  return status != OM_OK
             ? status
             : call_plugin(plan, call_for(plan, data, plan->packed, workspace, stream), false, why);
}
