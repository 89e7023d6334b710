#include "core/results/merged.h"

#include <inttypes.h>

#include "core/base/text.h"
#include "core/results/compatibility.h"

enum { MOST_SETUPS = 100 };

static void case_free(void *c) {
  g_ptr_array_unref(((om_stored_case *)c)->results);
  g_free(c);
}

static void setup_free(void *pointer) {
  om_setup *setup = pointer;
  json_decref(setup->backends);
  json_decref(setup->definitions);
  g_ptr_array_unref(setup->cases);
  g_hash_table_unref(setup->by_text);
  g_hash_table_unref(setup->places);
  g_free(setup->unlike);
  g_free(setup);
}

/* Some backend of these that has a device, and the same one as `like` unless that is NULL. */
static const json_t *on_device(json_t *backends, const json_t *like) {
  const char *label;
  json_t *backend;
  json_object_foreach (backends, label, backend)
    if (om_json_flag(backend, "device") && (!like || om_same_device(backend, like)))
      return backend;
  return NULL;
}

static char *backends_difference(json_t *known, json_t *backends) {
  const char *label;
  json_t *backend;
  json_object_foreach (backends, label, backend) {
    const json_t *twin = json_object_get(known, label);
    char *difference = twin ? om_library_difference(twin, backend) : NULL;
    difference = twin && !difference ? om_options_difference(twin, backend) : difference;
    if (difference)
      return difference;
  }
  const json_t *device = on_device(backends, NULL), *other = device ? on_device(known, NULL) : NULL;
  return other && !on_device(known, device)
             ? g_strdup_printf("the device is \"%s\" against \"%s\"",
                               om_json_words(other, "hardware"), om_json_words(device, "hardware"))
             : NULL;
}

static char *difference(const om_setup *setup, const om_stored_run *run) {
  char *machines = om_machine_difference(setup->machine, json_object_get(run->header, "machine"));
  if (machines)
    return machines;
  if (setup->cache && run->cache && !om_same(setup->cache, run->cache))
    return g_strdup_printf("the caches are %s against %s", setup->cache, run->cache);
  char *ops = om_definitions_difference(setup->definitions, run->definitions);
  return ops ? ops : backends_difference(setup->backends, run->backends);
}

