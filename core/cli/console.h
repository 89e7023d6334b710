/* Standard output for tables, and standard error for messages and the progress bar. */
#pragma once

#include "core/analysis/page.h"
#include "core/cli/command.h"
#include "core/driver/driver.h"

/* In colour if standard output is a terminal that wants it. */
om_page om_console_page(void);
void om_page_clear(om_page *page);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_page, om_page_clear)

/* Prints the page and empties it. */
bool om_console_print(om_page *page, GError **error);

void om_console_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Says which backends were left out, and why. The second opens them first. */
void om_console_introduce(const om_roster *roster);
om_roster *om_console_roster(const om_options *options, om_purpose purpose,
                             om_definitions *definitions, GError **error);
int om_widest_label(const om_roster *roster);

/* A bar on standard error, if that is a terminal. */
void om_progress_show(const om_progress *progress);
void om_progress_hide(void);
