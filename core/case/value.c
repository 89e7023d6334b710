#include "core/case/value.h"

#include "core/base/text.h"

static bool parse_integers(const char *text, const char *separators, om_value *value) {
  g_auto(GStrv) parts = g_strsplit_set(text, separators, -1);
  value->count = (int)g_strv_length(parts);
  value->integers = g_new(int64_t, value->count);
  for (int i = 0; i < value->count; i++)
    if (!g_ascii_string_to_signed(parts[i], 10, INT64_MIN, INT64_MAX, &value->integers[i], NULL))
      return false;
  return value->count > 0;
}

static bool check_range(om_range range, double number, const char *what, GError **error) {
  if (range.least == 0 && range.most == 0)
    range = (om_range){-1e30, 1e30}; /* so that it fits a float */
  if (number < range.least || number > range.most)
    return om_fail(error, "%s must be at %s %.15g", what, number < range.least ? "least" : "most",
                   number < range.least ? range.least : range.most);
  return true;
}

static bool parse_shape(const om_key_rule *rule, const char *text, om_value *value,
                        GError **error) {
  if (!parse_integers(text, "xX", value))
    return om_fail(error, "expected a shape such as 2x3x4, with sizes that fit 64 bits");
  double elements = 1;
  for (int axis = 0; axis < value->count; axis++) {
    if (value->integers[axis] < 1)
      return om_fail(error, "each size must be at least 1");
    elements *= (double)value->integers[axis];
  }
  if (elements > OM_MOST_ELEMENTS)
    return om_fail(error, "the size overflows: a tensor holds at most 2^48 elements");
  om_range ranks = rule->range.most ? rule->range : (om_range){1, OM_MAX_RANK};
  if (check_range(ranks, value->count, "the number of axes", error))
    return true;
  om_extend_error(error, " (%s)", rule->help);
  return false;
}

static bool parse_real(const om_key_rule *rule, const char *text, om_value *value, GError **error) {
  char *end;
  value->real = g_ascii_strtod(text, &end) + 0.0; /* the sum turns -0 into 0 */
  if (*end || end == text || !isfinite(value->real))
    return om_fail(error, "expected a finite number, such as 0.5 or 1e-5");
  if (value->real != 0 && fabs(value->real) < 1e-37)
    return om_fail(error, "it is too near 0 for a float");
  return check_range(rule->range, value->real, "it", error);
}

static bool parse_list(const om_key_rule *rule, int length, const char *text, om_value *value,
                       GError **error) {
  if (length > OM_LONGEST_LIST)
    return om_fail(error, "a list may stand for at most %d items", OM_LONGEST_LIST);
  if (!parse_integers(text, ",", value))
    return om_fail(error, "expected a whole number%s", length > 1 ? ", or a list such as 1,2" : "");
  if (value->count != 1 && value->count != length)
    return length == 1 ? om_fail(error, "expected one value, not %d", value->count)
                       : om_fail(error, "expected one value or %d, not %d", length, value->count);
  om_range range = rule->kind == OM_SWITCH_KEY ? (om_range){0, 1} : rule->range;
  for (int i = 0; i < value->count; i++)
    if (!check_range(range, (double)value->integers[i], "it", error))
      return false;
  value->integers = g_renew(int64_t, value->integers, length);
  while (value->count < length)
    value->integers[value->count++] = value->integers[0];
  return true;
}

bool om_choice_parse(const char *text, const char *const *choices, int *choice, GError **error) {
  for (*choice = 0; choices[*choice]; ++*choice)
    if (g_ascii_strcasecmp(text, choices[*choice]) == 0)
      return true;
  g_autofree char *all = g_strjoinv(", ", (char **)choices);
  return om_fail(error, "the choices are %s", all);
}

static bool parse_choice(const om_key_rule *rule, const char *text, om_value *value,
                         GError **error) {
  int choice;
  bool ok = om_choice_parse(text, rule->choices, &choice, error);
  *value = (om_value){1, g_memdup2(&(int64_t){choice}, sizeof(int64_t))};
  return ok;
}

/* Leaves them in order, counted from the start. */
static bool parse_axes(const om_key_rule *rule, int rank, const char *text, om_value *value,
                       GError **error) {
  if (!parse_integers(text, ",", value) || (rule->kind == OM_AXIS_KEY && value->count > 1))
    return om_fail(error, "expected %s",
                   rule->kind == OM_AXIS_KEY ? "one axis" : "axes, such as 0,2");
  unsigned set = 0;
  for (int i = 0; i < value->count; i++) {
    int64_t axis = value->integers[i];
    if (axis < -rank || axis >= rank)
      return om_fail(error, "the shape's axes are 0 to %d, or -%d to -1", rank - 1, rank);
    if (set >> (axis + rank) % rank & 1)
      return om_fail(error, "an axis is given twice");
    set |= 1U << (axis + rank) % rank;
  }
  for (int axis = 0, i = 0; axis < rank; axis++)
    if (set >> axis & 1)
      value->integers[i++] = axis;
  return true;
}

bool om_value_parse(const om_key_rule *rule, const om_case *c, const char *text, om_value *value,
                    GError **error) {
  *value = (om_value){0};
  bool ok;
  if (rule->kind == OM_SHAPE_KEY)
    ok = parse_shape(rule, text, value, error);
  else if (rule->kind == OM_REAL_KEY)
    ok = parse_real(rule, text, value, error);
  else if (rule->kind == OM_CHOICE_KEY)
    ok = parse_choice(rule, text, value, error);
  else if (rule->kind == OM_AXIS_KEY || rule->kind == OM_AXES_KEY)
    ok = parse_axes(rule, c->values[0].count, text, value, error);
  else
    ok = parse_list(rule, rule->length ? rule->length(c) : 1, text, value, error);
  return ok || om_fail_at(error, "%s=%s: ", rule->name, text);
}

om_value om_value_default(const om_key_rule *rule, const om_case *c) {
  om_value value;
  if (rule->derive) {
    value = rule->derive(c);
  } else if (om_op_key_index(c->op, rule->fallback) >= 0) {
    value = *om_case_value(c, rule->fallback);
    value.integers = g_memdup2(value.integers, value.count * sizeof *value.integers);
  } else if (!om_value_parse(rule, c, rule->fallback, &value, NULL)) {
    g_error("%s has a default that does not parse", rule->name);
  }
  return value;
}

bool om_value_is_uniform(const om_value *value) {
  const int64_t *list = value->integers;
  return memcmp(list, list + 1, (value->count - 1) * sizeof *list) == 0;
}

void om_value_append(GString *out, const om_key_rule *rule, const om_value *value) {
  if (rule->kind == OM_REAL_KEY) {
    om_append_real(out, value->real);
  } else if (rule->kind == OM_CHOICE_KEY) {
    g_string_append(out, rule->choices[value->integers[0]]);
  } else if (rule->kind == OM_SHAPE_KEY) {
    om_append_integers(out, value->integers, value->count, "x");
  } else {
    om_append_integers(out, value->integers, om_value_is_uniform(value) ? 1 : value->count, ",");
  }
}

bool om_value_is_default(const om_key_rule *rule, const om_case *c, const om_value *value) {
  if (!rule->fallback)
    return false;
  g_auto(om_value) usual = om_value_default(rule, c);
  size_t bytes = value->count * sizeof *value->integers;
  return value->real == usual.real && value->count == usual.count &&
         (!bytes || memcmp(value->integers, usual.integers, bytes) == 0);
}

void om_value_clear(om_value *value) {
  g_clear_pointer(&value->integers, g_free);
}
