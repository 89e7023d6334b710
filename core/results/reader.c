#include "core/results/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/base/text.h"

static const char RUN_START[] = "{\"type\":\"run\"", BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

/* A line holds one result, or one run's list of libraries. */
enum { LONGEST_LINE = 16 << 20 };

/* Another program may have rewritten it with a point. */
static int64_t whole_number(const json_t *line, const char *key) {
  return (int64_t)CLAMP(om_json_number(line, key), 0, 0x1p62);
}

static void clear_case(void *stored_case) {
  g_ptr_array_unref(((om_stored_case *)stored_case)->results);
}

static void clear_run(void *run) {
  json_decref(((om_stored_run *)run)->header);
  json_decref(((om_stored_run *)run)->backends);
  json_decref(((om_stored_run *)run)->definitions);
  g_array_unref(((om_stored_run *)run)->cases);
}

static bool read_run(om_stored *stored, json_t *line, int64_t number, GError **error) {
  long long format = whole_number(line, "format");
  if (format != OM_RESULTS_FORMAT)
    return om_fail(error, "the run is in format %lld, and this opmatch reads %d", format,
                   OM_RESULTS_FORMAT);
  om_stored_run run = {json_incref(line),
                       json_object(),
                       json_object(),
                       number,
                       whole_number(line, "seed"),
                       .cases = g_array_new(FALSE, FALSE, sizeof(om_stored_case))};
  g_array_set_clear_func(run.cases, clear_case);
  size_t i;
  json_t *backend;
  json_array_foreach (json_object_get(line, "backends"), i, backend)
    json_object_set(run.backends, om_json_words(backend, "label"), backend);
  g_array_append_val(stored->runs, run);
  return true;
}

static bool is_a_time(double nanoseconds) {
  return nanoseconds >= 1e-9 && nanoseconds <= 1e18;
}

static bool read_time(const json_t *line, om_time *time, GError **error) {
  *time = (om_time){.rounds = g_array_new(FALSE, FALSE, sizeof(double)),
                    .median = om_json_number(line, "median"),
                    .low = om_json_number(line, "low"),
                    .high = om_json_number(line, "high"),
                    .calls = json_integer_value(json_object_get(line, "calls")),
                    .device_clock = om_same(om_json_text(line, "clock"), "device"),
                    .cold = om_same(om_json_text(line, "cache"), "cold"),
                    .waited = om_json_number(line, "waited"),
                    .threaded = om_json_flag(line, "threaded")};
  bool positive = is_a_time(time->median) && is_a_time(time->low) && is_a_time(time->high);
  size_t i;
  json_t *round;
  json_array_foreach (json_object_get(line, "rounds"), i, round) {
    positive &= is_a_time(json_number_value(round));
    g_array_append_vals(time->rounds, &(double){json_number_value(round)}, 1);
  }
  return (positive && time->rounds->len) ||
         om_fail(error, "time_ns needs a median, low, high and rounds, all above 0");
}

static bool read_declarations(const json_t *list, om_declarations *declared, GError **error) {
  g_autoptr(GString) words = g_string_new(NULL);
  size_t i;
  json_t *word;
  json_array_foreach (list, i, word)
    g_string_append_printf(words, "%s%s", i ? "," : "",
                           json_is_string(word) ? json_string_value(word) : "?");
  return om_declarations_parse(words->str, declared, error);
}

static const char *keep(om_stored *stored, const char *text) {
  return text ? g_string_chunk_insert_const(stored->strings, text) : NULL;
}

