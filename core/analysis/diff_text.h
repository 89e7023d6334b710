/* What `diff` prints. */
#pragma once

#include "core/analysis/diff.h"
#include "core/analysis/page.h"

/* `gaps` are sentences, as in om_merged. */
void om_print_diff(const om_diff *diff, GPtrArray *gaps, om_page *page);
