/* The account of a recorded program, for a terminal. */
#pragma once

#include "core/record/account.h"
#include "core/views/page.h"

/* Its last line is the verdict, unless nothing was judged or found. */
void om_account_print(const om_account *account, const om_ending *ending, const char *suite,
                      om_page *page);
