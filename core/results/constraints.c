#include "core/results/constraints.h"

#include "core/base/text.h"

static uint32_t objection_named(const char *word) {
  for (int h = 0; word && h < OM_HABITS; h++)
    if (g_ascii_strcasecmp(word, om_habits[h].name) == 0) /* every step is any count of them */
      return om_habits[h].flag | (om_habits[h].flag == OM_HALF_INTERMEDIATES ? OM_ROUNDS : 0);
  return 0;
}

bool om_constraints_allow(om_constraints *constraints, const char *words, GError **error) {
  g_auto(GStrv) each = g_strsplit(words, ",", -1);
  for (char **word = each; *word; word++) {
    uint32_t flags = g_ascii_strcasecmp(g_strstrip(*word), "all") ? objection_named(*word) : ~0U;
    if (!(flags & om_any_imprecision())) {
      g_autofree char *choices = om_objections_spell(om_any_imprecision());
      return om_fail(error, "--allow %s: the choices are %s and all", *word, choices);
    }
    constraints->barred &= ~(flags & om_any_imprecision());
  }
  return true;
}

bool om_constraints_limit_workspace(om_constraints *constraints, const char *size, GError **error) {
  if (!om_read_bytes(size, &constraints->most_workspace, error))
    return om_fail_at(error, "--max-workspace ");
  constraints->barred |= OM_TOO_MUCH_WORKSPACE;
  return true;
}

char *om_objections_spell(uint32_t objections) {
  g_autofree char *declared = om_declarations_names(objections);
  const char *workspace = *declared ? ", workspace" : "workspace";
  return g_strconcat(declared, objections & OM_TOO_MUCH_WORKSPACE ? workspace : "", NULL);
}

json_t *om_constraints_to_json(const om_constraints *constraints) {
  json_t *allowed = json_array();
  for (int h = 0; h < OM_HABITS; h++)
    if (om_habits[h].flag & om_any_imprecision() & ~constraints->barred)
      json_array_append_new(allowed, json_string(om_habits[h].name));
  bool limited = constraints->barred & OM_TOO_MUCH_WORKSPACE;
  return json_pack("{so sb so?}", "allow", allowed, "deterministic",
                   constraints->barred & OM_NONDETERMINISTIC, "max_workspace",
                   limited ? json_integer((json_int_t)constraints->most_workspace) : NULL);
}

om_constraints om_constraints_from_json(const json_t *object) {
  om_constraints constraints = OM_USUAL_CONSTRAINTS;
  size_t i;
  json_t *word, *limit = json_object_get(object, "max_workspace");
  json_array_foreach (json_object_get(object, "allow"), i, word)
    constraints.barred &= ~objection_named(json_string_value(word));
  constraints.barred |=
      json_is_true(json_object_get(object, "deterministic")) ? OM_NONDETERMINISTIC : 0;
  if (json_is_integer(limit))
    constraints =
        (om_constraints){constraints.barred | OM_TOO_MUCH_WORKSPACE, json_integer_value(limit)};
  return constraints;
}
