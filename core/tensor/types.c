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
