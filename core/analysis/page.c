#include "core/analysis/page.h"

#include "core/base/text.h"

static int letter_width(const char *at) {
  gunichar letter = g_utf8_get_char(at);
  return g_unichar_iszerowidth(letter) ? 0 : g_unichar_iswide(letter) ? 2 : 1;
}

int om_text_width(const char *text) {
  g_autofree char *clean = om_printable(text);
  int width = 0;
  for (const char *at = clean; *at; at = g_utf8_next_char(at))
    width += letter_width(at);
  return width;
}

void om_page_put(om_page *page, om_style style, const char *format, ...) {
  static const char *const codes[] = {
      [OM_BOLD] = "1", [OM_FAINT] = "2", [OM_RED] = "1;31", [OM_GREEN] = "32"};
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autofree char *clean = om_printable(text);
  if (page->colour && style != OM_PLAIN)
    g_string_append_printf(page->text, "\033[%sm%s\033[0m", codes[style], clean);
  else
    g_string_append(page->text, clean);
  page->column += om_text_width(clean);
}

void om_page_end_line(om_page *page) {
  while (page->text->len && page->text->str[page->text->len - 1] == ' ')
    g_string_truncate(page->text, page->text->len - 1);
  g_string_append_c(page->text, '\n');
  page->column = 0;
}

void om_page_tab(om_page *page, int column) {
  if (page->column > column)
    om_page_end_line(page);
  om_page_put(page, OM_PLAIN, "%*s", column - page->column, "");
}

void om_page_put_right(om_page *page, int end, om_style style, const char *text) {
  om_page_put(page, OM_PLAIN, "%*s", MAX(end - page->column - om_text_width(text), 1), "");
  om_page_put(page, style, "%s", text);
}

/* Past the most of the text that fits in so many columns. */
static const char *fitting(const char *text, int room) {
  for (; *text && (room -= letter_width(text)) >= 0; text = g_utf8_next_char(text))
    ;
  return text;
}

static void wrap_line(om_page *page, int indent, om_style style, const char *line) {
  g_autofree char *clean = om_printable(line);
  for (const char *at = clean; *at;) {
    const char *end = fitting(at, OM_PAGE_WIDTH - page->column);
    const char *space = *end ? memrchr(at, ' ', end - at + 1) : end;
    end = space ? space : page->column > indent ? at : end;
    om_page_put(page, style, "%.*s", (int)(end - at), at);
    at = end + (*end == ' ');
    if (*at) {
      om_page_end_line(page);
      om_page_tab(page, indent);
    }
  }
}

void om_page_wrap(om_page *page, int indent, om_style style, const char *text) {
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  for (char **line = lines; *line; line++) {
    if (line > lines && **line) {
      om_page_end_line(page);
      om_page_tab(page, indent);
    }
    wrap_line(page, indent, style, *line);
  }
}

void om_page_line(om_page *page, int indent, om_style style, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  om_page_tab(page, indent);
  om_page_wrap(page, indent ? indent + 4 : 0, style, text);
  om_page_end_line(page);
}

void om_page_command(om_page *page, int indent, const char *command) {
  g_autofree char *clean = om_printable(command);
  const char *word = clean;
  bool quoted = false;
  for (const char *at = clean;; at++) {
    quoted ^= *at == '\'';
    at += !quoted && *at == '\\' && at[1];
    if (*at && (quoted || *at != ' '))
      continue;
    int length = (int)(at - word);
    if (word > clean && page->column + length + (*at ? 3 : 1) > OM_PAGE_WIDTH) {
      om_page_put(page, OM_PLAIN, " \\");
      om_page_end_line(page);
      om_page_tab(page, CLAMP(OM_PAGE_WIDTH - length - 3, 0, indent));
    }
    om_page_put(page, OM_PLAIN, "%s%.*s", word > clean ? " " : "", length, word);
    if (!*at)
      return;
    word = at + 1;
  }
}
