/* A row for each result, as in RFC 4180. */
#include "core/base/text.h"
#include "core/report/report.h"
#include "core/report/rows.h"
#include "core/results/compatibility.h"

#define START "machine,cache,case,name,count,version"

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
static void append_text(GString *out, const char *text) {
  g_autofree char *clean = om_printable(text ? text : "");
  char first = clean[strspn(clean, " ")];
  g_string_append(out, !*clean ? "" : first && strchr("=+-@", first) ? "\"'" : "\"");
  for (const char *at = clean; *at; at++)
    g_string_append_len(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
  g_string_append(out, *clean ? "\"" : "");
}

static void append_cell(GString *out, json_t *cell) {
  g_string_append_c(out, ',');
  if (json_is_string(cell))
    append_text(out, json_string_value(cell));
  else if (!json_is_null(cell))
    om_json_append(out, json_incref(cell));
}

static void append_case(const om_setup *setup, const om_stored_case *c,
                        const om_constraints *constraints, GString *out) {
  g_autofree char *machine = om_machine_describe(setup->machine);
  g_autoptr(GString) start = g_string_new(NULL);
  const char *texts[] = {machine, setup->cache, c->subject.text, c->subject.name};
  for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
    append_text(start, texts[i]);
    g_string_append_c(start, ',');
  }
  g_string_append_printf(start, "%" G_GINT64_FORMAT ",", c->subject.count);
  g_autoptr(json_t) rows = om_rows_of(c, constraints);
  for (guint i = 0; i < c->results->len; i++) {
    const json_t *backend =
        json_object_get(setup->backends, ((om_result *)c->results->pdata[i])->backend);
    append_text(g_string_append(out, start->str), om_json_text(backend, "version"));
    append_text(g_string_append_c(out, ','), om_json_text(backend, "hardware"));
    size_t column;
    json_t *cell;
    json_array_foreach (json_array_get(rows, i), column, cell)
      append_cell(out, cell);
    g_string_append(out, "\r\n");
  }
}

static void write_csv(const om_merged *merged, const om_constraints *constraints, GString *out) {
  g_autofree char *names = g_strjoinv(",", (char **)om_columns);
  g_string_append_printf(out, START ",hardware,%s\r\n", names);
  for (guint s = 0; s < merged->setups->len; s++) {
    const om_setup *setup = merged->setups->pdata[s];
    for (guint i = 0; i < setup->cases->len; i++)
      append_case(setup, setup->cases->pdata[i], constraints, out);
  }
}

const om_report_format om_csv_report = {"csv", "csv", START, write_csv};
