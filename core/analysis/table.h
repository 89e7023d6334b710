/* One case's results, as rows of the table that `check`, `bench` and `replay` print. */
#pragma once

#include "core/analysis/page.h"
#include "core/results/constraints.h"

typedef struct om_table {
  int backend_width; /* of the longest label */
  unsigned hidden;   /* a bit for each verdict that is left out; expected failures go with passes */
  om_constraints constraints;
} om_table;

void om_table_add(const om_table *table, om_page *page, const om_subject *subject,
                  GPtrArray *results);

/* The case, with its name and count. */
void om_table_heading(om_page *page, const om_subject *subject);

/* Starts a row, and returns the column that follows the algorithm's. */
int om_table_row(const om_table *table, om_page *page, const char *backend, const char *algorithm);
