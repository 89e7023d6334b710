#include "core/import/onednn.h"

#include "core/base/random.h"
#include "core/import/onednn_graph.h"
#include "core/import/onednn_ops.h"
#include "core/import/words.h"

enum { MOST_COLUMNS = 32, MOST_PROBLEMS = 100000, LONGEST_ANNOUNCEMENT = 4096 };

/* How far a problem is known to have got. */
typedef enum { DECLINED, CREATED, RUN } progress;

/* A primitive or a graph, whatever its layouts and its kernel. */
typedef struct {
  uint64_t key; /* first, for g_int64_hash */
  progress got;
  bool is_graph;
  GStrv columns; /* from the best line so far; NULL once it has run */
  int64_t line;
} problem;

struct om_onednn_log {
  om_imported *imported;
  GPtrArray *problems;
  GHashTable *by_key;
  int64_t last_execution; /* its line */
  bool after_sdpa;        /* a graph's line then repeats that primitive's */
};

static void problem_free(void *pointer) {
  g_strfreev(((problem *)pointer)->columns);
  g_free(pointer);
}

om_onednn_log *om_onednn_begin(om_imported *imported) {
  om_onednn_log log = {imported, g_ptr_array_new_with_free_func(problem_free),
                       g_hash_table_new(g_int64_hash, g_int64_equal)};
  return g_memdup2(&log, sizeof log);
}

static void import(om_imported *imported, bool is_graph, char **columns) {
  if (is_graph)
    om_onednn_import_graph(imported, columns);
  else
    om_onednn_import(imported, columns, NULL);
}

static uint64_t key_of(bool is_graph, char **columns) {
  if (is_graph)
    return om_seed_for(0, columns[OM_GRAPH_TENSORS]);
  const char *tensors = columns[OM_ONEDNN_TENSORS];
  g_autofree char *first_type = g_strndup(tensors, MIN(strlen(tensors), strlen("src:f32")));
  const char *parts[] = {columns[OM_ONEDNN_PRIMITIVE], columns[OM_ONEDNN_PASS],
                         columns[OM_ONEDNN_PROBLEM], first_type};
  uint64_t key = 1;
  for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
    key = om_seed_for(key, parts[i]);
  return key;
}

static void note_progress(om_onednn_log *log, bool is_graph, char **columns, progress got) {
  uint64_t key = key_of(is_graph, columns);
  problem *p = g_hash_table_lookup(log->by_key, &key);
  if (!p && log->problems->len < MOST_PROBLEMS) {
    g_ptr_array_add(log->problems, p = g_memdup2(&(problem){key, .is_graph = is_graph}, sizeof *p));
    g_hash_table_add(log->by_key, p);
  }
  if (!p || got < p->got)
    return;
  g_strfreev(p->columns);
  *p = (problem){key, got, is_graph, got == RUN ? NULL : g_strdupv(columns), log->imported->line};
}

/* The columns of both kinds of line come after the engine, and before a time. */
static bool has_columns(bool is_graph, char **columns) {
  return g_strv_length(columns) > (is_graph ? OM_GRAPH_COLUMNS : OM_ONEDNN_COLUMNS);
}

static void read_execution(om_onednn_log *log, bool is_graph, char **columns) {
  if (!has_columns(is_graph, columns) ||
      (!is_graph && !g_ascii_isdigit(*columns[OM_ONEDNN_COLUMNS]))) {
    om_imported_remark(log->imported, OM_LEFT_OUT, "line of oneDNN's", "it is cut off or damaged");
    return;
  }
  if (!is_graph || !log->after_sdpa)
    import(log->imported, is_graph, columns);
  note_progress(log, is_graph, columns, RUN);
  log->after_sdpa = !is_graph && om_same(columns[OM_ONEDNN_PRIMITIVE], "sdpa");
  log->last_execution = log->imported->line;
}

static bool is_engine(const char *word) {
  return word && (g_str_has_prefix(word, "cpu") || g_str_has_prefix(word, "gpu"));
}

/* A kernel that declines a problem names its part of the library before the engine. */
static void read_announcement(om_onednn_log *log, bool is_graph, char **at) {
  bool declined = om_same(*at++, "create:dispatch");
  at += declined && *at;
  if (is_engine(*at) && has_columns(is_graph, at + 1))
    note_progress(log, is_graph, at + 1, declined ? DECLINED : CREATED);
}

static void read_message(om_onednn_log *log, const char *message) {
  g_auto(GStrv) columns = g_strsplit(message, ",", MOST_COLUMNS);
  /* The form's version, a timestamp and the part of the library are each there or not. */
  char **at = columns + 1;
  at += **at == 'v' && at[1];
  at += g_ascii_isdigit(**at) && at[1];
  const char *part = om_among(*at, "primitive graph ukernel common") && at[1] ? *at++ : "primitive";
  bool is_graph = om_same(part, "graph"), is_known = is_graph || om_same(part, "primitive");
  bool announces = om_among(*at, "create exec:trace") || g_str_has_prefix(*at, "create:") ||
                   g_str_has_prefix(*at, "compile:");
  if (announces && is_known && strlen(message) <= LONGEST_ANNOUNCEMENT)
    read_announcement(log, is_graph, at);
  else if (g_str_has_prefix(*at, "exec:") && !om_same(*at, "exec:check"))
    om_imported_remark(log->imported, OM_LEFT_OUT, *at, "only plain exec lines are read");
  else if (at[1] && !om_same(*at, "exec"))
    return;
  else if (is_known)
    read_execution(log, is_graph, at + 1 + (at[1] != NULL));
  else
    om_imported_remark(log->imported, OM_LEFT_OUT, part, "only the lines of primitives are read");
}

static const char *next_message(const char *text) {
  for (; *(text += strcspn(text, "od")); text++)
    if (strncmp(text, "onednn_verbose,", 15) == 0 || strncmp(text, "dnnl_verbose,", 13) == 0)
      return text;
  return NULL;
}

/* Processes that share a stream can leave several messages on one line. */
bool om_onednn_read(om_onednn_log *log, const char *line) {
  const char *first = next_message(line);
  for (const char *start = first, *next; start; start = next) {
    next = next_message(start + 1);
    g_autofree char *message = g_strndup(start, next ? (size_t)(next - start) : strlen(start));
    read_message(log, message);
  }
  return first != NULL;
}

/* Kernels decline the inner parts of other primitives all the time. That matters only where the
 * program got no further. */
void om_onednn_end(om_onednn_log *log) {
  for (guint i = 0; i < log->problems->len; i++) {
    const problem *p = log->problems->pdata[i];
    if (p->got == RUN || (p->got == DECLINED && p->line < log->last_execution))
      continue;
    g_autoptr(om_imported) apart = om_imported_new(log->imported->file);
    log->imported->line = apart->line = p->line;
    import(apart, p->is_graph, p->columns);
    if (om_imported_supplement(log->imported, apart))
      om_imported_remark(log->imported, OM_CHANGED,
                         p->is_graph ? "graph" : p->columns[OM_ONEDNN_PRIMITIVE],
                         "the log shows it asked for but not run, so it counts once");
  }
  g_hash_table_unref(log->by_key);
  g_ptr_array_unref(log->problems);
  g_free(log);
}
