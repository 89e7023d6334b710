#include "core/tensor/types.h"

int32_t om_type_named(const char *name) {
  g_autofree char *lower = g_ascii_strdown(name, -1);
  OM_FOR_EACH_TYPE (dtype) {
    g_auto(GStrv) others = g_strsplit(om_format_of(dtype)->also_called, " ", -1);
    if (g_str_equal(lower, om_format_of(dtype)->name) ||
        g_strv_contains((const char *const *)others, lower))
      return dtype;
  }
  return 0;
}

GStrv om_float_names(void) {
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();
  OM_FOR_EACH_TYPE (dtype)
    if (om_is_float(dtype))
      g_strv_builder_add(names, om_format_of(dtype)->name);
  return g_strv_builder_end(names);
}
