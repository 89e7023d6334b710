/* One page that holds the results as data, and the scripts that draw them. */
#include "core/case/storage.h"
#include "core/ops/catalogue.h"
#include "core/report/report.h"
#include "core/report/rows.h"
#include "core/results/compatibility.h"

static const unsigned char PAGE[] = {
#include "core/report/page.html.inc"
};
static const unsigned char STYLE[] = {
#include "core/report/page.css.inc"
};
static const unsigned char SCRIPT[] = {
#include "core/report/all.js.inc"
};

/* A case's spelling leaves them out, and a sweep has to name them. */
static json_t *defaults_json(void) {
  json_t *ops = json_object();
  for (const om_op *const *op = om_ops; *op; op++) {
    json_t *keys = json_object();
    for (const om_key_rule *const *key = (*op)->keys; *key; key++)
      json_object_set_new(keys, (*key)->name, json_string((*key)->fallback));
    for (const om_key_rule *key = om_storage_keys; key->name; key++)
      json_object_set_new(keys, key->name, json_string(key->fallback));
    json_object_set_new(ops, (*op)->name, keys);
  }
  return ops;
}

static json_t *setup_json(const om_setup *setup) {
  json_t *backends = json_array(), *backend;
  const char *label;
  json_object_foreach (setup->backends, label, backend)
    json_array_append_new(backends, json_pack("{ss ss ss sO*}", "label", label, "version",
                                              om_json_words(backend, "version"), "hardware",
                                              om_json_words(backend, "hardware"), "options",
                                              json_object_get(backend, "options")));
  g_autofree char *machine = om_machine_describe(setup->machine);
  return json_pack("{ss ss? ss? so sO}", "machine", machine, "cache", setup->cache, "unlike",
                   setup->unlike, "backends", backends, "definitions", setup->definitions);
}

/* A line of JSON for the whole, and then one for each case. */
static void append_data(const om_merged *merged, const om_constraints *constraints, GString *out) {
  json_t *setups = json_array(), *gaps = json_array();
  for (guint i = 0; i < merged->setups->len; i++)
    json_array_append_new(setups, setup_json(merged->setups->pdata[i]));
  for (guint i = 0; i < merged->gaps->len; i++)
    json_array_append_new(gaps, om_json_string(merged->gaps->pdata[i]));
  g_autofree char *barred = om_objections_spell(constraints->barred);
  g_autoptr(GString) data = g_string_new(NULL);
  om_json_append(data, json_pack("{so so so so ss}", "columns",
                                 om_json_strings((char **)om_columns), "defaults", defaults_json(),
                                 "setups", setups, "gaps", gaps, "barred", barred));
  for (guint s = 0; s < merged->setups->len; s++) {
    GPtrArray *cases = ((om_setup *)merged->setups->pdata[s])->cases;
    for (guint i = 0; i < cases->len; i++) {
      const om_stored_case *c = cases->pdata[i];
      om_json_append(g_string_append_c(data, '\n'),
                     json_pack("[i s s? I o]", (int)s, c->subject.text, c->subject.name,
                               (json_int_t)c->subject.count, om_rows_of(c, constraints)));
    }
  }
  /* Nothing else can end a script element. */
  g_string_replace(data, "<", "\\u003c", 0);
  g_string_append(out, data->str);
}

static void write_html(const om_merged *merged, const om_constraints *constraints, GString *out) {
  g_auto(GStrv) parts = g_strsplit((const char *)PAGE, "@@", -1);
  g_string_append_printf(out, "%s%s%s", parts[0], STYLE, parts[1]);
  append_data(merged, constraints, out);
  g_string_append_printf(out, "%s%s%s", parts[2], SCRIPT, parts[3]);
}

const om_report_format om_html_report = {"html", "htm", "<!doctype html>\n<!-- opmatch report",
                                         write_html};
