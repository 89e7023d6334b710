/* Reading and writing the value of one key. */
#pragma once

#include "core/ops/op.h"

/* `c` holds the keys before this one. The caller clears `value`, on failure too. */
bool om_value_parse(const om_key_rule *rule, const om_case *c, const char *text, om_value *value,
                    GError **error);

/* Finds a word, in any letter case, among choices that end with NULL. */
bool om_choice_parse(const char *text, const char *const *choices, int *choice, GError **error);

/* The value that a key has when it is not given. The rule must have a fallback. */
om_value om_value_default(const om_key_rule *rule, const om_case *c);
bool om_value_is_default(const om_key_rule *rule, const om_case *c, const om_value *value);

void om_value_append(GString *out, const om_key_rule *rule, const om_value *value);
void om_value_clear(om_value *value);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_value, om_value_clear)

/* Whether all of its integers are equal. */
bool om_value_is_uniform(const om_value *value);
