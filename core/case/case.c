#include "core/case/case.h"

#include "core/base/text.h"
#include "core/case/axes.h"
#include "core/case/storage.h"
#include "core/case/value.h"
#include "core/definition/expansion.h"

GStrv om_op_all_keys(const om_op *op) {
  g_autoptr(GStrvBuilder) keys = g_strv_builder_new();
  for (int i = 0; op->keys[i]; i++)
    g_strv_builder_add(keys, op->keys[i]->name);
  g_strv_builder_add_many(keys, "name", "count", NULL);
  for (const om_key_rule *key = om_storage_keys; key->name; key++)
    if (key->name[0] != 'T')
      g_strv_builder_add(keys, key->name);
    else
      for (const om_tensor_rule *tensor = op->tensors; tensor->name; tensor++)
        if (!om_holds_indices(tensor) || !om_same(key->name, "T.dtype"))
          g_strv_builder_take(keys, g_strconcat(tensor->name, key->name + 1, NULL));
  return g_strv_builder_end(keys);
}

static const char *key_meant_by(const char *typed, const char *const *known) {
  static const char *const synonyms[][2] = {{"dim", "axis"},  {"dim", "axes"}, {"dims", "axes"},
                                            {"input", "x"},   {"shape", "x"},  {"weight", "w"},
                                            {"weights", "w"}, {"filter", "w"}};
  for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
    if (om_same(typed, synonyms[i][0]) && g_strv_contains(known, synonyms[i][1]))
      return synonyms[i][1];
  return om_nearest(typed, known);
}

static bool refuse_unknown_keys(const om_line *line, GError **error) {
  g_auto(GStrv) known = NULL;
  for (guint i = 0; i < line->settings->len; i++) {
    const om_setting *setting = &g_array_index(line->settings, om_setting, i);
    if (setting->taken)
      continue;
    known = known ? known : om_op_all_keys(line->op);
    if (g_strv_contains((const char *const *)known, setting->key))
      continue;
    const char *near = key_meant_by(setting->key, (const char *const *)known);
    om_set_error(error, "%s has no key '%s'; ", line->op->name, setting->key);
    if (near)
      om_extend_error(error, "did you mean %s?", near);
    else
      om_extend_error(error, "`opmatch ops %s` lists its keys", line->op->name);
    return false;
  }
  return true;
}

static bool resolve_keys(om_case *c, om_line *line, GError **error) {
  for (int i = 0; c->op->keys[i]; i++) {
    const om_key_rule *rule = c->op->keys[i];
    const char *text = om_line_take(line, rule->name);
    if (!text && !rule->fallback)
      return om_fail(error, "%s needs %s= (%s), as in \"%s\"", c->op->name, rule->name, rule->help,
                     c->op->example);
    if (!text)
      c->values[i] = om_value_default(rule, c);
    else if (!om_value_parse(rule, c, text, &c->values[i], error))
      return false;
  }
  /* Any op can say that it does not work in place. */
  if (om_op_key_index(c->op, om_inplace_key.name) < 0 &&
      om_same(om_line_peek(line, om_inplace_key.name), "0"))
    om_line_take(line, om_inplace_key.name);
  return true;
}

static bool settle_keys(om_case *c, bool checked, GError **error) {
  if (checked && c->op->check && !c->op->check(c, error))
    return false;
  for (int i = 0; c->op->keys[i]; i++) {
    const om_key_rule *rule = c->op->keys[i];
    if (rule->matters && !rule->matters(c)) {
      om_value_clear(&c->values[i]);
      c->values[i] = om_value_default(rule, c);
    }
  }
  return true;
}

