#include "core/case/simpler.h"

#include "core/case/draft.h"

/* Compared in this order. Every step lowers it, so shrinking ends. */
typedef struct {
  double size, settings, numbers;
  char *text;
} weight;

static int by_weight(const void *a, const void *b) {
  const double *left = a, *right = b;
  for (int i = 0; i < 3; i++)
    if (left[i] != right[i])
      return left[i] < right[i] ? -1 : 1;
  return 0;
}

static weight weight_of(const om_case *c) {
  om_draft draft = om_draft_of(c);
  weight w = {om_case_size(c), draft.count};
  for (const om_draft_setting *s = draft.settings; s < draft.settings + draft.count; s++)
    for (int i = 0; i < MAX(s->count, 1); i++)
      w.numbers += 1 + (s->word ? (double)strlen(s->word) : fabs((double)s->numbers[i]));
  return w;
}

typedef struct {
  om_draft draft;
  weight before;
  GArray *found; /* of weight */
  int count;     /* of the draft's numbers, which these point to */
  int64_t *numbers[OM_MAX_KEYS * OM_MOST_NUMBERS];
} search;

static void offer(search *s, const om_draft *draft) {
  g_autoptr(om_case) c = om_draft_resolve(draft);
  weight w = c ? weight_of(c) : s->before;
  if (c && by_weight(&w, &s->before) < 0) {
    w.text = g_steal_pointer(&c->text);
    g_array_append_val(s->found, w);
  }
}

/* Lists of another length than a shrunk batch would not fit it, so those get a try without. */
static void offer_with_short_lists(search *s, int64_t old, int64_t new) {
  offer(s, &s->draft);
  om_draft cut = s->draft;
  bool changed = false;
  for (om_draft_setting *each = cut.settings; each < cut.settings + cut.count; each++)
    if (each->rule && each->rule->kind == OM_LIST_KEY && each->count == old && new > 0) {
      each->count = (int)new;
      changed = true;
    }
  if (changed)
    offer(s, &cut);
}

/* Sizes are often tied, as x's channels are to w's. So a number changes alone, with any other one
 * in proportion, and with all that equal it or are multiples of it. */
static void lower(search *s, int which, int64_t new) {
  int64_t old = *s->numbers[which];
  const om_draft original = s->draft;
  for (int partner = -3; partner < s->count && new < old; partner++) {
    bool tied = partner < 0;
    for (int i = 0; i < s->count; i++) {
      int64_t *number = s->numbers[i];
      bool follows = partner == -1   ? *number == old
                     : partner == -2 ? *number % old == 0
                                     : i == partner;
      if (i == which || (follows && (__int128)*number * new % old == 0)) {
        tied |= i != which;
        *number = (int64_t)((__int128)*number * new / old);
      }
    }
    if (tied)
      offer_with_short_lists(s, old, new);
    s->draft = original;
  }
}

static void simplify_settings(search *s) {
  for (int i = 0; i < s->draft.count; i++) {
    om_draft changed = s->draft;
    om_draft_setting *setting = &changed.settings[i];
    if (setting->rule && setting->rule->kind == OM_LIST_KEY) {
      *setting = (om_draft_setting){
          setting->key,
          NULL,
          setting->rule,
          1,
          {setting->word ? g_ascii_strtoll(setting->word, NULL, 10) : *setting->numbers}};
      offer(s, &changed);
    }
    om_draft_remove(&changed, i);
    offer(s, &changed);
  }
  for (int from_end = 0; from_end < OM_MAX_RANK; from_end++) {
    om_draft changed = s->draft;
    om_draft_drop_axis(&changed, from_end);
    offer(s, &changed);
  }
}

GStrv om_simpler_cases(const om_case *c) {
  g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(weight));
  search s = {om_draft_of(c), weight_of(c), found};
  simplify_settings(&s);
  for (om_draft_setting *each = s.draft.settings; each < s.draft.settings + s.draft.count; each++)
    for (int i = 0; i < each->count; i++)
      s.numbers[s.count++] = &each->numbers[i];
  for (int i = 0; i < s.count; i++) {
    int64_t old = *s.numbers[i],
            tries[] = {0, 1, 2, old / 8, old / 2, old * 3 / 4, old - 8, old - 2, old - 1};
    for (size_t t = 0; t < G_N_ELEMENTS(tries); t++)
      if (tries[t] >= 0)
        lower(&s, i, tries[t]);
  }

  g_array_sort(found, by_weight);
  g_autoptr(GStrvBuilder) texts = g_strv_builder_new();
  for (guint i = 0; i < found->len; i++)
    g_strv_builder_take(texts, g_array_index(found, weight, i).text);
  return g_strv_builder_end(texts);
}
