#include "core/results/writer.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/digest.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/base/version.h"
#include "core/results/compatibility.h"

struct om_writer {
  char *path;
  FILE *stream;
};

static bool cannot_write(const char *path, GError **error) {
  return om_fail(error, "%s: cannot write: %s", path, g_strerror(errno));
}

/* Keeps so many of the file's bytes, and appends. Two runs in one file would mix their lines. */
static om_writer *open_after(const char *path, int64_t bytes, GError **error) {
  g_autoptr(om_writer) writer = g_new(om_writer, 1);
  *writer = (om_writer){g_strdup(path), fopen(path, bytes ? "a+e" : "ae")};
  int fd = writer->stream ? fileno(writer->stream) : -1;
  bool regular = g_file_test(path, G_FILE_TEST_IS_REGULAR);
  char last = '\n';
  if (fd >= 0 && regular && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    om_set_error(error, "%s: another run is writing to it", path);
  else if (fd < 0 || (regular && ftruncate(fd, bytes) != 0) ||
           (bytes && pread(fd, &last, 1, bytes - 1) != 1) ||
           (last != '\n' && fputc('\n', writer->stream) == EOF))
    cannot_write(path, error);
  else
    return g_steal_pointer(&writer);
  return NULL;
}

void om_writer_free(om_writer *writer) {
  if (writer->stream)
    fclose(writer->stream);
  g_free(writer->path);
  g_free(writer);
}

/* Takes the line. */
static bool write_line(om_writer *writer, json_t *line, GError **error) {
  bool ok = json_dumpf(line, writer->stream, JSON_COMPACT) == 0 &&
            fputc('\n', writer->stream) != EOF && fflush(writer->stream) == 0;
  if (!ok)
    cannot_write(writer->path, error);
  json_decref(line);
  return ok;
}

/* The system's own libraries are left out, since they change with every update. */
static json_t *library_digests(const om_backend_info *backend) {
  json_t *digests = json_object();
  for (char **path = backend->libraries; *path; path++) {
    if (g_str_has_prefix(*path, "/usr/lib") || g_str_has_prefix(*path, "/lib") ||
        om_same_file(*path, backend->path))
      continue;
    g_autofree char *digest = om_library_digest(*path);
    json_object_set_new(digests, *path, json_string(digest));
  }
  return digests;
}

static json_t *backend_json(const om_backend_info *backend) {
  json_t *options = json_object();
  for (int i = 0; backend->option_keys[i]; i++)
    json_object_set_new(options, backend->option_keys[i],
                        om_json_string(backend->option_values[i]));
  return json_pack("{so so so ss* so so so sb sb so so}", "label", om_json_string(backend->label),
                   "plugin", om_json_string(backend->plugin), "path", om_json_string(backend->path),
                   "digest", backend->digest, "options", options, "version",
                   om_json_string(backend->version), "hardware", om_json_string(backend->hardware),
                   "device", backend->on_device, "needs_worker", backend->needs_worker, "libraries",
                   om_json_strings(backend->libraries), "library_digests",
                   library_digests(backend));
}

static json_t *run_json(const om_run_header *run) {
  json_t *backends = json_array();
  for (size_t i = 0; i < run->backend_count; i++)
    json_array_append_new(backends, backend_json(&run->backends[i]));
  g_autoptr(GDateTime) now = g_date_time_new_now_utc();
  g_autofree char *started = g_date_time_format(now, "%FT%TZ");
  g_autofree char *digest = om_file_digest("/proc/self/exe");
  return json_pack("{ss si ss ss* ss ss sI sb sb ss* so so}", "type", "run", "format",
                   OM_RESULTS_FORMAT, "version", OM_VERSION, "digest", digest, "command",
                   run->command, "started", started, "seed", (json_int_t)run->seed, "full",
                   run->full, "cold", run->cold, "shard", run->shard, "machine", om_this_machine(),
                   "backends", backends);
}

om_writer *om_writer_open(const char *path, bool overwrite, const om_run_header *run,
                          GError **error) {
  struct stat status;
  if (!overwrite && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    om_set_error(error, "%s: the file exists; choose another name, or add --resume or --overwrite",
                 path);
    return NULL;
  }
  g_autoptr(om_writer) writer = open_after(path, 0, error);
  return writer && write_line(writer, run_json(run), error) ? g_steal_pointer(&writer) : NULL;
}

/* What makes two runs' results unlike, or NULL. The caller frees it. */
static char *difference(const json_t *then, const json_t *now) {
  static const char *const settings[][2] = {{"version", "another version of opmatch"},
                                            {"digest", "another build of opmatch"},
                                            {"command", "another command"},
                                            {"full", "--full set otherwise"},
                                            {"cold", "--cold set otherwise"},
                                            {"shard", "another --shard"}};
  for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
    if (!om_json_agree(then, now, settings[i][0]))
      return g_strdup(settings[i][1]);
  g_autofree char *moved =
      om_machine_difference(json_object_get(then, "machine"), json_object_get(now, "machine"));
  if (moved && om_same(om_json_text(now, "command"), "bench"))
    return g_strdup("another kind of machine");
  const json_t *old = json_object_get(then, "backends"), *new = json_object_get(now, "backends");
  for (size_t i = 0; i < MAX(json_array_size(old), json_array_size(new)); i++) {
    const json_t *a = json_array_get(old, i), *b = json_array_get(new, i);
    if (!om_json_agree(a, b, "label") || !om_json_agree(a, b, "path") ||
        !om_json_agree(a, b, "options"))
      return g_strdup("other backends or options");
    g_autofree char *changed = om_library_difference(a, b);
    if (changed)
      return g_strdup_printf("a backend of another version, or on other hardware (%s)", changed);
  }
  return NULL;
}

om_writer *om_writer_resume(const char *path, const om_stored *stored, const om_run_header *run,
                            GError **error) {
  g_autoptr(json_t) now = run_json(run);
  g_autofree char *unlike =
      difference(g_array_index(stored->runs, om_stored_run, stored->runs->len - 1).header, now);
  if (unlike)
    om_set_error(error, "%s: its run had %s, so this one cannot continue it", path, unlike);
  return unlike ? NULL : open_after(path, stored->lasting_bytes, error);
}

static json_t *time_json(const om_time *time) {
  json_t *rounds = json_array();
  for (guint i = 0; i < time->rounds->len; i++)
    json_array_append_new(rounds, om_json_rounded(g_array_index(time->rounds, double, i)));
  return json_pack("{so so so so sI ss ss so sb}", "median", om_json_rounded(time->median), "low",
                   om_json_rounded(time->low), "high", om_json_rounded(time->high), "rounds",
                   rounds, "calls", (json_int_t)time->calls, "clock",
                   time->device_clock ? "device" : "host", "cache", time->cold ? "cold" : "hot",
                   "waited", om_json_rounded(time->waited), "threaded", time->threaded);
}

/* JSON has no numbers for these. */
static json_t *any_number(double value) {
  return isfinite(value) ? json_real(value)
                         : json_string(isnan(value) ? "NaN"
                                       : value > 0  ? "Infinity"
                                                    : "-Infinity");
}

static json_t *miss_json(const om_miss *miss) {
  if (!*miss->tensor)
    return json_pack("{ss*}", "probe", *miss->probe ? miss->probe : NULL);
  json_t *index = json_array();
  for (int axis = 0; axis < miss->rank; axis++)
    json_array_append_new(index, json_integer(miss->index[axis]));
  return json_pack("{ss ss so so so so}", "probe", miss->probe, "tensor", miss->tensor, "index",
                   index, "value", any_number(miss->value), "expected_value",
                   any_number(miss->expected), "bound", any_number(miss->bound));
}

static void set_declarations(json_t *line, const char *key, const om_declarations *declared) {
  g_auto(GStrv) words = om_declarations_spell(declared);
  json_object_set_new(line, key, om_json_strings(words));
}

static json_t *result_json(const om_subject *subject, const om_result *result) {
  json_t *line = json_pack(
      "{ss ss so so? ss so* so* so* sI so* so*}", "type", "result", "case", subject->text,
      "backend", om_json_string(result->backend), "algorithm", om_json_string(result->algorithm),
      "verdict", om_verdict_name(result->outcome.verdict), "reason",
      om_json_string(result->outcome.reason), "repeat", om_json_string(result->repeat), "name",
      om_json_string(subject->name), "count", (json_int_t)subject->count, "file",
      om_json_string(subject->file), "note", om_json_string(result->note));
  json_object_update_new(line, json_pack("{so* so* so*}", "shrunk", om_json_string(result->shrunk),
                                         "saved", om_json_string(result->saved), "expected",
                                         result->expected ? json_true() : NULL));
  json_object_update_new(line, json_pack("{ss* ss* so* so*}", "definition", subject->definition,
                                         "file_digest", subject->file_digest, "unmatched",
                                         result->unmatched ? json_true() : NULL, "last_resort",
                                         result->last_resort ? json_true() : NULL));
  json_object_update_new(line, miss_json(&result->miss));
  if (result->algorithm || result->declared.flags)
    set_declarations(line, "declares", &result->declared);
  if (result->right_if.flags)
    set_declarations(line, "right_if", &result->right_if);
  if (result->algorithm)
    json_object_set_new(line, "workspace", json_integer((json_int_t)result->workspace));
  if (result->packed)
    json_object_set_new(line, "packed", json_integer((json_int_t)result->packed));
  if (result->outcome.verdict == OM_PASS)
    json_object_update_new(line, json_pack("{sf so}", "error_ratio", result->error_ratio,
                                           "bound_width", om_json_rounded(result->bound_width)));
  if (result->time.rounds)
    json_object_update_new(line, json_pack("{sf sf sf sf so}", "flops", subject->flops, "bytes",
                                           subject->bytes, "prepare_ns", result->prepare_ns,
                                           "first_run_ns", result->first_run_ns, "time_ns",
                                           time_json(&result->time)));
  return line;
}

bool om_write_results(om_writer *writer, const om_subject *subject, GPtrArray *results,
                      GError **error) {
  for (guint i = 0; i < results->len; i++)
    if (!write_line(writer, result_json(subject, results->pdata[i]), error))
      return false;
  return true;
}

bool om_write_end(om_writer *writer, double seconds, double backend_seconds, GError **error) {
  json_t *line = json_pack("{ss sf sf}", "type", "end", "seconds", seconds, "backend_seconds",
                           backend_seconds);
  return write_line(writer, line, error) &&
         (fclose(g_steal_pointer(&writer->stream)) == 0 || cannot_write(writer->path, error));
}
