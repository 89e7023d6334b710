/* The account of a recorded program, for a terminal. */
#pragma once

#include "core/analysis/page.h"
#include "core/record/findings.h"

/* Its last line is the verdict, unless nothing was judged or found. */
void om_findings_print(const om_findings *findings, const om_ending *ending, const char *suite,
                       om_page *page);
