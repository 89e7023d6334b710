#include "core/case/problem.h"

#include "core/case/value.h"
#include "core/definition/expansion.h"

om_problem *om_problem_new(const om_case *c, const om_tensor *tensors) {
  om_problem head = {.revision = 1,
                     .dtype = c->dtype,
                     .key_size = sizeof(om_key),
                     .tensor_count = c->tensor_count,
                     .tensor_size = sizeof(om_tensor),
                     .constant = c->constant};
  g_strlcpy(head.op, c->op->name, sizeof head.op);
  GByteArray *block = g_byte_array_new();
  om_problem_append(block, &head, sizeof head);

  om_key keys[2 * OM_MAX_KEYS] = {0};
  for (int i = 0; c->op->keys[i]; i++) {
    const om_key_rule *rule = c->op->keys[i];
    const om_value *value = &c->values[i];
    if (rule->since > head.revision && !om_value_is_default(rule, c, value))
      head.revision = rule->since;
    if (rule->kind == OM_SHAPE_KEY)
      continue;
    om_key *key = &keys[head.key_count++];
    const char *word = rule->choices ? om_case_word(c, rule->name) : NULL;
    if (rule->kind == OM_REAL_KEY)
      *key =
          (om_key){"", OM_KEY_REAL, 1, om_problem_append(block, &value->real, sizeof value->real)};
    else if (word)
      *key = (om_key){"", OM_KEY_WORD, 1, om_problem_append(block, word, strlen(word) + 1)};
    else
      *key = (om_key){
          "", OM_KEY_INTEGERS, value->count,
          om_problem_append(block, value->integers, value->count * sizeof *value->integers),
          rule->kind == OM_LIST_KEY || rule->kind == OM_AXES_KEY};
    key->is_default = om_value_is_default(rule, c, value);
    g_strlcpy(key->name, rule->name, sizeof key->name);
    if (rule->may_be_whole && value->real == rint(value->real) && fabs(value->real) <= INT32_MAX) {
      om_key *twin = &keys[head.key_count++];
      *twin = *key;
      twin->type = OM_KEY_INTEGERS;
      twin->value_at = om_problem_append(block, &(int64_t){(int64_t)value->real}, sizeof(int64_t));
    }
  }
  for (int i = 0; i < c->tensor_count; i++)
    if (om_is_small(tensors[i].dtype))
      head.revision = MAX(head.revision, OM_SMALL_TYPES_REVISION);
  head.revision = MAX(head.revision, c->op->since ? c->op->since(c) : 1);
  head.keys_at = om_problem_append(block, keys, head.key_count * sizeof *keys);
  head.tensors_at = om_problem_append(block, tensors, c->tensor_count * sizeof *tensors);
  head.graph_at = c->expansion ? om_expansion_append(c->expansion, tensors, block) : 0;
  head.size = block->len;
  memcpy(block->data, &head, sizeof head);
  return (om_problem *)g_byte_array_free(block, FALSE);
}
