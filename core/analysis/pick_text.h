/* What `pick` prints. */
#pragma once

#include "core/analysis/page.h"
#include "core/analysis/pick.h"

/* With `quiet`, only the cases that have no winner. */
void om_print_choices(const om_picks *picks, bool quiet, om_page *page);

void om_print_gains(const om_picks *picks, om_page *page);
