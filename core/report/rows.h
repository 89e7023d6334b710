/* Results as rows of cells, which the page and the spreadsheet share. */
#pragma once

#include "core/results/constraints.h"
#include "core/results/reader.h"

/* Ends with NULL. */
extern const char *const om_columns[];

/* An array of cells for each result. One that does not apply is null. */
json_t *om_rows_of(const om_stored_case *c, const om_constraints *constraints);
