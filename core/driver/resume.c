#include "core/driver/resume.h"

#include <inttypes.h>

#include "core/base/digest.h"
#include "core/base/text.h"

bool om_resumed_read(om_resumed *resumed, om_driver_options *options, GError **error) {
  if (!options->resume || !g_file_test(options->output, G_FILE_TEST_IS_REGULAR))
    return true;
  resumed->file = om_stored_read(options->output, error);
  if (!resumed->file || !resumed->file->runs->len)
    return resumed->file != NULL;
  resumed->run = &g_array_index(resumed->file->runs, om_stored_run, resumed->file->runs->len - 1);
  if (options->seed_given && (int64_t)options->run.seed != resumed->run->seed)
    return om_fail(error, "%s: its run has seed %" PRId64 "; leave --seed out to continue it",
                   options->output, resumed->run->seed);
  options->run.seed = resumed->run->seed;
  return true;
}

void om_resumed_clear(om_resumed *resumed) {
  g_clear_pointer(&resumed->file, om_stored_free);
}

static const om_stored_case *case_at(const om_resumed *resumed, guint place) {
  GArray *cases = resumed->run ? resumed->run->cases : NULL;
  return cases && place < cases->len ? &g_array_index(cases, om_stored_case, place) : NULL;
}

/* How the entry differs from the stored case in its place, as the end of a sentence, or NULL. */
static const char *difference(const om_subject *stored, const om_entry *entry, bool recorded) {
  if (!entry || !om_same(entry->text, stored->text) ||
      (recorded && !om_same(entry->place, stored->file)))
    return "";
  if (!om_same(om_op_text(entry->op), stored->definition))
    return ", whose op had another definition";
  if (entry->count != stored->count)
    return ", and had another count";
  if (!om_same(entry->name, stored->name))
    return ", and had another name";
  g_autofree char *digest = stored->file_digest ? om_file_digest(entry->place) : NULL;
  return om_same(digest, stored->file_digest) ? NULL : ", which has changed since";
}

bool om_resumed_check_cases(const om_resumed *resumed, const char *path, GPtrArray *entries,
                            bool recorded, GError **error) {
  for (guint i = 0; case_at(resumed, i); i++) {
    const om_subject *stored = &case_at(resumed, i)->subject;
    const char *how = difference(stored, i < entries->len ? entries->pdata[i] : NULL, recorded);
    if (how)
      return om_fail(error,
                     "%s: its run had other inputs, so this one cannot continue it: its case %u is "
                     "\"%s\"%s%s%s",
                     path, i + 1, stored->text, stored->file ? ", from " : "",
                     stored->file ? stored->file : "", how);
  }
  return true;
}

GPtrArray *om_resumed_results(const om_resumed *resumed, guint place) {
  return case_at(resumed, place) ? case_at(resumed, place)->results : NULL;
}

bool om_resumed_is_done(const om_resumed *resumed, guint place) {
  return case_at(resumed, place) && (resumed->run->ended || case_at(resumed, place + 1));
}
