#include "core/results/writer.h"

#include <errno.h>
#include <jansson.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "core/base/machine.h"

enum { FORMAT = 1 };

struct om_writer {
  char *path;
  FILE *stream;
};

static bool cannot_write(const char *path, GError **error) {
  return om_fail(error, "%s: cannot write: %s", path, g_strerror(errno));
}

om_writer *om_writer_open(const char *path, bool overwrite, GError **error) {
  struct stat status;
  if (!overwrite && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    om_set_error(error, "%s: the file exists; choose another name, or add --overwrite", path);
    return NULL;
  }
  FILE *stream = fopen(path, "we");
  if (!stream) {
    cannot_write(path, error);
    return NULL;
  }
  return g_memdup2(&(om_writer){g_strdup(path), stream}, sizeof(om_writer));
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

/* NULL for NULL, which `o*` then leaves out. */
static json_t *text(const char *value) {
  g_autofree char *valid = value ? g_utf8_make_valid(value, -1) : NULL;
  return json_string(valid);
}

static json_t *texts(char **values) {
  json_t *array = json_array();
  for (; *values; values++)
    json_array_append_new(array, text(*values));
  return array;
}

static json_t *backend_json(const om_backend_record *backend) {
  json_t *options = json_object();
  for (int i = 0; backend->option_keys[i]; i++)
    json_object_set_new(options, backend->option_keys[i], text(backend->option_values[i]));
  return json_pack("{so so so so so so so}", "label", text(backend->label), "plugin",
                   text(backend->plugin), "path", text(backend->path), "options", options,
                   "version", text(backend->version), "hardware", text(backend->hardware),
                   "libraries", texts(backend->libraries));
}

static json_t *machine_json(void) {
  struct utsname system = {0};
  uname(&system);
  g_autofree char *processor = om_processor_name();
  return json_pack("{so so si so so}", "host", text(system.nodename), "processor", text(processor),
                   "cores", (int)g_get_num_processors(), "architecture", text(system.machine),
                   "kernel", text(system.release));
}

bool om_write_run(om_writer *writer, const om_run_record *run, GError **error) {
  json_t *backends = json_array();
  for (size_t i = 0; i < run->backend_count; i++)
    json_array_append_new(backends, backend_json(&run->backends[i]));
  g_autoptr(GDateTime) now = g_date_time_new_now_utc();
  g_autofree char *started = g_date_time_format(now, "%FT%TZ");
  json_t *line = json_pack("{ss si ss ss sI sb so so so}", "type", "run", "format", FORMAT,
                           "command", run->command, "started", started, "seed",
                           (json_int_t)run->seed, "full", run->full, "machine", machine_json(),
                           "backends", backends, "reference", backend_json(run->reference));
  return write_line(writer, line, error);
}

static json_t *time_json(const om_time *time) {
  json_t *rounds = json_array();
  for (guint i = 0; i < time->rounds->len; i++)
    json_array_append_new(rounds, json_real(g_array_index(time->rounds, double, i)));
  return json_pack("{sf sf sf so sI ss ss}", "median", time->median, "low", time->low, "high",
                   time->high, "rounds", rounds, "calls", (json_int_t)time->calls, "clock",
                   time->device_clock ? "device" : "host", "cache", time->cold ? "cold" : "hot");
}

static json_t *result_json(const om_subject *subject, const om_result *result) {
  json_t *line = json_pack(
      "{ss ss so so? ss so* so* so* sI so* so*}", "type", "result", "case", subject->text,
      "backend", text(result->backend), "algorithm", text(result->algorithm), "verdict",
      om_verdict_name(result->outcome.verdict), "reason", text(result->outcome.reason), "repeat",
      text(result->repeat), "name", text(subject->name), "count", (json_int_t)subject->count,
      "file", text(subject->file), "note", text(result->note));
  if (result->algorithm || result->declared.flags) {
    g_auto(GStrv) words = om_declarations_spell(&result->declared);
    json_object_set_new(line, "declares", texts(words));
  }
  if (result->algorithm)
    json_object_set_new(line, "workspace", json_integer((json_int_t)result->workspace));
  if (result->outcome.verdict == OM_PASS)
    json_object_set_new(line, "error_ratio", json_real(result->error_ratio));
  if (result->time.rounds)
    json_object_update_new(line, json_pack("{sf sf sf so}", "flops", subject->flops, "bytes",
                                           subject->bytes, "prepare_ns", result->prepare_ns,
                                           "time_ns", time_json(&result->time)));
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
