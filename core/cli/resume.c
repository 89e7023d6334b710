#include "core/cli/resume.h"

#include <inttypes.h>

struct om_resumed {
  om_stored *stored;
  GHashTable *results; /* by each case's text, or in a replay by its file */
  GPtrArray *unfinished;
};

om_resumed *om_resumed_new(om_options *options, GError **error) {
  g_autoptr(om_resumed) resumed = g_new0(om_resumed, 1);
  resumed->results = g_hash_table_new(g_str_hash, g_str_equal);
  if (!options->resume || !g_file_test(options->output, G_FILE_TEST_IS_REGULAR))
    return g_steal_pointer(&resumed);
  resumed->stored = om_stored_read(options->output, error);
  if (!om_resumed_file(resumed))
    return resumed->stored ? g_steal_pointer(&resumed) : NULL;

  const om_stored_run *run =
      &g_array_index(resumed->stored->runs, om_stored_run, resumed->stored->runs->len - 1);
  if (options->seed_text && options->seed != run->seed) {
    om_set_error(error, "%s: its run has seed %" PRId64 "; leave --seed out to continue it",
                 options->output, run->seed);
    return NULL;
  }
  options->seed = run->seed;
  for (guint i = 0; i < run->cases->len; i++) {
    const om_stored_case *c = &g_array_index(run->cases, om_stored_case, i);
    g_hash_table_insert(resumed->results,
                        (void *)(c->subject.file ? c->subject.file : c->subject.text), c->results);
    resumed->unfinished = run->ended ? NULL : c->results;
  }
  return g_steal_pointer(&resumed);
}

void om_resumed_free(om_resumed *resumed) {
  g_hash_table_unref(resumed->results);
  g_clear_pointer(&resumed->stored, om_stored_free);
  g_free(resumed);
}

const om_stored *om_resumed_file(const om_resumed *resumed) {
  return resumed->stored && resumed->stored->runs->len ? resumed->stored : NULL;
}

GPtrArray *om_resumed_results(const om_resumed *resumed, const om_entry *entry, bool recorded) {
  return g_hash_table_lookup(resumed->results, recorded ? entry->place : entry->text);
}

bool om_resumed_is_done(const om_resumed *resumed, const om_entry *entry, bool recorded) {
  GPtrArray *results = om_resumed_results(resumed, entry, recorded);
  return results && results != resumed->unfinished;
}
