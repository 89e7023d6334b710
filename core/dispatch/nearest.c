#include "core/dispatch/nearest.h"

#include <math.h>

/* Distances are in doublings of one size. A type or layout mostly has kernels of its own, and a
 * small key, such as a stride or a window, decides more than a large size does. */
enum { OTHER_STORAGE = 16, OTHER_WORD = 8, OTHER_REAL = 1 };
#define SMALL_SIZES_WEIGH 4.0

static double between(int64_t a, int64_t b) {
  double low = fmax((double)MIN(llabs(a), llabs(b)), 0.5),
         high = fmax((double)MAX(llabs(a), llabs(b)), 0.5);
  return log2(high / low) * (1 + SMALL_SIZES_WEIGH / fmax(low, 1));
}

static double between_values(const om_key_rule *rule, const om_value *a, const om_value *b) {
  if (rule->kind == OM_REAL_KEY)
    return a->real == b->real ? 0 : a->real == 0 || b->real == 0 ? OTHER_WORD : OTHER_REAL;
  bool sizes =
      rule->kind == OM_SHAPE_KEY || rule->kind == OM_INTEGER_KEY || rule->kind == OM_LIST_KEY;
  double distance = a->count == b->count ? 0 : OTHER_WORD;
  int shared = MIN(MIN(a->count, b->count), OM_MAX_RANK);
  for (int i = 0; i < shared; i++)
    distance += sizes                              ? between(a->integers[i], b->integers[i])
                : a->integers[i] == b->integers[i] ? 0
                                                   : OTHER_WORD;
  return distance;
}

static bool stored_alike(const om_tensor *a, const om_tensor *b) {
  bool nchw = om_is_dense(a, OM_NCHW), nhwc = om_is_dense(a, OM_NHWC);
  return a->dtype == b->dtype &&
         ((nchw && om_is_dense(b, OM_NCHW)) || (nhwc && om_is_dense(b, OM_NHWC)) ||
          !(nchw || nhwc || om_is_dense(b, OM_NCHW) || om_is_dense(b, OM_NHWC)));
}

static double distance_between(const om_case *a, const om_case *b) {
  double distance = a->constant == b->constant ? 0 : OTHER_WORD;
  for (int i = 0; a->op->keys[i]; i++)
    distance += between_values(a->op->keys[i], &a->values[i], &b->values[i]);
  for (int i = 0; i < a->tensor_count; i++) {
    int twin = om_case_tensor(b, a->tensors[i].name);
    distance += twin < 0 || stored_alike(&a->tensors[i], &b->tensors[twin]) ? 0 : OTHER_STORAGE;
  }
  return distance;
}

typedef struct {
  double distance;
  om_table_entry *entry;
} neighbour;

static int nearest_first(const void *left, const void *right) {
  const neighbour *a = left, *b = right;
  return (a->distance > b->distance) - (a->distance < b->distance);
}

GPtrArray *om_nearest_entries(om_dispatch_table *table, const om_case *c) {
  g_autofree char *op = g_strconcat(c->op->name, " ", NULL);
  g_autoptr(GArray) neighbours = g_array_new(FALSE, FALSE, sizeof(neighbour));
  for (guint i = 0; i < table->entries->len; i++) {
    om_table_entry *entry = table->entries->pdata[i];
    if (!entry->backend || !g_str_has_prefix(entry->text, op))
      continue;
    entry->c = entry->c ? entry->c : om_case_of(c->op, entry->text);
    if (entry->c)
      g_array_append_vals(neighbours, &(neighbour){distance_between(c, entry->c), entry}, 1);
  }
  g_array_sort(neighbours, nearest_first);
  GPtrArray *entries = g_ptr_array_new();
  for (guint i = 0; i < neighbours->len; i++)
    g_ptr_array_add(entries, g_array_index(neighbours, neighbour, i).entry);
  return entries;
}
