#include "core/import/cudnn.h"

#include "core/import/cudnn_ops.h"
#include "core/import/words.h"

om_cudnn_log om_cudnn_begin(om_imported *imported) {
  return (om_cudnn_log){imported, om_imported_new(imported->file), om_cudnn_call_new()};
}

static void leave_out(om_cudnn_log *log, int64_t line, const char *what, const char *why) {
  log->ran->line = line;
  om_imported_remark(log->ran, OM_LEFT_OUT, what, why);
}

/* Whether a function's record can hold an op, going by the words that make up its name. */
static bool is_wanted(const char *function) {
  static const char *const chores[] = {"Backend", "Build",   "Create", "Derive", "Destroy",
                                       "Find",    "Get",     "Init",   "Kernel", "Make",
                                       "Query",   "Restore", "Set",    "Version"};
  for (size_t i = 0; i < G_N_ELEMENTS(chores); i++)
    if (strstr(function, chores[i]))
      return om_among(function,
                      "cudnnBackendExecute cudnnBackendExecuteInternal "
                      "cudnnBackendFinalize cudnnBackendPopulateCudaGraph cudnnSetTensor");
  return true;
}

static const om_logged *graph_in(const om_logged *root) {
  for (const om_logged *field = root + 1; field->depth > 0; field++)
    if (om_same(field->type, "CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR"))
      return om_logged_member(field, "operation") ? field : NULL;
  return NULL;
}

static void give_up_on_bare(om_cudnn_log *log) {
  if (log->bare_line)
    leave_out(log, log->bare_line, "cudnnBackendExecute", "its graph is not in its record");
  log->bare_line = 0;
}

/* cuDNN logs a call's status as a second record. It also logs the engine that a call runs, which
 * counts only where the call's own record is missing or says nothing. */
static void read_record(om_cudnn_log *log, const om_logged *root) {
  const char *function = root->type;
  const om_logged *graph = graph_in(root);
  if (!om_logged_next(root, NULL) || om_same(root[1].name, "status"))
    return;
  log->ran->line = log->planned->line = log->start;
  if (om_same(function, "cudnnBackendFinalize")) {
    if (graph == root + 1) {
      om_cudnn_import_graph(log->planned, graph);
      log->awaits_json = true;
    }
    return;
  }
  if (om_same(function, "cudnnBackendExecuteInternal")) {
    const char *operation = om_logged_word(root, "operation");
    if (!log->described && operation && om_logged_has_tensor(root, "x")) {
      om_cudnn_import(log->ran, operation, root);
      log->bare_line = 0;
    }
    return;
  }
  log->described = graph || !om_same(function, "cudnnBackendExecute");
  if (graph)
    om_cudnn_import_graph(log->ran, graph);
  else if (log->described)
    om_cudnn_import(log->ran, function, root);
  give_up_on_bare(log);
  log->bare_line = log->described ? 0 : log->start;
}

#define MIXED "it is mixed with another, or one is cut off; log one file per process"

/* Leaves out the record at hand, and lists it only once. */
static void distrust(om_cudnn_log *log, const char *why) {
  if (log->state != OM_DISTRUSTING)
    leave_out(log, log->start, "record of cuDNN's", why);
  log->state = OM_DISTRUSTING;
}

static void end_record(om_cudnn_log *log) {
  const om_logged *root = log->state == OM_GATHERING ? om_cudnn_call_root(&log->call) : NULL;
  if (root)
    read_record(log, root);
  else if (log->state == OM_GATHERING)
    distrust(log, "it is past the limit of 16 MiB");
  log->owes_end &= log->state != OM_BETWEEN_RECORDS;
  log->state = OM_BETWEEN_RECORDS;
}

/* The rest of a record that was broken into may land in the next one too. It may also never come,
 * so it is awaited no longer than that. */
static void start_record(om_cudnn_log *log, const char *name, int64_t number) {
  bool inside = log->state != OM_BETWEEN_RECORDS;
  if (inside)
    distrust(log, MIXED);
  g_autofree char *function = g_strndup(name, strcspn(name, "("));
  log->start = number;
  log->prefix = 0;
  log->state = is_wanted(function) ? OM_GATHERING : OM_SKIMMING;
  log->described |= strstr(function, "Find") != NULL; /* which runs engines to time them */
  if (inside || log->owes_end)
    distrust(log, MIXED);
  log->owes_end = inside;
  if (log->state == OM_GATHERING)
    om_cudnn_call_start(&log->call, function);
}

/* Never 0. It leaves out blanks and times, which differ between the lines of one writer. A time is
 * a number that has a point or a colon within, or is too long for a rank or a process. */
