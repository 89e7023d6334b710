/* A case's line as numbers that can be changed, for inventing cases and for shrinking them. Whether
 * a changed draft is still a case shows only when it is resolved. */
#pragma once

#include "core/case/case.h"

enum { OM_MOST_SETTINGS = OM_MAX_KEYS + 4 * OM_MAX_TENSORS, OM_MOST_NUMBERS = 8 };

typedef struct om_draft_setting {
  const char *key, *word;  /* interned; the word is NULL if the value is the numbers */
  const om_key_rule *rule; /* NULL for a key of every op */
  int count;
  int64_t numbers[OM_MOST_NUMBERS];
} om_draft_setting;

/* Owns nothing, so assignment copies it. */
typedef struct om_draft {
  const om_op *op;
  int count;
  om_draft_setting settings[OM_MOST_SETTINGS];
} om_draft;

om_draft om_draft_of(const om_case *c);

/* NULL if it is no case. */
om_case *om_draft_resolve(const om_draft *draft);

/* The key's setting, which is added with no value if the draft lacks it. */
om_draft_setting *om_draft_setting_for(om_draft *draft, const char *key);
void om_draft_set_word(om_draft *draft, const char *key, const char *word);
void om_draft_remove(om_draft *draft, int setting);

static inline bool om_is_shape(const om_draft_setting *setting) {
  return setting->rule && setting->rule->kind == OM_SHAPE_KEY;
}

/* In every shape, takes out or repeats the axis that is this many from its end. */
void om_draft_drop_axis(om_draft *draft, int from_end);
void om_draft_repeat_axis(om_draft *draft, int from_end);

/* How much a case takes to check: the elements that its tensors span, and its flops. */
double om_case_size(const om_case *c);
