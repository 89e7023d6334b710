/* What `diff` prints. */
#pragma once

#include "core/views/diff.h"
#include "core/views/page.h"

/* `gaps` are sentences, as in om_pool. */
void om_print_diff(const om_diff *diff, GPtrArray *gaps, om_page *page);
