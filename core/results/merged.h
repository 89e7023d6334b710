/* The results of many files, sorted by where they were measured and merged case by case. */
#pragma once

#include "core/results/reader.h"

/* Runs on like machines with like backends, whose times can be ranked together.
 *
 * An algorithm that was run on a case more than once has one result: its first failure, or else its
 * last time. */
typedef struct om_setup {
  const char *path; /* of its first run */
  json_t *machine;
  const char *cache;   /* "hot" or "cold", or NULL if nothing was timed */
  json_t *backends;    /* each one's description, by its label */
  GPtrArray *cases;    /* of om_stored_case */
  GHashTable *by_text; /* the same */
  char *unlike;        /* what sets it apart from the first; NULL in that one */
  json_t *definitions; /* of the cases' ops, by their names */
  GHashTable *places;  /* of each result within its case */
} om_setup;

typedef struct om_merged {
  GPtrArray *setups; /* at least one */
  GPtrArray *gaps;   /* a sentence for each run that was cut off, and for missing shards */
  bool incomplete;   /* that, unless there is just one shard, which may well be looked at alone */
  GPtrArray *files;
} om_merged;

/* The paths end with NULL, and must outlive the result. */
om_merged *om_merged_read(char **paths, GError **error);
void om_merged_free(om_merged *merged);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_merged, om_merged_free)

/* Fails if there are several. */
const om_setup *om_merged_only_setup(const om_merged *merged, GError **error);

static inline bool om_is_on_device(const om_setup *setup, const char *label) {
  return om_json_flag(json_object_get(setup->backends, label), "device");
}