static bool resolve_shapes(om_case *c, GError **error) {
  if (c->op->definition && !(c->expansion = om_expansion_new(c, error)))
    return false;
  for (const om_tensor_rule *rule = c->op->tensors; rule->name; rule++) {
    om_shape shape = c->expansion  ? om_expansion_shape(c->expansion, c->tensor_count)
                     : rule->shape ? rule->shape(c)
                                   : om_case_shape(c, rule->shaped_by);
    double elements = 1;
    for (int axis = 0; axis < shape.rank; axis++)
      elements *= (double)shape.dims[axis];
    if (elements > OM_MOST_ELEMENTS)
      return om_fail(error, "the size of %s overflows: a tensor holds at most 2^48 elements",
                     rule->name);

    c->rules[c->tensor_count] = rule;
    om_tensor *tensor = &c->tensors[c->tensor_count++];
    bool accumulates = rule->read_with && om_case_number(c, rule->read_with, 0) != 0;
    *tensor = (om_tensor){.access = rule->access | (accumulates ? OM_READ : 0), .rank = shape.rank};
    tensor->access = rule->written_if && rule->written_if(c) ? OM_WRITE : tensor->access;
    g_strlcpy(tensor->name, rule->name, sizeof tensor->name);
    memcpy(tensor->dims, shape.dims, shape.rank * sizeof *shape.dims);
  }
  return true;
}

static bool is_present(const om_case *c, const om_tensor_rule *rule) {
  return rule->exists ? rule->exists(c)
                      : !rule->only_with || om_case_number(c, rule->only_with, 0) != 0;
}

/* Only now, so that the keys of those tensors have been read like any others. */
static void drop_absent_tensors(om_case *c) {
  int kept = 0;
  unsigned constant = 0;
  for (int i = 0; i < c->tensor_count; i++)
    if (is_present(c, c->rules[i])) {
      constant |= (c->constant >> i & 1) << kept;
      c->rules[kept] = c->rules[i];
      c->tensors[kept++] = c->tensors[i];
    }
  c->tensor_count = kept;
  c->constant = constant;
}

/* Whole planes may share their indices. Any other overlap makes some of them come twice. */
static bool check_distinct_indices(const om_case *c, GError **error) {
  for (int i = 0; i < c->tensor_count; i++) {
    om_tensor planes = c->tensors[i];
    for (int axis = 0; axis < 2; axis++)
      planes.dims[axis] = planes.strides[axis] ? planes.dims[axis] : 1;
    if (c->rules[i]->valid && c->rules[i]->valid(c).distinct && om_tensor_overlaps(&planes))
      return om_fail(error, "%s.strides overlap, but each plane's indices must be distinct",
                     planes.name);
  }
  return true;
}

/* No forward pass could have written it, so a backend that recomputes it would seem wrong. */
static bool check_saved_results(const om_case *c, GError **error) {
  if (!c->op->forward)
    return true;
  for (const om_tensor_rule *made = c->op->forward->tensors; made->name; made++) {
    int index = om_case_tensor(c, made->name);
    if (made->access == OM_WRITE && index >= 0 && om_tensor_overlaps(&c->tensors[index]))
      return om_fail(error, "%s.strides overlap, but %s is an output of %s", made->name, made->name,
                     c->op->forward->name);
  }
  return true;
}

static char *spell(const om_case *c) {
  GString *text = g_string_new(c->op->name);
  for (int i = 0; c->op->keys[i]; i++) {
    const om_key_rule *rule = c->op->keys[i];
    if (!om_value_is_default(rule, c, &c->values[i])) {
      g_string_append_printf(text, " %s=", rule->name);
      om_value_append(text, rule, &c->values[i]);
    }
  }
  om_storage_append(text, c);
  return g_string_free(text, FALSE);
}

