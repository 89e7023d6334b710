#include "tests/support/made_up.h"

#include "tests/support/support.h"

enum { ROUNDS = 20 };

static json_t *with(json_t *object, const char *more) {
  g_autofree char *text = g_strdelimit(g_strdup(more ? more : "{}"), "'", '"');
  g_assert_cmpint(json_object_update_new(object, json_loads(text, 0, NULL)), ==, 0);
  return object;
}

/* The rounds wander by 1%, and each algorithm's in its own way. */
static json_t *time_of(double nanoseconds, const char *backend, const char *algorithm) {
  g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(backend) + g_str_hash(algorithm));
  json_t *rounds = json_array();
  for (int i = 0; i < ROUNDS; i++)
    json_array_append_new(
        rounds, json_real(nanoseconds * (i % 3 ? 1 : g_rand_double_range(random, 0.99, 1.01))));
  return json_pack("{sf sf sf so ss}", "median", nanoseconds, "low", 0.99 * nanoseconds, "high",
                   1.01 * nanoseconds, "rounds", rounds, "clock",
                   g_str_has_prefix(backend, "gpu") ? "device" : "host");
}

static json_t *result_of(const json_t *subject, const char *line) {
  g_auto(GStrv) words = g_strsplit(line, " ", 4);
  double nanoseconds = 1000 * g_ascii_strtod(words[2], NULL);
  json_t *result = json_pack("{ss ss ss? ss}", "type", "result", "backend", words[0], "algorithm",
                             strcmp(words[1], "-") ? words[1] : NULL, "verdict",
                             nanoseconds > 0 ? "pass" : words[2]);
  json_object_update(result, (json_t *)subject);
  if (nanoseconds > 0)
    json_object_update_new(result, json_pack("{si si so}", "flops", 1000, "bytes", 100, "time_ns",
                                             time_of(nanoseconds, words[0], words[1])));
  return with(result, words[3]);
}

const char *made_up(const char *name, const char *sketch) {
  g_autofree char *whole = g_str_has_prefix(sketch, "run")
                               ? g_strdup(sketch)
                               : g_strconcat("run\n", sketch, "\nend", NULL);
  g_auto(GStrv) lines = g_strsplit(whole, "\n", -1);
  g_autoptr(GString) file = g_string_new(NULL);
  json_t *subject = NULL;
  for (char **each = lines; *each; each++) {
    json_t *line = NULL;
    if (g_str_has_prefix(*each, "run")) {
      line = with(json_pack("{ss si s{ss si}}", "type", "run", "format", 1, "machine", "processor",
                            "Abacus", "cores", 4),
                  strchr(*each, '{'));
    } else if (g_str_has_prefix(*each, "case ")) {
      g_auto(GStrv) parts = g_strsplit(*each + strlen("case "), " | ", 2);
      json_decref(subject);
      subject = with(json_pack("{ss}", "case", parts[0]), parts[1]);
    } else if (**each) {
      line = strcmp(*each, "end") ? result_of(subject, *each) : json_pack("{ss}", "type", "end");
    }
    g_autofree char *text = json_dumps(line, JSON_COMPACT);
    g_string_append_printf(file, "%s%s", text ? text : "", text ? "\n" : "");
    json_decref(line);
  }
  json_decref(subject);
  return write_text(name, file->str);
}
