#include "core/ops/resemblance.h"

#include "core/base/text.h"
#include "core/ops/catalogue.h"

/* Without what differs from one library's spelling to the next: Conv2d_backward gives convbwd. A
 * forward pass is left unsaid. */
static char *essence_of(const char *name) {
  static const char *const rewrites[][2] = {
      {"[^a-z0-9]", ""}, {"[123]d(?!grad)", ""}, {"(forward|fwd)$", ""}, {"backward", "bwd"}};
  char *text = g_ascii_strdown(name, -1);
  for (size_t i = 0; i < G_N_ELEMENTS(rewrites); i++) {
    g_autoptr(GRegex) regex = g_regex_new(rewrites[i][0], G_REGEX_RAW, 0, NULL);
    g_autofree char *before = text;
    text = g_regex_replace_literal(regex, before, -1, 0, rewrites[i][1], 0, NULL);
  }
  return text;
}

/* The essences of all known names, and what each stands for. */
typedef struct {
  GPtrArray *essences, *meanings;
} vocabulary;

static void learn(vocabulary *v, const char *name, const char *meaning) {
  g_ptr_array_add(v->essences, essence_of(name));
  g_ptr_array_add(v->meanings, g_strdup(meaning));
}

static void learn_op(vocabulary *v, const om_op *op) {
  learn(v, op->name, op->name);
  g_auto(GStrv) others = g_strsplit(op->also_called ? op->also_called : "", " ", -1);
  for (char **other = others; *other; other++)
    learn(v, *other, op->name);
  int key = om_op_key_index(op, "fn");
  const char *pass = strchr(op->name, '.');
  for (const char *const *fn = key < 0 ? NULL : op->keys[key]->choices; fn && *fn; fn++) {
    g_autofree char *name = g_strconcat(*fn, pass, NULL),
                    *meaning = g_strdup_printf("%s fn=%s", op->name, *fn);
    learn(v, name, meaning);
  }
}

char *om_op_meant_by(const char *typed) {
  g_autoptr(GPtrArray) essences = g_ptr_array_new_null_terminated(0, g_free, TRUE),
                       meanings = g_ptr_array_new_with_free_func(g_free);
  for (const om_op *const *op = om_ops; *op; op++)
    learn_op(&(vocabulary){essences, meanings}, *op);
  g_autofree char *essence = essence_of(typed);
  /* Names that are two letters apart are often different ops, as silu and swiglu are. */
  size_t slips = strlen(essence) < 6 ? 0 : 1;
  const char *nearest = om_nearest_within(essence, (const char *const *)essences->pdata, slips);
  guint place;
  return nearest && g_ptr_array_find(essences, nearest, &place) ? g_strdup(meanings->pdata[place])
                                                                : NULL;
}
