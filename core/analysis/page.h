/* Text for a terminal: lines of at most 100 columns, in which no one's words can act as controls.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum { OM_PAGE_WIDTH = 100 };

typedef enum { OM_PLAIN, OM_BOLD, OM_FAINT, OM_RED, OM_GREEN } om_style;

typedef struct om_page {
  GString *text;
  bool colour;
  int column;
} om_page;

/* The columns that the text takes once it is made printable. */
int om_text_width(const char *text);

void om_page_put(om_page *page, om_style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Moves to a column, on a new line if it is already past it. */
void om_page_tab(om_page *page, int column);

/* Puts text so that it ends at a column. */
void om_page_put_right(om_page *page, int end, om_style style, const char *text);

/* Puts text from here on, broken into lines that start at `indent`. */
void om_page_wrap(om_page *page, int indent, om_style style, const char *text);

/* Puts a whole line, indented; what does not fit continues further in. */
void om_page_line(om_page *page, int indent, om_style style, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Puts a shell command likewise, with lines that end in a backslash, so that it can be pasted. */
void om_page_command(om_page *page, int indent, const char *command);

void om_page_end_line(om_page *page);