static om_setup *setup_for(om_merged *merged, const om_stored_run *run, const char *path) {
  g_autofree char *first = NULL;
  for (guint i = 0; i < merged->setups->len; i++) {
    g_autofree char *unlike = difference(merged->setups->pdata[i], run);
    if (!unlike)
      return merged->setups->pdata[i];
    first = first ? first : g_steal_pointer(&unlike);
  }
  om_setup setup = {path,
                    json_object_get(run->header, "machine"),
                    NULL,
                    json_object(),
                    g_ptr_array_new_with_free_func(case_free),
                    g_hash_table_new(g_str_hash, g_str_equal),
                    g_steal_pointer(&first),
                    json_object(),
                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
  g_ptr_array_add(merged->setups, g_memdup2(&setup, sizeof setup));
  return merged->setups->pdata[merged->setups->len - 1];
}

/* The more that a result shows, the higher. */
static int weight_of(const om_result *result) {
  return om_is_failure(result->outcome.verdict)
             ? 3
             : (result->outcome.verdict == OM_PASS) + (result->time.rounds != NULL);
}

static void merge_result(om_setup *setup, om_stored_case *c, om_result *result) {
  g_autofree char *key =
      g_strdup_printf("%p %zu %s%s", (void *)c, strlen(result->backend), result->backend,
                      result->algorithm ? result->algorithm : "");
  guint place = GPOINTER_TO_UINT(g_hash_table_lookup(setup->places, key));
  if (!place) {
    g_ptr_array_add(c->results, result);
    g_hash_table_insert(setup->places, g_steal_pointer(&key), GUINT_TO_POINTER(c->results->len));
    return;
  }
  const om_result *held = c->results->pdata[place - 1];
  if (!om_is_failure(held->outcome.verdict) && weight_of(result) >= weight_of(held))
    c->results->pdata[place - 1] = result;
}

static void merge_run(om_setup *setup, const om_stored_run *run, int number) {
  setup->cache = setup->cache ? setup->cache : run->cache;
  json_object_update_missing(setup->backends, run->backends);
  json_object_update_missing(setup->definitions, run->definitions);
  for (guint i = 0; i < run->cases->len; i++) {
    const om_stored_case *stored = &g_array_index(run->cases, om_stored_case, i);
    om_stored_case *c = g_hash_table_lookup(setup->by_text, stored->subject.text);
    if (!c) {
      c = g_memdup2(&(om_stored_case){stored->subject, g_ptr_array_new()}, sizeof *c);
      g_ptr_array_add(setup->cases, c);
      g_hash_table_insert(setup->by_text, (void *)c->subject.text, c);
    } else if (!c->subject.bytes || stored->subject.bytes) { /* only a timed run has its work */
      c->subject = stored->subject;
    }
    for (guint r = 0; r < stored->results->len; r++) {
      ((om_result *)stored->results->pdata[r])->time.run = number;
      merge_result(setup, c, stored->results->pdata[r]);
    }
  }
}

/* `shards` holds those that were seen, by the number that there are. */
static void note_shard(json_t *shards, const json_t *header) {
  const char *shard = om_json_words(header, "shard"), *of = strchr(shard, '/');
  if (of && !json_object_get(shards, of + 1))
    json_object_set_new(shards, of + 1, json_object());
  if (of)
    json_object_set_new(json_object_get(shards, of + 1), shard, json_true());
}

static void note_missing_shards(om_merged *merged, json_t *shards) {
  const char *of;
  json_t *seen;
  json_object_foreach (shards, of, seen) {
    int64_t missing = g_ascii_strtoll(of, NULL, 10) - (int64_t)json_object_size(seen);
    merged->incomplete |= missing > 0 && json_object_size(seen) > 1;
    for (int i = 1; missing > 0; i++) {
      g_autofree char *shard = g_strdup_printf("%d/%s", i, of);
      if (json_object_get(seen, shard))
        continue;
      g_ptr_array_add(merged->gaps,
                      missing == 1 ? g_strdup_printf("shard %s is missing", shard)
                                   : g_strdup_printf("shard %s and %" PRId64 " more are missing",
                                                     shard, missing - 1));
      break;
    }
  }
}

om_merged *om_merged_read(char **paths, GError **error) {
  g_autoptr(om_merged) merged = g_new(om_merged, 1);
  *merged = (om_merged){g_ptr_array_new_with_free_func(setup_free),
                        g_ptr_array_new_with_free_func(g_free),
                        .files = g_ptr_array_new_with_free_func((GDestroyNotify)om_stored_free)};
  g_autoptr(json_t) shards = json_object();
  static int runs; /* numbered across pools, whose times may be compared too */
  for (char **path = paths; *path; path++) {
    om_stored *stored = om_stored_read(*path, error);
    if (!stored)
      return NULL;
    g_ptr_array_add(merged->files, stored);
    if (!stored->runs->len) {
      om_set_error(error, "%s: it holds no results; `bench -o` writes them", *path);
      return NULL;
    }
    for (guint i = 0; i < stored->runs->len; i++) {
      const om_stored_run *run = &g_array_index(stored->runs, om_stored_run, i);
      merge_run(setup_for(merged, run, *path), run, ++runs);
      note_shard(shards, run->header);
      merged->incomplete |= !run->ended;
      if (!run->ended)
        g_ptr_array_add(merged->gaps,
                        g_strdup_printf("%s:%" PRId64 ": the run that starts here was cut off",
                                        *path, run->line));
      if (merged->setups->len > MOST_SETUPS) {
        om_set_error(error, "%s:%" PRId64 ": the results are from more than %d kinds of machine",
                     *path, run->line, MOST_SETUPS);
        return NULL;
      }
    }
  }
  note_missing_shards(merged, shards);
  return g_steal_pointer(&merged);
}

void om_merged_free(om_merged *merged) {
  g_ptr_array_unref(merged->setups);
  g_ptr_array_unref(merged->gaps);
  g_ptr_array_unref(merged->files);
  g_free(merged);
}

const om_setup *om_merged_only_setup(const om_merged *merged, GError **error) {
  const om_setup *first = merged->setups->pdata[0];
  if (merged->setups->len == 1)
    return first;
  const om_setup *second = merged->setups->pdata[1];
  om_set_error(
      error,
      "the times in %s and %s cannot be ranked together: %s. Take each kind of run by itself",
      first->path, om_same(first->path, second->path) ? "a later run there" : second->path,
      second->unlike);
  return NULL;
}