/* A case's results follow each other. */
static om_stored_case *case_of(om_stored *stored, om_stored_run *run, const json_t *line) {
  int64_t count = whole_number(line, "count");
  om_subject subject = {.text = keep(stored, om_json_text(line, "case")),
                        .name = keep(stored, om_json_text(line, "name")),
                        .file = keep(stored, om_json_text(line, "file")),
                        .count = MAX(count, 1),
                        .file_digest = keep(stored, om_json_text(line, "file_digest")),
                        .definition = keep(stored, om_json_text(line, "definition"))};
  om_stored_case *last =
      run->cases->len ? &g_array_index(run->cases, om_stored_case, run->cases->len - 1) : NULL;
  if (last && last->subject.text == subject.text && last->subject.file == subject.file)
    return last;
  g_array_append_vals(
      run->cases, &(om_stored_case){subject, g_ptr_array_new_with_free_func(om_result_free)}, 1);
  return &g_array_index(run->cases, om_stored_case, run->cases->len - 1);
}

static bool note_definition(om_stored_run *run, const json_t *line, GError **error) {
  const char *text = om_json_text(line, "case"), *definition = om_json_text(line, "definition");
  g_autofree char *name = definition ? g_strndup(text, strcspn(text, " .")) : NULL;
  const char *known = name ? om_json_text(run->definitions, name) : NULL;
  if (name && !known)
    json_object_set_new(run->definitions, name, json_string(definition));
  return !known || om_same(known, definition) ||
         om_fail(error, "%s has had another definition in this run", name);
}

static bool read_result(om_stored *stored, om_stored_run *run, const json_t *line, GError **error) {
  om_verdict verdict = 0;
  while (verdict < OM_VERDICT_COUNT &&
         !om_same(om_verdict_name(verdict), om_json_text(line, "verdict")))
    verdict++;
  if (!om_json_text(line, "case") || !om_json_text(line, "backend") || verdict == OM_VERDICT_COUNT)
    return om_fail(error, "a result needs a case, a backend and a known verdict");
  if (!note_definition(run, line, error))
    return false;
  om_stored_case *c = case_of(stored, run, line);
  om_result *result = om_result_new(om_json_text(line, "backend"), om_json_text(line, "algorithm"));
  g_ptr_array_add(c->results, result);
  result->outcome = (om_outcome){verdict, g_strdup(om_json_text(line, "reason"))};
  result->note = g_strdup(om_json_text(line, "note"));
  result->repeat = g_strdup(om_json_text(line, "repeat"));
  result->shrunk = g_strdup(om_json_text(line, "shrunk"));
  result->saved = g_strdup(om_json_text(line, "saved"));
  result->expected = json_is_true(json_object_get(line, "expected"));
  result->unmatched = om_json_flag(line, "unmatched");
  result->last_resort = om_json_flag(line, "last_resort");
  result->workspace = whole_number(line, "workspace");
  result->packed = whole_number(line, "packed");
  result->prepare_ns = om_json_number(line, "prepare_ns");
  result->first_run_ns = om_json_number(line, "first_run_ns");
  result->error_ratio = om_json_number(line, "error_ratio");
  result->bound_width = om_json_number(line, "bound_width");
  const json_t *time = json_object_get(line, "time_ns");
  if (time) {
    c->subject.flops = om_json_number(line, "flops");
    c->subject.bytes = om_json_number(line, "bytes");
    run->cache = om_same(om_json_text(time, "cache"), "cold") ? "cold" : "hot";
  }
  if (!json_object_get(run->backends,
                       result->backend)) /* a recording's own outputs have no backend */
    json_object_set_new(run->backends, result->backend,
                        json_pack("{ss}", "label", result->backend));
  if (om_same(om_json_text(time, "clock"), "device"))
    json_object_set_new(json_object_get(run->backends, result->backend), "device", json_true());
  return read_declarations(json_object_get(line, "declares"), &result->declared, error) &&
         read_declarations(json_object_get(line, "right_if"), &result->right_if, error) &&
         (!time || read_time(time, &result->time, error));
}

static bool read_line(om_stored *stored, json_t *line, int64_t number, GError **error) {
  const char *type = om_json_text(line, "type");
  if (om_same(type, "run"))
    return read_run(stored, line, number, error);
  if (!stored->runs->len)
    return om_fail(error, "these are no results of opmatch's: they do not start with a run");
  om_stored_run *run = &g_array_index(stored->runs, om_stored_run, stored->runs->len - 1);
  run->ended |= om_same(type, "end");
  return !om_same(type, "result") || read_result(stored, run, line, error);
}

