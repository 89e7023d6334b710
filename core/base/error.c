#include "core/base/error.h"

void om_set_error(GError **error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  GQuark domain = g_quark_from_static_string("opmatch");
  g_propagate_error(error, g_error_new_valist(domain, 0, format, arguments));
  va_end(arguments);
}

void om_extend_error(GError **error, const char *format, ...) {
  if (!error)
    return;
  GString *message = g_string_new_take((*error)->message);
  va_list arguments;
  va_start(arguments, format);
  g_string_append_vprintf(message, format, arguments);
  va_end(arguments);
  (*error)->message = g_string_free(message, FALSE);
}
