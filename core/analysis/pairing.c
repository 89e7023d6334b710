#include "core/analysis/pairing.h"

/* A layer has a few cases of one op. This bounds the work if a whole suite shares a name. */
enum { MOST_NAMESAKES = 16 };

static char *layer_of(const om_stored_case *c) {
  return g_strdup_printf("%.*s %s", (int)strcspn(c->subject.text, " "), c->subject.text,
                         c->subject.name);
}

static int words_in_common(char **words, const om_stored_case *c) {
  g_auto(GStrv) others = g_strsplit(c->subject.text, " ", -1);
  int count = 0;
  for (; *words; words++)
    count += g_strv_contains((const char *const *)others, *words);
  return count;
}

static om_stored_case *take_likest(GQueue *namesakes, const om_stored_case *c) {
  g_auto(GStrv) words = g_strsplit(c->subject.text, " ", -1);
  GList *likest = NULL, *each = namesakes->head;
  for (int i = 0, most = -1; each && i < MOST_NAMESAKES; i++, each = each->next) {
    int common = words_in_common(words, each->data);
    if (common > most)
      likest = each, most = common;
  }
  om_stored_case *found = likest ? likest->data : NULL;
  if (likest)
    g_queue_delete_link(namesakes, likest);
  return found;
}

GPtrArray *om_pair_cases(GPtrArray *old, GPtrArray *new) {
  g_autoptr(GHashTable) unpaired = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < new->len; i++)
    g_hash_table_insert(unpaired, (void *)((om_stored_case *)new->pdata[i])->subject.text,
                        new->pdata[i]);
  GPtrArray *pairs = g_ptr_array_new();
  for (guint i = 0; i < old->len; i++) {
    void *twin = NULL;
    g_hash_table_steal_extended(unpaired, ((om_stored_case *)old->pdata[i])->subject.text, NULL,
                                &twin);
    g_ptr_array_add(pairs, twin);
  }

  g_autoptr(GHashTable) layers =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_queue_free);
  for (guint i = 0; i < new->len; i++) {
    om_stored_case *c = new->pdata[i];
    if (!c->subject.name || !g_hash_table_contains(unpaired, c->subject.text))
      continue;
    g_autofree char *layer = layer_of(c);
    GQueue *namesakes = g_hash_table_lookup(layers, layer);
    if (!namesakes)
      g_hash_table_insert(layers, g_steal_pointer(&layer), namesakes = g_queue_new());
    g_queue_push_tail(namesakes, c);
  }
  for (guint i = 0; i < old->len; i++) {
    const om_stored_case *c = old->pdata[i];
    g_autofree char *layer = !pairs->pdata[i] && c->subject.name ? layer_of(c) : NULL;
    GQueue *namesakes = layer ? g_hash_table_lookup(layers, layer) : NULL;
    if (namesakes)
      pairs->pdata[i] = take_likest(namesakes, c);
  }
  return pairs;
}
