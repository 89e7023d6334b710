#include "core/import/imported.h"

/* Of each kind. With these, remarks take a bounded room, whatever the file holds. */
enum { MOST_REMARKS = 200, LONGEST_WHAT = 80, LONGEST_WHY = 300 };

static void free_remark(void *remark) {
  g_free(((om_remark *)remark)->text);
  g_free(remark);
}

om_imported *om_imported_new(const char *file) {
  om_imported *imported = g_new(om_imported, 1);
  *imported = (om_imported){g_strdup(file), .suite = om_suite_new(),
                            .remarks = g_ptr_array_new_with_free_func(free_remark)};
  for (int kind = 0; kind < OM_REMARK_KINDS; kind++)
    imported->remark_for[kind] = g_hash_table_new(g_str_hash, g_str_equal);
  return imported;
}

void om_imported_free(void *pointer) {
  om_imported *imported = pointer;
  for (int kind = 0; kind < OM_REMARK_KINDS; kind++)
    g_hash_table_unref(imported->remark_for[kind]);
  g_ptr_array_unref(imported->remarks);
  om_suite_clear(&imported->suite);
  g_clear_error(&imported->error);
  g_free(imported->file);
  g_free(imported);
}

void om_imported_add(om_imported *imported, const om_entry *entry) {
  if (!imported->error && !om_suite_merge(&imported->suite, entry, &imported->error))
    g_prefix_error(&imported->error, "%s:%" G_GINT64_FORMAT ": ", imported->file,
                   MAX(imported->line, 1));
}

static void count(om_imported *imported, om_remark remark) {
  GHashTable *known = imported->remark_for[remark.kind];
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
  g_ptr_array_add(imported->remarks, twin);
}

void om_imported_remark(om_imported *imported, om_remark_kind kind, const char *what,
                        const char *why) {
  g_autofree char *text = g_strdup_printf("%.*s: %.*s", LONGEST_WHAT, what, LONGEST_WHY, why);
  count(imported, (om_remark){kind, text, 1, imported->line});
}

int64_t om_imported_supplement(om_imported *imported, const om_imported *more) {
  int64_t added = 0;
  for (guint i = 0; i < more->suite.entries->len; i++) {
    const om_entry *entry = more->suite.entries->pdata[i];
    if (!g_hash_table_contains(imported->suite.by_text, entry->text)) {
      om_imported_add(imported, entry);
      added += entry->count;
    }
  }
  for (guint i = 0; i < more->remarks->len; i++) {
    const om_remark *remark = more->remarks->pdata[i];
    if (!g_hash_table_contains(imported->remark_for[remark->kind], remark->text))
      count(imported, *remark);
  }
  return added;
}