static guint hash_prefix(const char *at, const char *end) {
  enum { LONGEST_RANK = 8 };
  guint hash = 0;
  while (at < end) {
    const char *start = at;
    bool is_time = false;
    for (at++; g_ascii_isdigit(*start) && at < end; at++) {
      bool joins = strchr(is_time ? ".:," : ".:", *at) && g_ascii_isdigit(at[1]);
      if (!joins && !g_ascii_isdigit(*at))
        break;
      is_time |= joins || at - start >= LONGEST_RANK;
    }
    for (; start < at && !is_time && *start != ' '; start++)
      hash = hash * 33 + (guchar)*start;
  }
  return hash << 1 | 1;
}

static void check_prefix(om_cudnn_log *log, const char *line, const char *end) {
  if (log->state != OM_GATHERING)
    return;
  guint prefix = hash_prefix(line, end);
  if (log->prefix && log->prefix != prefix)
    distrust(log, MIXED);
  log->prefix = prefix;
}

/* A graph comes as JSON after its own record, and again with each engine that is tried on it. What
 * may be such a repeat adds only the cases that are new. */
static void read_json(om_cudnn_log *log, const char *text, int64_t number) {
  bool may_repeat = log->awaits_json || strstr(text, "\"engine\":");
  log->awaits_json = false;
  g_auto(om_cudnn_call) call = om_cudnn_call_new();
  g_autoptr(om_imported) apart = om_imported_new(log->planned->file);
  om_cudnn_call_start(&call, "");
  log->planned->line = apart->line = number;
  if (om_cudnn_call_add_json(&call, text) && om_cudnn_call_root(&call))
    om_cudnn_import_graph(may_repeat ? apart : log->planned, om_cudnn_call_root(&call));
  else
    leave_out(log, number, "graph in JSON", "it is cut off, or of a form that opmatch cannot read");
  om_imported_supplement(log->planned, apart);
}

/* Only records of information hold arguments. Warnings and errors reuse a function's name. */
static bool is_information(const char *line, const char *heading) {
  g_autofree char *frame = g_ascii_strdown(line, heading - line);
  if (g_str_has_suffix(frame, "! "))
    return g_str_has_suffix(frame, "i! ");
  return !strstr(frame, "warn") && !strstr(frame, "error");
}

/* Where the indentation starts, in a line such as "i!     alpha: type=float; val=1;". */
static const char *field_in(const om_cudnn_log *log, const char *line) {
  const char *marked = strstr(line, "i!     ");
  if (marked && strchr(marked, ':') && strchr(marked, '='))
    return marked + strlen("i!");
  const char *at = strstr(line, ": type=") ? strstr(line, ": type=") : strstr(line, ": location=");
  while (at && at > line && (g_ascii_isalnum(at[-1]) || at[-1] == '_'))
    at--;
  while (at && at > line && at[-1] == ' ')
    at--;
  bool is_open = log->unmarked && log->state != OM_BETWEEN_RECORDS;
  return at && (is_open || (at - line >= 2 && strncmp(at - 2, "i!", 2) == 0)) ? at : NULL;
}

bool om_cudnn_read(om_cudnn_log *log, const char *line, int64_t number) {
  const char *heading = strstr(line, "CuDNN (v"), *json = strstr(line, "{\"cudnnVersion\"");
  const char *function = heading ? strstr(heading, " function ") : NULL;
  const char *field = field_in(log, line), *last = strstr(line, " Time: ");
  if (last && !strstr(line, "i! Time: ") && !(log->unmarked && log->state != OM_BETWEEN_RECORDS))
    last = NULL;
  if (heading && is_information(line, heading) && (function || strstr(line, "I! CuDNN"))) {
    start_record(log, function ? function + strlen(" function ") : "", number);
    log->unmarked = !strstr(line, "I! CuDNN");
  } else if (json) {
    read_json(log, json, number);
  } else if (last) {
    check_prefix(log, line, last);
    end_record(log);
  } else if (field) {
    check_prefix(log, line, field);
    if (log->state == OM_GATHERING)
      om_cudnn_call_add(&log->call, field);
    if (log->state == OM_BETWEEN_RECORDS) {
      log->start = number;
      distrust(log, log->owes_end ? MIXED : "its start is cut off");
      log->owes_end = false;
    }
  } else {
    return function != NULL;
  }
  return true;
}

void om_cudnn_end(om_cudnn_log *log) {
  if (log->state != OM_BETWEEN_RECORDS)
    distrust(log, "it is cut off");
  give_up_on_bare(log);
  log->ran->line = 0;
  for (int64_t added = om_imported_supplement(log->ran, log->planned); added > 0; added--)
    om_imported_remark(log->ran, OM_CHANGED, "graph operation",
                       "the log shows it planned but not run, so its plans are counted");
  if (!log->ran->error)
    log->ran->error = g_steal_pointer(&log->planned->error);
  om_imported_free(log->planned);
  om_cudnn_call_clear(&log->call);
}