static om_case *resolve(om_line *line, bool checked, GError **error) {
  g_autoptr(om_case) c = g_new0(om_case, 1);
  g_autoptr(GError) cause = NULL;
  c->op = om_op_ref(line->op);
  bool ok = resolve_keys(c, line, &cause) && settle_keys(c, checked, &cause) &&
            resolve_shapes(c, &cause) && om_storage_resolve(c, line, &cause) &&
            check_distinct_indices(c, &cause) && check_saved_results(c, &cause);
  /* A mistyped key comes first, as the likely cause of any other complaint. */
  if (!refuse_unknown_keys(line, error))
    return NULL;
  if (!ok) {
    g_propagate_error(error, g_steal_pointer(&cause));
    return NULL;
  }
  drop_absent_tensors(c);
  if (c->op->check_types && !c->op->check_types(c, error))
    return NULL;
  om_storage_settle(c);
  if (!c->expansion) {
    c->work = c->op->work(c);
    om_resolve_axes(c);
  } else if (!om_expansion_settle(c, error)) {
    return NULL;
  }
  c->text = spell(c);
  return g_steal_pointer(&c);
}

om_case *om_case_resolve(om_line *line, GError **error) {
  return resolve(line, true, error);
}

om_case *om_case_parse(const char *text, GError **error) {
  g_autoptr(om_line) line = om_line_parse(NULL, text, error);
  return line ? om_case_resolve(line, error) : NULL;
}

om_case *om_case_of(const om_op *op, const char *text) {
  g_autoptr(om_line) line = om_line_of(op, text);
  g_autoptr(GError) ignored = NULL;
  return line ? om_case_resolve(line, &ignored) : NULL;
}

void om_case_free(om_case *c) {
  for (int i = 0; i < OM_MAX_KEYS; i++)
    om_value_clear(&c->values[i]);
  g_clear_pointer(&c->expansion, om_expansion_free);
  om_op_unref(c->op);
  g_free(c->text);
  g_free(c);
}

om_case *om_case_forward(const om_case *c) {
  g_autoptr(om_line) line = om_line_new(c->op->forward);
  om_line_set(line, "dtype", om_format_of(c->dtype)->name);
  for (const om_tensor_rule *tensor = line->op->tensors; tensor->name; tensor++)
    if (tensor->only_with && om_case_tensor(c, tensor->name) >= 0)
      om_line_set(line, tensor->only_with, "1");
  for (int i = 0; c->op->keys[i]; i++) {
    const om_key_rule *rule = c->op->keys[i];
    int twin = om_op_key_index(line->op, rule->name);
    if (twin < 0 || (line->op->keys[twin] == rule && om_value_is_default(rule, c, &c->values[i])))
      continue;
    g_autoptr(GString) value = g_string_new(NULL);
    om_value_append(value, rule, &c->values[i]);
    om_line_set(line, rule->name, value->str);
  }
  /* The backward op's check covers all that its inputs depend on; the forward's may ask for more.
   */
  om_case *forward = resolve(line, false, NULL);
  for (om_tensor *own = forward->tensors; own < forward->tensors + forward->tensor_count; own++) {
    int twin = om_case_tensor(c, own->name);
    if (twin >= 0) {
      own->dtype = c->tensors[twin].dtype;
      memcpy(own->strides, c->tensors[twin].strides, sizeof own->strides);
    }
  }
  for (int axis = 0; axis < forward->axis_count; axis++) {
    int twin = om_axis_like(c, &forward->axes[axis]);
    if (twin < 0 || !((c->free | c->summed) >> twin & 1))
      forward->free &= ~(1U << axis);
  }
  return forward;
}

om_index_rule om_valid_indices(const om_case *c, int index) {
  return c->expansion ? (om_index_rule){om_expansion_input(c->expansion, index)->limit}
                      : c->rules[index]->valid(c);
}

double om_case_traffic(const om_case *c) {
  double bytes = 0;
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    int passes = tensor->access == (OM_READ | OM_WRITE) ? 2 : 1;
    double elements = fmin((double)om_element_count(tensor), om_tensor_span(tensor));
    if (c->rules[i]->picked_by)
      elements =
          fmin(elements,
               (double)om_element_count(&c->tensors[om_case_tensor(c, c->rules[i]->picked_by)]));
    if (c->rules[i]->share_read)
      elements *= c->rules[i]->share_read(c);
    bytes += passes * elements * om_format_of(tensor->dtype)->bits / 8;
  }
  return bytes;
}
