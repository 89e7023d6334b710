#include "core/case/draft.h"

#include "core/base/text.h"
#include "core/definition/expansion.h"

om_draft_setting *om_draft_setting_for(om_draft *draft, const char *key) {
  key = g_intern_string(key);
  for (int i = 0; i < draft->count; i++)
    if (draft->settings[i].key == key)
      return &draft->settings[i];
  int index = om_op_key_index(draft->op, key);
  draft->settings[draft->count] =
      (om_draft_setting){key, .rule = index < 0 ? NULL : draft->op->keys[index]};
  return &draft->settings[draft->count++];
}

void om_draft_set_word(om_draft *draft, const char *key, const char *word) {
  om_draft_setting *setting = om_draft_setting_for(draft, key);
  setting->word = g_intern_string(word);
  setting->count = 0;
}

void om_draft_remove(om_draft *draft, int setting) {
  draft->settings[setting] = draft->settings[--draft->count];
}

static bool is_numbers(const om_key_rule *rule) {
  return rule && rule->kind != OM_REAL_KEY && rule->kind != OM_CHOICE_KEY &&
         rule->kind != OM_SWITCH_KEY;
}

om_draft om_draft_of(const om_case *c) {
  om_draft draft = {c->op};
  g_autoptr(om_line) line = om_line_of(c->op, c->text);
  for (guint i = 0; i < line->settings->len; i++) {
    const om_setting *typed = &g_array_index(line->settings, om_setting, i);
    om_draft_setting *setting = om_draft_setting_for(&draft, typed->key);
    g_auto(GStrv) parts = g_strsplit_set(typed->value, "x,", OM_MOST_NUMBERS + 1);
    if (!is_numbers(setting->rule) || g_strv_length(parts) > OM_MOST_NUMBERS)
      setting->word = g_intern_string(typed->value);
    for (; !setting->word && parts[setting->count]; setting->count++)
      setting->numbers[setting->count] = g_ascii_strtoll(parts[setting->count], NULL, 10);
  }
  return draft;
}

om_case *om_draft_resolve(const om_draft *draft) {
  g_autoptr(om_line) line = om_line_new(draft->op);
  g_autoptr(GString) value = g_string_new(NULL);
  for (const om_draft_setting *s = draft->settings; s < draft->settings + draft->count; s++) {
    om_append_integers(g_string_truncate(value, 0), s->numbers, s->count,
                       om_is_shape(s) ? "x" : ",");
    om_line_set(line, s->key, s->word ? s->word : value->str);
  }
  g_autoptr(GError) ignored = NULL;
  return om_case_resolve(line, &ignored);
}

/* A list of several values has one for each spatial axis, so it keeps step with the shapes. */
static bool follows_axes(const om_draft_setting *s, int from_end) {
  return s->count > from_end && (om_is_shape(s) || (s->rule->kind == OM_LIST_KEY && s->count > 1));
}

void om_draft_drop_axis(om_draft *draft, int from_end) {
  for (om_draft_setting *s = draft->settings; s < draft->settings + draft->count; s++)
    if (follows_axes(s, from_end) && s->count > 1) {
      s->count--;
      memmove(s->numbers + s->count - from_end, s->numbers + s->count - from_end + 1,
              from_end * sizeof *s->numbers);
    }
}

void om_draft_repeat_axis(om_draft *draft, int from_end) {
  for (om_draft_setting *s = draft->settings; s < draft->settings + draft->count; s++)
    if (follows_axes(s, from_end) && s->count < OM_MOST_NUMBERS) {
      memmove(s->numbers + s->count - from_end, s->numbers + s->count - from_end - 1,
              (from_end + 1) * sizeof *s->numbers);
      s->count++;
    }
}

double om_case_size(const om_case *c) {
  double size =
      (c->expansion ? om_expansion_load(c->expansion, c->tensors).flops / 2 : c->work.flops) / 8;
  for (int i = 0; i < c->tensor_count; i++)
    size += fmax(om_tensor_span(&c->tensors[i]), (double)om_element_count(&c->tensors[i]));
  return size;
}
