#include "core/case/shard.h"

typedef struct {
  double weight;
  guint place;
} weighed;

static int heaviest_first(const void *left, const void *right) {
  const weighed *a = left, *b = right;
  return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1)
                                : (a->place > b->place) - (a->place < b->place);
}

double om_case_weight(const om_case *c) {
  return c->work.flops + 100 * om_case_traffic(c) + 1e8;
}

void om_keep_shard(GPtrArray *entries, int64_t index, int64_t count) {
  if (count == 1)
    return;
  g_autofree weighed *order = g_new(weighed, entries->len + 1);
  for (guint i = 0; i < entries->len; i++) {
    g_autoptr(om_case) c = om_entry_case(entries->pdata[i]);
    order[i] = (weighed){c ? om_case_weight(c) : 0, i};
  }
  qsort(order, entries->len, sizeof *order, heaviest_first);
  /* They are dealt to and fro, so that no shard always has the heavier of a round. */
  for (guint i = 0; i < entries->len; i++)
    if ((i / count % 2 ? count - i % count : i % count + 1) != index)
      g_clear_pointer(&entries->pdata[order[i].place], om_entry_free);
  guint kept = 0;
  for (guint i = 0; i < entries->len; i++)
    if (entries->pdata[i]) {
      void *entry = g_steal_pointer(&entries->pdata[i]);
      entries->pdata[kept++] = entry;
    }
  while (entries->len > kept)
    g_ptr_array_steal_index(entries, entries->len - 1);
}