/* Returns false at the end of the stream. */
static bool next_line(FILE *stream, GString *line) {
  g_string_truncate(line, 0);
  for (int byte = 0;
       byte != '\n' && line->len <= LONGEST_LINE && (byte = getc_unlocked(stream)) != EOF;)
    g_string_append_c(line, (char)byte);
  return line->len > 0;
}

/* Whether this could be what is left of a line that was being written. */
static bool is_torn(const om_stored *stored, const char *text, const GString *line) {
  return line->str[line->len - 1] != '\n' && line->len <= LONGEST_LINE &&
         (stored->runs->len || strncmp(text, RUN_START, MIN(strlen(text), strlen(RUN_START))) == 0);
}

static om_stored *read_stream(FILE *stream, const char *path, GError **error) {
  g_autoptr(om_stored) stored = g_new(om_stored, 1);
  *stored = (om_stored){g_array_new(FALSE, FALSE, sizeof(om_stored_run)), g_string_chunk_new(4096)};
  g_array_set_clear_func(stored->runs, clear_run);
  g_autoptr(GString) line = g_string_new(NULL);
  for (int64_t number = 1, bytes = 0; next_line(stream, line); number++) {
    bytes += (int64_t)line->len;
    const char *text =
        line->str + (g_str_has_prefix(line->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    if (line->str + line->len == text + strspn(text, " \t\r\n"))
      continue;
    json_error_t cause;
    json_t *object = json_loads(text, 0, &cause);
    /* `cat` puts the next file's first line right after a torn one. */
    if (!object && *text && strstr(text + 1, RUN_START))
      object = json_loads(g_strrstr(text, RUN_START), 0, NULL);
    if (!object && is_torn(stored, text, line))
      break;
    bool ok = object ? read_line(stored, object, number, error)
                     : om_fail(error, "this is not a line of JSON: %s", cause.text);
    stored->lasting_bytes =
        om_same(om_json_text(object, "type"), "end") ? stored->lasting_bytes : bytes;
    json_decref(object);
    if (!ok) {
      g_prefix_error(error, "%s:%" PRId64 ": ", path, number);
      return NULL;
    }
  }
  if (!ferror(stream))
    return g_steal_pointer(&stored);
  om_set_error(error, "%s: %s", path, g_strerror(errno));
  return NULL;
}

om_stored *om_stored_read(const char *path, GError **error) {
  om_protect_input(path);
  FILE *stream = fopen(path, "re");
  if (!stream) {
    om_set_error(error, "%s: %s", path, g_strerror(errno));
    return NULL;
  }
  om_stored *stored = read_stream(stream, path, error);
  fclose(stream);
  if (!stored)
    om_explain_wrong_kind(path, OM_RESULTS_FILE, error);
  return stored;
}

void om_stored_free(om_stored *stored) {
  g_array_unref(stored->runs);
  g_string_chunk_free(stored->strings);
  g_free(stored);
}

bool om_names_results(const char *path) {
  g_autofree char *lower = g_ascii_strdown(path, -1);
  return g_str_has_suffix(lower, ".jsonl");
}

bool om_stored_failures(const char *path, om_result_visitor *visit, void *data, GError **error) {
  g_autoptr(om_stored) stored = om_stored_read(path, error);
  for (guint r = 0; stored && r < stored->runs->len; r++) {
    GArray *cases = g_array_index(stored->runs, om_stored_run, r).cases;
    for (guint i = 0; i < cases->len; i++) {
      const om_stored_case *c = &g_array_index(cases, om_stored_case, i);
      for (guint j = 0; j < c->results->len; j++) {
        const om_result *result = c->results->pdata[j];
        if (result->outcome.verdict != OM_PASS)
          visit(&c->subject, result, data);
      }
    }
  }
  return stored != NULL;
}
