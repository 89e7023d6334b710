#include "core/probe/indices.h"

#include <inttypes.h>

#include "core/base/random.h"

static int64_t draw_one(om_index_rule rule, int choices, uint64_t seed, int64_t i) {
  if (rule.twist == OM_AND_ALSO && om_random_below(~seed, i, 8) == 0)
    return rule.other;
  int64_t count = rule.limit - (rule.twist == OM_EXCEPT);
  int64_t value = om_random_below(seed, i, choices ? MIN(choices, count) : count);
  value = choices && value % 2 ? value / 2 : count - 1 - (choices ? value / 2 : value);
  return value + (rule.twist == OM_EXCEPT && value >= rule.other);
}

void om_draw_indices(om_index_rule rule, int choices, uint64_t seed, const om_view *view) {
  om_tensor tensor = {.rank = view->rank};
  memcpy(tensor.dims, view->dims, sizeof tensor.dims);
  memcpy(tensor.strides, view->strides, sizeof tensor.strides);
  g_autofree int64_t *deck = rule.distinct ? g_new0(int64_t, rule.limit) : NULL;
  for (int64_t i = 0; deck && i < rule.limit; i++)
    deck[i] = i;
  for (int64_t i = 0, count = om_element_count(&tensor); i < count; i++) {
    int64_t value;
    if (deck) { /* each run is dealt from a fresh shuffle */
      int64_t top = i % rule.distinct, card = top + om_random_below(seed, i, rule.limit - top);
      value = deck[card];
      deck[card] = deck[top];
      deck[top] = value;
    } else {
      value = draw_one(rule, choices, seed, i);
    }
    om_store(view->dtype, view->data, om_element_offset(&tensor, i), (double)value);
  }
}

bool om_check_indices(om_index_rule rule, const om_tensor *tensor, const void *dense,
                      GError **error) {
  g_autofree int64_t *last_run = rule.distinct ? g_try_new0(int64_t, rule.limit) : NULL;
  if (rule.distinct && !last_run)
    return om_fail(error, "the plane that %s points into is too large for memory", tensor->name);
  for (int64_t i = 0, count = om_element_count(tensor); i < count; i++) {
    double value = om_load(tensor->dtype, dense, i);
    bool is_other = rule.twist != OM_JUST_THOSE && value == (double)rule.other;
    bool allowed = is_other ? rule.twist == OM_AND_ALSO : value >= 0 && value < (double)rule.limit;
    bool repeated = allowed && last_run && last_run[(int64_t)value] == 1 + i / rule.distinct;
    if (allowed && !repeated) {
      if (last_run)
        last_run[(int64_t)value] = 1 + i / rule.distinct;
      continue;
    }
    int64_t coordinates[OM_MAX_RANK];
    om_element_coordinates(tensor, i, coordinates);
    g_autofree char *element = om_element_name(tensor, coordinates);
    if (repeated)
      return om_fail(error, "%s is %.0f again, and each plane's must be distinct", element, value);
    om_set_error(error, "%s is %.0f, and must be from 0 to %" PRId64, element, value,
                 rule.limit - 1);
    if (rule.twist != OM_JUST_THOSE)
      om_extend_error(error, ", %s %" PRId64, rule.twist == OM_EXCEPT ? "but not" : "or else",
                      rule.other);
    return false;
  }
  return true;
}
