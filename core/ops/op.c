#include "core/ops/op.h"

#include "core/base/text.h"

const om_key_rule om_x_key = {"x", OM_SHAPE_KEY, NULL, "any shape"};
const om_key_rule om_inplace_key = {"inplace", OM_SWITCH_KEY, "0",
                                    "the output is the first input's memory"};
const om_key_rule om_beta_key = {"beta", OM_REAL_KEY, "0",
                                 "adds beta times the main output's old content"};
const om_key_rule om_bias_key = {"bias", OM_SWITCH_KEY, "0", "whether there is a bias"};

int om_op_key_index(const om_op *op, const char *name) {
  for (int i = 0; op->keys[i]; i++)
    if (om_same(op->keys[i]->name, name))
      return i;
  return -1;
}

const om_value *om_case_value(const om_case *c, const char *key) {
  int index = om_op_key_index(c->op, key);
  g_assert(index >= 0);
  return &c->values[index];
}

om_shape om_case_shape(const om_case *c, const char *key) {
  const om_value *value = om_case_value(c, key);
  om_shape shape = {value->count};
  memcpy(shape.dims, value->integers, value->count * sizeof *shape.dims);
  return shape;
}

const int64_t *om_case_list(const om_case *c, const char *key) {
  return om_case_value(c, key)->integers;
}

int64_t om_case_integer(const om_case *c, const char *key) {
  return om_case_list(c, key)[0];
}

double om_case_number(const om_case *c, const char *key, double absent) {
  int index = om_op_key_index(c->op, key);
  if (index < 0)
    return absent;
  const om_value *value = &c->values[index];
  return value->integers ? (double)value->integers[0] : value->real;
}

int om_case_tensor(const om_case *c, const char *name) {
  for (int i = 0; i < c->tensor_count; i++)
    if (om_same(c->tensors[i].name, name))
      return i;
  return -1;
}

int om_case_role(const om_case *c, om_role role) {
  for (int i = 0; i < c->tensor_count; i++)
    if (c->rules[i]->role == role)
      return i;
  return -1;
}

int om_case_first_output(const om_case *c) {
  int index = 0;
  while (!(c->tensors[index].access & OM_WRITE))
    index++;
  return index;
}

bool om_case_broadcasts(const om_case *c) {
  for (int i = 0; i < c->tensor_count; i++)
    if (om_tensor_overlaps(&c->tensors[i]))
      return true;
  return false;
}

int64_t om_shape_count(om_shape shape, int first) {
  int64_t count = 1;
  for (int axis = first; axis < shape.rank; axis++)
    count *= shape.dims[axis];
  return count;
}

const char *om_case_word(const om_case *c, const char *key) {
  return c->op->keys[om_op_key_index(c->op, key)]->choices[om_case_integer(c, key)];
}

om_work om_work_per_element(const om_case *c, double flops) {
  int64_t most = 0;
  for (int i = 0; i < c->tensor_count; i++)
    most = MAX(most, om_element_count(&c->tensors[i]));
  return (om_work){flops * (double)most};
}

int om_case_grid(const om_case *c, int factor, om_role role) {
  for (int i = 0; i < c->tensor_count; i++)
    if (c->rules[i]->role == role && om_same(c->rules[i]->of, c->tensors[factor].name))
      return i;
  return -1;
}

om_value om_no_shape(const om_case *c) {
  (void)c;
  return (om_value){1, g_new0(int64_t, 1)};
}
