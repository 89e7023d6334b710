#include "core/cli/console.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "core/base/machine.h"
#include "core/base/text.h"

static bool is_terminal(int fd) {
  return isatty(fd) && !om_same(g_getenv("TERM"), "dumb");
}

om_page om_console_page(void) {
  const char *no_colour = g_getenv("NO_COLOR");
  return (om_page){g_string_new(NULL), is_terminal(STDOUT_FILENO) && !(no_colour && *no_colour)};
}

void om_page_clear(om_page *page) {
  g_string_free(page->text, TRUE);
}

bool om_console_print(om_page *page, GError **error) {
  bool ok = fputs(page->text->str, stdout) != EOF && fflush(stdout) == 0;
  g_string_truncate(page->text, 0);
  return ok || om_fail(error, "cannot write to standard output: %s", g_strerror(errno));
}

void om_console_say(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  /* Later lines, such as a traceback's, are indented, so that none can pass for a message. */
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  for (char **line = lines; *line; line++) {
    g_autofree char *clean = om_printable(*line);
    fprintf(stderr, "%s%s\n", line > lines ? "    " : "", clean);
  }
}

void om_console_introduce(const om_roster *roster) {
  for (guint i = 0; i < roster->absentees->len; i++) {
    const om_absentee *absentee = &g_array_index(roster->absentees, om_absentee, i);
    om_console_say("%s cannot run here: %s", absentee->label, absentee->reason);
  }
  for (guint i = 0; i < roster->warnings->len; i++)
    om_console_say("%s", (char *)roster->warnings->pdata[i]);
}

om_roster *om_console_roster(const om_options *options, om_purpose purpose,
                             om_definitions *definitions, GError **error) {
  om_roster *roster =
      om_roster_new(options->backends, options->wrapper, purpose, definitions, error);
  if (roster)
    om_console_introduce(roster);
  return roster;
}

int om_widest_label(const om_roster *roster) {
  int width = om_text_width("stored");
  for (guint i = 0; i < roster->proxies->len; i++)
    width = MAX(width, om_text_width(((om_proxy *)roster->proxies->pdata[i])->label));
  return width;
}

void om_progress_show(const om_progress *progress) {
  enum { BAR = 30 };
  if (!is_terminal(STDERR_FILENO))
    return;
  double done = progress->weight_done / progress->weight;
  char bar[BAR + 1] = {0};
  for (int i = 0; i < BAR; i++)
    bar[i] = i < (int)(done * BAR) ? '#' : '.';
  /* With wrapping off, a narrow terminal cuts the line and can still erase it. */
  fprintf(stderr, "\r\033[?7l[%s] case %" PRId64 " of %" PRId64, bar, progress->cases_done + 1,
          progress->cases);
  if (done > 0) {
    int64_t left = (int64_t)((om_now() - progress->started) * (1 - done) / done) + 1;
    fprintf(stderr, ", about %" PRId64 ":%02" PRId64 " left", left / 60, left % 60);
  }
  fputs("\033[K\033[?7h", stderr);
}

void om_progress_hide(void) {
  if (is_terminal(STDERR_FILENO))
    fputs("\r\033[K", stderr);
}
