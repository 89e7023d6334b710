#include "core/import/log.h"

#include "core/import/benchdnn.h"
#include "core/import/cudnn.h"
#include "core/import/miopen.h"
#include "core/import/onednn.h"

enum { LONGEST_LINE = 1 << 20 };

struct om_log {
  om_imported *imported;
  om_onednn_log *onednn;
  om_cudnn_log cudnn;
  GString *line; /* at most one byte past the limit */
  int64_t number;
  bool goes_on; /* the line so far is a command that a backslash continues */
  bool recognised;
};

om_log *om_log_begin(om_imported *imported) {
  om_log log = {imported, om_onednn_begin(imported), om_cudnn_begin(imported), g_string_new(NULL),
                1};
  return g_memdup2(&log, sizeof log);
}

static void read_line(om_log *log, const char *line) {
  log->recognised |= om_onednn_read(log->onednn, line) ||
                     om_cudnn_read(&log->cudnn, line, log->number) ||
                     om_benchdnn_read(log->imported, line) || om_miopen_read(log->imported, line);
}

/* A notebook, or a logger that writes JSON, holds the lines in strings. */
static void read_escaped_lines(om_log *log, GString *text) {
  g_string_replace(text, "\\\"", "\"", 0);
  g_auto(GStrv) lines = g_strsplit(text->str, "\\n", -1);
  for (char **line = lines; *line; line++)
    read_line(log, *line);
}

static bool is_continued_command(const om_log *log) {
  const GString *line = log->line;
  return line->len && line->len <= LONGEST_LINE && line->str[line->len - 1] == '\\' &&
         (log->goes_on || strstr(line->str, "benchdnn") || strstr(line->str, "MIOpenDriver"));
}

static void end_line(om_log *log) {
  GString *line = log->line;
  log->imported->line = log->number;
  bool too_long = line->len > LONGEST_LINE;
  g_string_replace(line, "\u00a0", " ", 0); /* a web page's no-break spaces */
  if (too_long)
    om_imported_remark(log->imported, OM_LEFT_OUT, "line", "it is past the limit of 1 MiB");
  else if (strstr(line->str, "\\n"))
    read_escaped_lines(log, line);
  else if (line->len)
    read_line(log, line->str + (g_str_has_prefix(line->str, "\xef\xbb\xbf") ? 3 : 0));
  g_string_truncate(line, 0);
  log->goes_on = false;
}

/* A carriage return or a zero ends a line too, as a progress bar or a crash leaves them. Only line
 * feeds are counted, as grep counts them. */
bool om_log_add(om_log *log, const char *bytes, size_t size) {
  GString *line = log->line;
  for (const char *at = bytes, *end = at + size; at < end; at++) {
    size_t length = strcspn(at, "\r\n");
    g_string_append_len(line, at, (gssize)MIN(length, LONGEST_LINE + 1 - line->len));
    if ((at += length) == end)
      break;
    while (line->len && line->len <= LONGEST_LINE && g_ascii_isspace(line->str[line->len - 1]))
      g_string_truncate(line, line->len - 1);
    /* The backslash stays until more comes, as a word that no reader minds. */
    log->goes_on = is_continued_command(log);
    if (log->goes_on)
      g_string_append_c(line, ' ');
    else
      end_line(log);
    log->number += *at == '\n';
  }
  return !log->imported->error && !log->cudnn.planned->error;
}

bool om_log_end(om_log *log) {
  end_line(log);
  om_onednn_end(log->onednn);
  om_cudnn_end(&log->cudnn);
  bool recognised = log->recognised;
  g_string_free(log->line, TRUE);
  g_free(log);
  return recognised;
}
