#include "core/analysis/dispatch_table.h"

static json_t *result_json(const om_result *result, double nanoseconds) {
  if (!result)
    return json_null();
  g_auto(GStrv) words = om_declarations_spell(&result->declared);
  return json_pack("{ss ss? so sI so so* so*}", "backend", result->backend, "algorithm",
                   result->algorithm, "declares", om_json_strings(words), "workspace",
                   (json_int_t)result->workspace, "time_ns", om_json_rounded(nanoseconds), "packed",
                   result->packed ? json_integer((json_int_t)result->packed) : NULL, "last_resort",
                   result->last_resort ? json_true() : NULL);
}

static json_t *choice_json(const om_choice *choice, bool on_device) {
  const om_subject *subject = &choice->c->subject;
  const om_result *winner = choice->winner, *other = choice->in_process;
  json_t *entry =
      json_pack("{ss ss* sI ss so}", "case", subject->text, "name", subject->name, "count",
                (json_int_t)subject->count, "place", on_device ? "device" : "host", "winner",
                result_json(winner, winner ? winner->time.median : 0));
  if (other != winner)
    json_object_set_new(entry, "in_process",
                        result_json(other, other ? om_time_beside(other, winner) : 0));
  return entry;
}

/* A Python backend loads hundreds of libraries, which its version speaks for. */
static json_t *source_digests(const json_t *backend) {
  json_t *sources = json_object(), *digest;
  const char *path;
  json_object_foreach (json_object_get(backend, "library_digests"), path, digest)
    if (g_str_has_suffix(path, ".py"))
      json_object_set(sources, path, digest);
  return sources;
}

/* Each element has a line of its own, so that two tables can be compared by `diff`. */
static void append_element(GString *text, json_t *element) {
  g_string_append(text, text->str[text->len - 1] == '[' ? "\n" : ",\n");
  om_json_append(text, element);
}

char *om_dispatch_table_spell(const om_picks *host, const om_picks *device) {
  const om_setup *setup = host->setup;
  GString *text = g_string_new(NULL);
  g_string_printf(text,
                  OM_TABLE_START ",\"format\":%d,\"cache\":\"%s\",\n\"machine\":", OM_TABLE_FORMAT,
                  setup->cache);
  om_json_append(text, setup->machine ? json_incref(setup->machine) : json_object());
  om_json_append(g_string_append(text, ",\n\"field\":"),
                 om_constraints_to_json(&host->constraints));
  if (json_object_size(setup->definitions))
    om_json_append(g_string_append(text, ",\n\"definitions\":"), json_incref(setup->definitions));
  g_string_append(text, ",\n\"backends\":[");
  const char *label;
  json_t *backend;
  json_object_foreach (setup->backends, label, backend) {
    json_t *description = json_copy(backend);
    json_object_del(description, "libraries");
    if (om_json_flag(description, "needs_worker"))
      json_object_set_new(description, "library_digests", source_digests(backend));
    append_element(text, description);
  }
  g_string_append(text, "],\n\"choices\":[");
  const om_picks *places[] = {host, device};
  for (int p = 0; p < 2; p++)
    for (guint i = 0; i < places[p]->choices->len; i++)
      append_element(text, choice_json(&g_array_index(places[p]->choices, om_choice, i),
                                       places[p]->on_device));
  return g_string_free(g_string_append(text, "]}\n"), FALSE);
}
