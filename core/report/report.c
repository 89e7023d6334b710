#include "core/report/report.h"

const om_report_format *om_report_format_for(const char *name, const char *path, GError **error) {
  static const om_report_format *const formats[] = {&om_html_report, &om_csv_report,
                                                    &om_markdown_report};
  const char *ending = path ? strrchr(path, '.') : NULL;
  const char *wanted = name ? name : ending ? ending + 1 : "";
  for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
    if (!g_ascii_strcasecmp(wanted, formats[i]->name) ||
        !g_ascii_strcasecmp(wanted, formats[i]->ending))
      return formats[i];
  if (name)
    om_set_error(error, "--format %s: the choices are html, csv and markdown", name);
  return name ? NULL : &om_html_report;
}
