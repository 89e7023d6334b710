#include "core/import/harvest.h"

/* Of each kind. With these, remarks take a bounded room, whatever the file holds. */
enum { MOST_REMARKS = 200, LONGEST_WHAT = 80, LONGEST_WHY = 300 };

static void free_remark(void *remark) {
  g_free(((om_remark *)remark)->text);
  g_free(remark);
}

om_harvest *om_harvest_new(const char *file) {
  om_harvest *harvest = g_new(om_harvest, 1);
  *harvest = (om_harvest){g_strdup(file), .suite = om_suite_new(),
                          .remarks = g_ptr_array_new_with_free_func(free_remark)};
  for (int kind = 0; kind < OM_REMARK_KINDS; kind++)
    harvest->remark_for[kind] = g_hash_table_new(g_str_hash, g_str_equal);
  return harvest;
}

void om_harvest_free(void *pointer) {
  om_harvest *harvest = pointer;
  for (int kind = 0; kind < OM_REMARK_KINDS; kind++)
    g_hash_table_unref(harvest->remark_for[kind]);
  g_ptr_array_unref(harvest->remarks);
  om_suite_clear(&harvest->suite);
  g_clear_error(&harvest->error);
  g_free(harvest->file);
  g_free(harvest);
}

void om_harvest_add(om_harvest *harvest, const om_entry *entry) {
  if (!harvest->error && !om_suite_merge(&harvest->suite, entry, &harvest->error))
    g_prefix_error(&harvest->error, "%s:%" G_GINT64_FORMAT ": ", harvest->file,
                   MAX(harvest->line, 1));
}

static void count(om_harvest *harvest, om_remark remark) {
  GHashTable *known = harvest->remark_for[remark.kind];
  if (g_hash_table_size(known) >= MOST_REMARKS && !g_hash_table_contains(known, remark.text))
    remark.text = "other ops: there are too many reasons to list";
  om_remark *twin = g_hash_table_lookup(known, remark.text);
  if (twin) {
    twin->count += remark.count;
    return;
  }
  remark.text = g_strdup(remark.text);
  twin = g_memdup2(&remark, sizeof remark);
  g_hash_table_insert(known, twin->text, twin);
  g_ptr_array_add(harvest->remarks, twin);
}

void om_harvest_remark(om_harvest *harvest, om_remark_kind kind, const char *what,
                       const char *why) {
  g_autofree char *text = g_strdup_printf("%.*s: %.*s", LONGEST_WHAT, what, LONGEST_WHY, why);
  count(harvest, (om_remark){kind, text, 1, harvest->line});
}

int64_t om_harvest_supplement(om_harvest *harvest, const om_harvest *more) {
  int64_t added = 0;
  for (guint i = 0; i < more->suite.entries->len; i++) {
    const om_entry *entry = more->suite.entries->pdata[i];
    if (!g_hash_table_contains(harvest->suite.by_text, entry->text)) {
      om_harvest_add(harvest, entry);
      added += entry->count;
    }
  }
  for (guint i = 0; i < more->remarks->len; i++) {
    const om_remark *remark = more->remarks->pdata[i];
    if (!g_hash_table_contains(harvest->remark_for[remark->kind], remark->text))
      count(harvest, *remark);
  }
  return added;
}
